#include "array/when_to_store.hpp"

#include <map>
#include <vector>

#include "array/claim.hpp"
#include "base/lru_cache.hpp"
#include "base/per_thread.hpp"
#include "runtime/recording.hpp"

namespace weft::array {
namespace {

/// The pending storages under a node, each after its operands, and those with elements that they read.
struct Under {
  /// Unless `all` is set, a node that no kernel can take in counts as one with elements.
  Under(const Node& root, bool all) {
    struct Visit {
      Storage* storage;
      std::size_t next_operand;
    };
    const auto has = [](const auto& list, const Storage* each) { return std::ranges::find(list, each) != list.end(); };
    SmallVector<Visit, 32> path{{nullptr, 0}};
    while (!path.empty()) {
      Storage* const storage = path.back().storage;
      const std::span<const Operand> operands = (storage != nullptr ? *storage->pending : root).operands();
      if (path.back().next_operand == operands.size()) {
        if (storage != nullptr) pending.push_back(storage);
        path.pop_back();
        continue;
      }
      const Operand& operand = operands[path.back().next_operand++];
      Storage* const next = operand.array.has_value() ? operand.view().storage.get() : nullptr;
      if (next == nullptr || has(stored, next) || (next->pending && has(pending, next))) continue;
      if (next->pending && (all || !next->pending->is_opaque)) {
        path.push_back({next, 0});
      } else {
        stored.push_back(next);
      }
    }
  }

  /// The bytes of the arrays that only pending nodes keep alive: in all, and of the largest.
  std::pair<std::int64_t, std::int64_t> held_bytes() const {
    std::int64_t total = 0, largest = 0;
    for (const Storage* each : stored) {
      if (!is_held_by_readers_alone(*each)) continue;
      total += each->buffer.bytes();
      largest = std::max(largest, each->buffer.bytes());
    }
    return {total, largest};
  }

  SmallVector<Storage*, 32> pending, stored;
};

/// Each thread has its own, so that none compiles another's kernel.
struct SmallResults {
  struct Ring {
    std::array<std::weak_ptr<Storage>, 4> results;
    std::size_t next = 0;
  };

  std::map<const DeviceState*, Ring> recent;
  bool is_paused = false;
};

/// The deep chains that a thread has computed, by their operations.
class Chains {
 public:
  /// `work` is what computing it one operation at a time would cost, in elements.
  bool is_worth_a_kernel(const Hash& chain, std::int64_t work) {
    Record* record = records_.find(chain);
    if (record == nullptr) {
      records_.make_room(most_records);
      const bool is_trusted = credit_ > 0;
      credit_ -= is_trusted ? 1 : 0;
      records_.add(chain, {std::min(work, compile_work - 1), is_trusted});
      return is_trusted;
    }
    if (record->work >= compile_work) return true;
    record->work += work;
    if (record->work >= compile_work && record->has_kernel) ++credit_;
    return record->has_kernel || record->work >= compile_work;
  }

 private:
  /// A compilation takes about as long as one operation on so many elements.
  static constexpr std::int64_t compile_work = std::int64_t{1} << 25;
  static constexpr std::size_t most_records = 512;

  struct Record {
    std::int64_t work;
    bool has_kernel;
  };

