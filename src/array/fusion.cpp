#include "array/fusion.hpp"

#include <algorithm>

namespace weft::array {

using Form = Fusion::Step::Form;

void Fusion::plan(DeviceState& device, const Options& options, FunctionRef<void()> add_roots) {
  rows_allowed_ = options.rows;
  for (;;) {
    add_roots();
    const auto crosses_rows = [&](const Stream& stream) { return std::abs(stream.walk.strides[rank() - 1]) > 1; };
    if (refused_ == nullptr && has_rows_ && std::ranges::any_of(streams_, crosses_rows)) {
      rows_allowed_ = false;
    } else if (refused_ == nullptr) {
      // Each stream takes an offset and its strides among the numbers, and shapes take some more.
      const auto words =
          static_cast<std::int64_t>(streams_.size() * (rank() + 1) + 2 * numbers_.size() + 4 * rank() + 16);
      const std::int64_t buffers = device.target.max_buffers - options.reserved_buffers;
      const bool fits =
          (std::ssize(streams_) <= buffers || buffer_count() <= buffers) && 8 * words <= device.target.number_bytes;
      refused_ = fits ? nullptr : cheapest_cut();
      if (refused_ == nullptr) break;
    }
    if (refused_ != nullptr) std::exchange(refused_, nullptr)->compute();
    steps_.clear();
    uses_.clear();
    streams_.clear();
    numbers_.clear();
    seen_.clear();
    has_rows_ = false;
  }
  for (const Seen& each : seen_) each.storage->pending->fused = true;
}

void Fusion::forget_fusing() const {
  for (const Seen& each : seen_) each.storage->pending->fused = false;
}

std::int64_t Fusion::buffer_count() const {
  std::int64_t count = 0;
  for (const Stream& stream : streams_) {
    const auto same = [&](const Stream& other) { return other.storage == stream.storage && other.type == stream.type; };
    if (stream.storage != nullptr && std::none_of(streams_.begin(), &stream, same)) ++count;
  }
  return count;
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

Fusion::StepId Fusion::add_step(Form form, DType type, std::size_t index, std::span<const Use> operands,
                                const Formula& formula, const Reducer* reducer) {
  steps_.extend() = {form,
                     type,
                     static_cast<std::uint16_t>(index),
                     static_cast<std::uint16_t>(uses_.size()),
                     static_cast<std::uint16_t>(operands.size()),
                     formula,
                     reducer};
  for (const Use& use : operands) uses_.push_back(use);
  return static_cast<StepId>(steps_.size() - 1);
}

std::size_t Fusion::add_stream(const Walk& walk, Storage* storage, DType type) {
  Stream& stream = streams_.extend();
  stream.walk.assign(walk, rank());
  stream.storage = storage;
  stream.type = type;
  return streams_.size() - 1;
}

Fusion::StepId Fusion::add_load(const Walk& walk, Storage* storage, DType type) {
  for (const Step& step : steps_) {
    if (step.form != Form::load && step.form != Form::position) continue;
    const Stream& stream = streams_[step.index];
    if (stream.storage == storage && stream.type == type && stream.walk.same(walk, rank())) {
      return static_cast<StepId>(&step - steps_.data());
    }
  }
  return add_step(storage != nullptr ? Form::load : Form::position, type, add_stream(walk, storage, type));
}

Fusion::StepId Fusion::add_number(const std::array<Bits, 2>& bits, DType type) {
  numbers_.push_back(bits);
  return add_step(Form::number, type, numbers_.size() - 1);
}

Fusion::StepId Fusion::add(const Operand& operand) {
  return operand.array.has_value() ? add(operand.view()) : add_number(operand.number, operand.type);
}

Fusion::StepId Fusion::add_root(Storage& storage) {
  const Node& node = *storage.pending;
  SmallVector<Use, 4> uses;
  for (const Operand& operand : node.operands()) uses.push_back({add(operand), operand.type});
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

Fusion::StepId Fusion::refuse(Storage& storage) {
  if (refused_ == nullptr) refused_ = &storage;
  return 0;
}

bool Fusion::may_fuse(const Node& node, const Walk& walk) const {
  if (node.trivial) return true;
  if (node.fused) return false;
  constexpr std::int64_t few_operations = 8;  // they hide behind the memory's time, however often they are repeated
  if (!node.dear && !node.reduces && node.weight <= few_operations) return true;
  // Broadcasting would compute it again and again, unless that is along rows, where it is computed once for each.
  const std::size_t axes = rank() - (node.reduces && rows_allowed_ ? 1 : 0);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (walk.strides[axis] == 0 && shape_[axis] > 1) return false;
  }
  return true;
}

Fusion::StepId Fusion::visit(const View& view, const Walk& walk) {
  Storage& storage = *view.storage;
  if (refused_ != nullptr) return 0;
  if (!storage.pending) return add_load(walk, storage.counts ? nullptr : &storage, view.type);
  const Node& node = *storage.pending;
  if (view.type != node.type || !may_fuse(node, walk)) return refuse(storage);
  int views = 0;
  for (const Seen& each : seen_) {
    if (each.storage != &storage) continue;
    if (each.walk.same(walk, rank())) return each.step;
    // Through a second view it would be computed twice, and a repeated stencil exponentially often.
    if (++views > (node.trivial ? 16 : 0)) return refuse(storage);
  }
  const StepId step = node.reducer != nullptr ? expand_row(storage, walk) : expand(storage, walk);
  Seen& seen = seen_.extend();
  seen.walk.assign(walk, rank());
  seen.storage = &storage;
  seen.step = step;
  return step;
}

Fusion::StepId Fusion::expand(Storage& storage, const Walk& walk) {
  const Node& node = *storage.pending;
  if (node.shape == shape_ && walk.same(Walk::row_major(shape_), rank())) return add_root(storage);

  SmallVector<Use, 4> uses;
  for (const Operand& operand : node.operands()) {
    if (!operand.array.has_value()) {
      uses.push_back({add(operand), operand.type});
      continue;
    }
    const std::optional<Walk> through = compose(shape_, walk, operand.view().layout.broadcast(node.shape));
    if (!through) return refuse(storage);
    uses.push_back({visit(operand.view(), *through), operand.type});
  }
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

/// A reduction joins if it runs along rows as long as the kernel's, and each of the kernel's rows needs one result.
Fusion::StepId Fusion::expand_row(Storage& storage, const Walk& walk) {
  const Node& node = *storage.pending;
  const Operand& source = node.operands()[0];
  Layout rows = source.view().layout;
  if (!rows_allowed_ || node.reducer->indexed || rows.rank() == 0 || node.reduced != AxisSet{1} << (rows.rank() - 1) ||
      rows.shape.back() != shape_.back() || walk.strides[rank() - 1] != 0) {
    return refuse(storage);
  }
  const std::int64_t along = rows.strides.back();
  rows.shape.pop_back();
  rows.strides.pop_back();
  std::optional<Walk> through = compose(shape_, walk, rows);
  if (!through) return refuse(storage);
  through->strides[rank() - 1] = along;

  has_rows_ = true;
  const std::array folded{Use{visit(source.view(), *through), source.type}, Use{add(node.operands()[1]), source.type}};
  SmallVector<Use, 4> uses{{add_step(Form::row, source.type, 0, folded, identity, node.reducer), source.type}};
  for (const Operand& operand : node.operands().subspan(2)) uses.push_back({add(operand), operand.type});
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

void Fusion::add_axis() {
  for (Stream& stream : streams_) stream.walk.strides[rank()] = 0;
  shape_.push_back(1);
}

void Fusion::simplify_axes(std::size_t leading_stream) {
  if (rank() == 0) add_axis();
  if (rank() == 1) return;
  const std::size_t movable = rank() - (has_rows_ ? 1 : 0);
  const auto swap_axes = [&](std::size_t a, std::size_t b) {
    std::swap(shape_[a], shape_[b]);
    for (Stream& stream : streams_) std::swap(stream.walk.strides[a], stream.walk.strides[b]);
  };
  // An axis along which the stream stands still goes outermost.
  const auto spacing = [&](std::size_t axis) {
    return static_cast<std::uint64_t>(std::abs(streams_[leading_stream].walk.strides[axis]) - 1);
  };
  for (std::size_t axis = 1; axis < movable; ++axis) {
    for (std::size_t at = axis; at > 0 && spacing(at - 1) < spacing(at); --at) swap_axes(at - 1, at);
  }

  std::size_t kept = 0;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] == 1) continue;
    const bool merges = kept > 0 && axis < movable &&
                        std::ranges::all_of(
                            streams_,
                            [&](const Stream& stream) {
                              return stream.walk.strides[kept - 1] == stream.walk.strides[axis] * shape_[axis];
                            });
    if (merges) shape_[axis] *= shape_[--kept];
    swap_axes(kept++, axis);
  }
  shape_.resize(kept);
  if (kept == 0) add_axis();
}

std::size_t Fusion::heaviest_load(std::size_t otherwise) const {
  std::size_t best = otherwise;
  std::int64_t most = 0;
  for (const Step& step : steps_) {
    if (step.form != Form::load) continue;
    const Walk& walk = streams_[step.index].walk;
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < rank(); ++axis) count *= walk.strides[axis] != 0 ? shape_[axis] : 1;
    if (count > most) best = step.index;
    most = std::max(most, count);
  }
  return best;
}

bool Fusion::is_costly() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.formula.cost == Formula::Cost::large; });
}

}  // namespace weft::array
