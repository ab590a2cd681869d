#include "array/record.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace weft::array {
namespace {

struct Recorders {
  Recorder* listener = nullptr;
  Recorder* innermost = nullptr;  // listening or not
  const Arrays* given = nullptr;  // to users' code that runs unheard
};

constinit thread_local Recorders current;

/// Tells those from `recorder` outwards, the outermost first: what an inner one does in answer is news to the others.
void tell(Recorder* recorder, FunctionRef<bool(const Recorder&)> cares, FunctionRef<void(Recorder&)> news) {
  if (recorder == nullptr) return;
  tell(recorder->outer(), cares, news);
  if (!cares(*recorder)) return;
  const Pause pause(recorder->outer());
  news(*recorder);
}

bool tracks_any(const Recorder& recorder, const Arrays& arrays) {
  return std::ranges::any_of(arrays, [&](const Array& each) { return recorder.find(each).has_value(); });
}

}  // namespace

Recorder::Recorder() : outer_(current.listener), below_(current.innermost) {
  current.listener = current.innermost = this;
}

void Recorder::stop() {
  if (!std::exchange(listening_, false)) return;
  current.listener = outer_;
  current.innermost = below_;
  for (const auto& [address, each] : tracked_) {
    if (const std::shared_ptr<Storage> storage = each.storage.lock()) --storage->recorders;
  }
  tracked_.clear();
}

std::optional<std::size_t> Recorder::find(const Array& array) const {
  const Storage& storage = *view_of(array).storage;
  if (storage.recorders.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const auto found = tracked_.find(&storage);
  return found == tracked_.end() ? std::nullopt : std::optional(found->second.number);
}

void Recorder::track(const Array& array, std::size_t number) {
  const std::shared_ptr<Storage>& storage = view_of(array).storage;
  if (tracked_.try_emplace(storage.get(), Tracked{storage, number}).second) ++storage->recorders;
}

Pause::Pause() : Pause(nullptr) {}

Pause::Pause(const Arrays& given) : Pause(nullptr) { current.given = &given; }

Pause::Pause(Recorder* listener)
    : listener_(std::exchange(current.listener, listener)), given_(std::exchange(current.given, nullptr)) {}

Pause::~Pause() {
  current.listener = listener_;
  current.given = given_;
}

Recorder* listener() { return current.listener; }

bool is_heard(const Array& array) {
  for (const Recorder* each = current.listener; each != nullptr; each = each->outer()) {
    if (each->find(array)) return true;
  }
  const auto shares_storage = [&](const Array& other) { return view_of(other).storage == view_of(array).storage; };
  bool is_known = false;
  for (Recorder* each = current.innermost; each != nullptr; each = each->below()) {
    if (!each->find(array)) continue;
    is_known = true;
    if (current.given != nullptr &&
        (!view_of(array).is_argument || std::ranges::none_of(*current.given, shares_storage))) {
      each->loses(
          "custom_vjp: the function captures an array that a gradient must reach; pass it as an input, and use "
          "what the function is given in its place");
    }
  }
  if (is_known || view_of(array).storage->recorders == 0) return false;
  fail<ValueError>("an array of shape ", array.shape(),
                   " belongs to a gradient or a scan that another thread is recording; use it on that thread");
}

bool is_recorded(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const Array& each) { return is_recorded(each); });
}

Array owned(Array array) {
  const View& view = view_of(array);
  bool is_whole = false;
  {
    const runtime::Lock lock = view.device().lock();
    const Storage& storage = *view.storage;
    const std::int64_t bytes = storage.pending ? element_count(storage.pending->shape) * itemsize(storage.pending->type)
                                               : storage.buffer.bytes();
    is_whole = view.writable && !storage.exposed && is_sole_handle(array) && view.layout.offset == 0 &&
               view.layout.is_dense() && view.layout.size() * itemsize(view.type) == bytes;
  }
  return is_whole ? std::move(array) : array.copy();
}

Arrays record(const Operation& operation, FunctionRef<Arrays()> compute) {
  Arrays outputs;
  {
    const Pause pause;
    outputs = compute();
    for (Array& output : outputs) output = owned(std::move(output));
  }
  tell(
      current.listener, [&](const Recorder& each) { return tracks_any(each, operation.inputs); },
      [&](Recorder& each) { each.ran(operation, outputs); });
  return outputs;
}

Array record(const Operation& operation, FunctionRef<Array()> compute) {
  const auto several = [&] {
    Arrays outputs;
    outputs.push_back(compute());
    return outputs;
  };
  return std::move(record(operation, FunctionRef<Arrays()>(several))[0]);
}

void record_deferred(const Deferred& what, std::span<const Input> inputs, const Array& result) {
  if (std::ranges::none_of(inputs, [](const Input& each) { return each.array != nullptr && is_recorded(*each.array); }))
    return;
  const auto cares = [&](const Recorder& recorder) {
    return std::ranges::any_of(inputs,
                               [&](const Input& each) { return each.array != nullptr && recorder.find(*each.array); });
  };
  tell(current.listener, cares, [&](Recorder& each) { each.deferred(what, inputs, result); });
}

void record_write(std::string_view writer, const Array& target, const Array* source, const Arrays& inputs) {
  record_effect();
  const auto cares = [&](const Recorder& each) {
    return each.find(target) || (source != nullptr && each.find(*source)) || tracks_any(each, inputs);
  };
  tell(current.listener, cares, [&](Recorder& each) { each.writes(writer, target, source); });
}

void record_effect() {
  for (Recorder* each = current.listener; each != nullptr; each = each->outer()) each->has_effect();
}

void record_lasting_effect() {
  for (Recorder* each = current.innermost; each != nullptr; each = each->below()) each->has_effect();
}

void record_loss(const Array& array) {
  const std::string why = cat("an array of shape ", array.shape(),
                              " goes into an operation that has no derivative; give it one with custom_vjp, or pass "
                              "the array through stop_gradient");
  tell(
      current.listener, [&](const Recorder& each) { return each.find(array).has_value(); },
      [&](Recorder& each) { each.loses(why); });
}

}  // namespace weft::array