  LruCache<Hash, Record> records_;
  /// So many more may get a kernel at first sight. Each that repays it gives its turn back.
  int credit_ = 16;
};

}  // namespace

bool is_held_by_readers_alone(const Storage& storage, std::int64_t shares) {
  SmallVector<const std::shared_ptr<const View>*, 8> views;
  std::int64_t handles = 0, readers = 0;
  for (const Operand* reader = storage.readers; reader != nullptr; reader = reader->next) {
    if (++readers > 2 * most_pending_nodes) return false;
    const std::shared_ptr<const View>& view = detail::Access::view(reader->array);
    if (std::ranges::any_of(views, [&](const auto* other) { return *other == view; })) continue;
    views.push_back(&view);
    handles += view.use_count();
  }
  return handles == readers && std::ssize(views) + shares == storage.weak_from_this().use_count();
}

bool is_cheap_to_repeat(const Node& root) {
  constexpr std::int64_t least_bytes = 1 << 19;  // a smaller array is stored in a cache, which costs little
  constexpr std::size_t most_nodes = 4;
  if (root.bytes < least_bytes) return false;
  SmallVector<const Node*, most_nodes + 1> nodes{&root};
  const View* large = nullptr;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    if (node.is_opaque || node.wraps || node.reducer != nullptr || node.formula.cost == Formula::Cost::large)
      return false;
    for (const Operand& operand : node.operands()) {
      if (!operand.array.has_value() || operand.view().storage->bytes() <= root.bytes / 16) continue;
      const View& view = operand.view();
      if (!view.layout.is_dense() || view.layout.size() * itemsize(view.type) > root.bytes) return false;
      if (view.storage->pending) {
        if (nodes.size() == most_nodes) return false;
        nodes.push_back(view.storage->pending.get());
      } else if (large != nullptr && (view.storage != large->storage || view.layout.offset != large->layout.offset)) {
        return false;
      } else {
        large = &view;
      }
    }
  }
  return true;
}

std::int64_t weigh(Node& node) { return node.weight = std::ssize(Under(node, true).pending) + 1; }

bool is_too_large(Node& node, const DeviceState& device) {
  const Under under(node, true);
  node.weight = std::ssize(under.pending) + 1;
  const auto [held, largest] = under.held_bytes();
  return node.weight >= most_pending_nodes || held > std::max({always_held_bytes(device), 2 * node.bytes, 2 * largest});
}

void watch_small_result(const std::shared_ptr<Storage>& result) {
  SmallResults& all = PerThread<SmallResults>::get();
  if (all.is_paused) return;
  auto& [results, next] = all.recent[&result->device];
  std::weak_ptr<Storage>& slot = results[next++ % results.size()];
  const std::shared_ptr<Storage> oldest = slot.lock();
  slot = result;
  if (!oldest) return;
  const Claim claim(*oldest);
  if (oldest->pending && Under(*oldest->pending, true).held_bytes().first > 2 * oldest->bytes()) oldest->compute();
}

Unwatched::Unwatched() : outer_(std::exchange(PerThread<SmallResults>::get().is_paused, true)) {}

Unwatched::~Unwatched() { PerThread<SmallResults>::get().is_paused = outer_; }

void split_unless_repaid(Node& node) {
  /// A launch costs as much as an operation on so many elements.
  constexpr std::int64_t launch_work = 2048;
  const Under under(node, false);
  if (under.pending.empty() || runtime::Recording::on(under.pending[0]->device) != nullptr) return;
  std::vector<Bits> words;
  std::int64_t work = 0;
  const auto add = [&](Node& each) {
    each.depth = 1;
    for (const Operand& operand : each.operands()) {
      const Storage* const source = operand.array.has_value() ? operand.view().storage.get() : nullptr;
      const auto found = std::ranges::find(under.pending, source);
      if (found != under.pending.end()) each.depth = std::max(each.depth, source->pending->depth + 1);
      words.push_back(static_cast<Bits>(found - under.pending.begin()));
    }
    words.insert(words.end(), {reinterpret_cast<std::uintptr_t>(each.formula.expression), each.formula.identity()});
    work += std::min(element_count(each.shape), std::int64_t{1} << 40) + launch_work;
  };
  for (Storage* each : under.pending) add(*each->pending);
  add(node);
  if (node.depth <= deepest_at_first_sight ||
      PerThread<Chains>::get().is_worth_a_kernel(hash_bytes(words.data(), words.size() * sizeof(Bits)), work)) {
    return;
  }
  std::vector<std::weak_ptr<Storage>> steps;  // so that each goes once its last reader is computed
  for (Storage* each : under.pending) {
    each->pending->depth = 1;
    if (!each->pending->trivial) steps.push_back(each->weak_from_this());
  }
  for (const std::weak_ptr<Storage>& step : steps) {
    if (const std::shared_ptr<Storage> storage = step.lock()) storage->compute();
  }
}

}  // namespace weft::array
