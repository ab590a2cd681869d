// Which pending nodes a fusion takes in, and which of those it stores on its way.
#include <algorithm>

#include "array/when_to_store.hpp"
#include "schedule/fusion.hpp"

namespace weft::ops {
namespace {

/// Whether the elementwise work on rows' totals under the node has a step of its shape with a second reader, such as a
/// further reduction. That step would have to be stored, unless the node has a kernel of its own.
bool shares_a_step(const Node& node) {
  return std::ranges::any_of(node.operands(), [&](const Operand& operand) {
    const Storage* const source = operand.array.has_value() ? operand.view().storage.get() : nullptr;
    const Node* const under = source != nullptr ? source->pending.get() : nullptr;
    if (under == nullptr || under->row_length == 0 || under->reducer != nullptr || under->shape != node.shape ||
        node.shape.empty() || node.shape.back() != under->row_length)
      return false;
    return source->readers->next != nullptr || shares_a_step(*under);
  });
}

}  // namespace

/// Whether the storage goes once the root is computed, since only the root leads to it.
bool Fusion::ends_with_root(const Storage& storage) {
  const std::size_t known = ending_.size();
  const auto add = [&](const Storage* each) {
    if (each != root_ && std::ranges::find(ending_, each) == ending_.end()) ending_.push_back(each);
  };
  add(&storage);
  for (std::size_t i = known; i < ending_.size(); ++i) {
    const Storage& each = *ending_[i];
    if (each.pending->is_opaque || std::ssize(ending_) > array::most_pending_nodes ||
        !array::is_held_by_readers_alone(each)) {
      ending_.clear();
      return false;
    }
    for (const Operand* reader = each.readers; reader != nullptr; reader = reader->next) add(reader->owner);
  }
  return true;
}

bool Fusion::may_fuse(const Storage& storage, const Walk& walk) {
  const Node& node = *storage.pending;
  if (node.trivial) return true;
  if (node.is_stack) return !node.fused && node.operands()[0].view().shape() == shape_ && is_layer(storage, walk);
  // What a second kernel needs is stored, unless no third could read it.
  // So is costly work on reductions that has other uses, since its own kernel may take the reductions in.
  const bool has_other_uses =
      storage.savers != nullptr || (storage.readers != nullptr && storage.readers->next != nullptr);
  const bool joins_rows = rows_allowed_ && node.row_length == shape_.back();
  const bool has_own_rows = !joins_rows && node.row_length > 0 && node.expensive;
  if (node.is_opaque || (has_own_rows && shares_a_step(node))) return false;
  const bool is_repeated = (node.fused || (has_own_rows && has_other_uses)) && !array::is_cheap_to_repeat(node);
  if (is_repeated && !ends_with_root(storage)) return false;
  constexpr std::int64_t few_operations = 8;  // they hide behind the memory's time, however often they are repeated
  if (!node.expensive && !node.reduces && node.weight <= few_operations) return true;
  // Broadcasting would compute it again and again, unless that is along rows, where it is computed once for each.
  const std::size_t axes = rank() - (joins_rows ? 1 : 0);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (walk.strides[axis] == 0 && shape_[axis] > 1) return false;
  }
  return true;
}

/// The fused node that comes nearest to holding half of the others. Null if there is none to compute.
Storage* Fusion::cheapest_cut() const {
  const auto half = static_cast<std::int64_t>(seen_.size() + 1) / 2;
  const Seen* const best = std::ranges::min_element(seen_, {}, [&](const Seen& each) {
    const Node& node = *each.storage->pending;
    return node.trivial ? max_array_bytes : std::abs(node.weight - half);
  });
  return best == seen_.end() ? nullptr : best->storage;
}

/// It has no steps unless all of the array has been taken in, in order.
Fusion::Layers Fusion::layers_seen(Storage& storage) const {
  Layers found{&storage, {}};
  const std::int64_t size = element_count(shape_), whole = element_count(storage.pending->shape);
  if (whole % size != 0) return found;
  for (std::int64_t start = 0; start < whole; start += size) {
    const Seen* const layer = std::ranges::find_if(seen_, [&](const Seen& each) {
      return each.storage == &storage && walks_[each.walk].offset == start && walks_[each.walk].over(shape_).is_dense();
    });
    if (layer == seen_.end()) return {&storage, {}};
    found.steps.push_back(layer->step);
  }
  return found;
}

/// The same for an array that stands still along the rows.
Fusion::Layers Fusion::row_totals_seen(const Seen& seen) const {
  Shape rows = shape_;
  rows.back() = 1;
  const bool is_whole = element_count(seen.storage->pending->shape) == element_count(rows) &&
                        walks_[seen.walk].same(Walk::row_major(rows), rank());
  return is_whole ? Layers{seen.storage, {seen.step}, true} : Layers{seen.storage, {}};
}

std::vector<Fusion::Layers> Fusion::still_wanted(bool is_dry_run) const {
  const Target& target = root_->device.target;
  const auto stream_bytes = static_cast<std::int64_t>(sizeof(Bits) * (rank() + 1)) * layers_;
  const std::int64_t room = std::min({std::int64_t{4}, target.max_buffers - 1 - buffer_count(),
                                      (target.number_bytes - number_bytes()) / stream_bytes});
  std::vector<Layers> found;
  SmallVector<const Storage*, 32> ending{root_};  // those that no later kernel will compute
  // A node's readers have mostly just been added.
  const auto ends = [&](const Storage* each) {
    return std::find(ending.rbegin(), ending.rend(), each) != ending.rend();
  };
  for (std::size_t i = seen_.size(); i-- > 0;) {
    Storage& storage = *seen_[i].storage;
    if (ends(&storage)) continue;
    bool is_wanted = is_dry_run ? !array::is_held_by_readers_alone(storage) : storage.savers != nullptr;
    for (const Operand* reader = storage.readers; reader != nullptr; reader = reader->next)
      is_wanted = is_wanted || !ends(reader->owner);
    if (!is_wanted) ending.push_back(&storage);
    if (!is_wanted || storage.pending->trivial || std::ssize(found) >= room) continue;
    Layers layers =
        has_rows() && walks_[seen_[i].walk].strides[rank() - 1] == 0 ? row_totals_seen(seen_[i]) : layers_seen(storage);
    if (layers.steps.empty()) continue;
    found.push_back(std::move(layers));
    ending.push_back(&storage);
  }
  return found;
}

}  // namespace weft::ops
