#include "array/listener.hpp"

#include <algorithm>

#include "array/claim.hpp"
#include "array/node.hpp"
#include "array/saved.hpp"
#include "base/text.hpp"

namespace weft::array {
namespace {

struct Listeners {
  Listener* listening = nullptr;
  Listener* innermost = nullptr;  // listening or not
  const Arrays* given = nullptr;  // to users' code that runs unheard
};

constinit thread_local Listeners current;

/// Tells each from the innermost outwards. What one does in answer is heard by those around it alone.
template <class News>
void tell(News news) {
  for (Listener* each = current.listening; each != nullptr; each = each->outer()) {
    const Pause pause(each->outer());
    news(*each);
    if (each->hears_everything()) return;
  }
}

}  // namespace

constinit std::atomic<int> capture_count = 0;

Listener::Listener(Hears hears)
    : outer_(current.listening), below_(current.innermost), hears_(hears), start_(++Storage::epoch) {
  if (hears_everything()) {
    token_ = std::make_shared<const std::uint64_t>(start_);
    ++capture_count;
  }
  current.listening = current.innermost = this;
}

void Listener::stop() {
  if (!std::exchange(listening_, false)) return;
  current.listening = outer_;
  current.innermost = below_;
  if (hears_everything()) --capture_count;
  for (const auto& [address, each] : tracked_) {
    const std::shared_ptr<Storage> storage = each.storage.lock();
    if (!storage) continue;
    --storage->listeners;
    if (each.companion == nullptr) continue;
    *each.companion = Array();
    const Claim claim(*storage);
    storage->companions.remove_if([mine = each.companion](const Array& other) { return &other == mine; });
  }
  tracked_.clear();
}

std::optional<std::size_t> Listener::find(const Array& array) const {
  const Storage& storage = *view_of(array).storage;
  if (storage.listeners.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const auto found = tracked_.find(&storage);
  return found == tracked_.end() ? std::nullopt : std::optional(found->second.number);
}

void Listener::loses(std::string_view why) { fail<ValueError>(why); }

void Listener::track(const Array& array, std::size_t number, Array companion) {
  const std::shared_ptr<Storage>& storage = view_of(array).storage;
  const auto [entry, is_new] = tracked_.try_emplace(storage.get(), Tracked{storage, number, nullptr});
  if (!is_new) return;
  ++storage->listeners;
  if (!companion.has_value()) return;
  const Claim claim(*storage);
  entry->second.companion = &storage->companions.emplace_front(std::move(companion));
}

Array* Listener::companion_of(const Array& array) const {
  if (!array.has_value()) return nullptr;
  const auto found = tracked_.find(view_of(array).storage.get());
  return found == tracked_.end() ? nullptr : found->second.companion;
}

Pause::Pause() : Pause(nullptr) {}

Pause::Pause(const Arrays& given) : Pause(nullptr) { current.given = &given; }

Pause::Pause(Listener* listener)
    : listener_(std::exchange(current.listening, listener)), given_(std::exchange(current.given, nullptr)) {}

Pause::~Pause() {
  current.listening = listener_;
  current.given = given_;
}

Listener* listener() { return current.listening; }

Listener* capture() {
  Listener* each = current.listening;
  while (each != nullptr && !each->hears_everything()) each = each->outer();
  return each;
}

bool has_listener(const Array& array) {
  for (const Listener* each = current.listening; each != nullptr; each = each->outer()) {
    if (each->find(array)) return true;
  }
  const Storage& storage = *view_of(array).storage;
  const auto shares_storage = [&](const Array& other) { return view_of(other).storage.get() == &storage; };
  bool is_known = false;
  for (Listener* each = current.innermost; each != nullptr; each = each->below()) {
    if (!each->find(array)) continue;
    is_known = true;
    if (current.given != nullptr &&
        (!view_of(array).is_argument || std::ranges::none_of(*current.given, shares_storage))) {
      each->loses(
          "custom_vjp: the function captures an array that a gradient must reach; pass it as an input, and use "
          "what the function is given in its place");
    }
  }
  if (is_known || storage.listeners == 0) return false;
  if (storage.is_placeholder && storage.listeners == 1) fail<ValueError>(storage.pending->name);
  fail<ValueError>("an array of shape ", array.shape(),
                   " belongs to a gradient or a scan that another thread is recording; use it on that thread");
}

bool is_hidden(const Array& array) {
  for (const Listener* each = current.listening; each != nullptr; each = each->outer()) {
    if (each->hides(array)) return true;
  }
  return false;
}

void note_host_read(const Array& array) {
  if (!is_watched(array)) return;
  tell([&](Listener& each) {
    if (each.hears(array)) each.read_on_host(array);
  });
}

void note_overwrite(std::string_view writer, const Array& target) {
  if (!is_tracked(target) && listener() == nullptr) return;
  preserve_saved(*view_of(target).storage);
  tell([&](Listener& each) { each.overwritten(writer, target); });
}

void note_loss(const Array& array) {
  const std::string why = cat("an array of shape ", array.shape(),
                              " goes into an operation that has no derivative; give it one with custom_vjp, or pass "
                              "the array through stop_gradient");
  tell([&](Listener& each) {
    if (each.hears(array)) each.loses(why);
  });
}

void note_effect() {
  for (Listener* each = current.innermost; each != nullptr; each = each->below()) each->has_effect();
}

void note_draw(const std::uint64_t* birth) {
  for (Listener* each = current.innermost; each != nullptr; each = each->below()) each->draws(birth);
}

}  // namespace weft::array
