#include "schedule/fusion.hpp"

#include <algorithm>

#include "base/own_stack.hpp"
#include "base/text.hpp"
#include "runtime/profile.hpp"

namespace weft::ops {

using array::identity;
using array::Layout;
using Form = Fusion::Step::Form;

void Fusion::plan(DeviceState& device, const Options& options, FunctionRef<void()> add_roots) {
  rows_allowed_ = options.rows;
  host_allowed_ = options.may_be_epilogue;
  root_ = options.root;
  for (;;) {
    add_roots();
    const auto crosses_rows = [&](const Stream& stream) { return std::abs(stream.walk.strides[rank() - 1]) > 1; };
    if (refused_ == nullptr && has_rows() && std::ranges::any_of(streams_, crosses_rows)) {
      rows_allowed_ = false;
    } else if (refused_ == nullptr) {
      const std::int64_t buffers = device.target.max_buffers - options.reserved_buffers;
      const bool fits = (std::ssize(streams_) <= buffers || buffer_count() <= buffers) &&
                        number_bytes() <= device.target.number_bytes;
      refused_ = fits ? nullptr : cheapest_cut();
      if (refused_ == nullptr) break;
    }
    if (refused_ != nullptr) {
      const std::shared_ptr<Storage> refused = std::exchange(refused_, nullptr)->shared_from_this();
      recurse([&] { refused->compute(); });
    }
    steps_.clear();
    uses_.clear();
    streams_.clear();
    numbers_.clear();
    seen_.clear();
    walks_.clear();
    ending_.clear();
    names_.clear();
    summary_ = {};
    host_ = nullptr;
  }
  for (const Seen& each : seen_) {
    each.storage->pending->fused = true;
    holds_.add(*each.storage->pending);
  }
  for (const Stream& stream : streams_) {
    if (stream.storage != nullptr && (!seen_.empty() || host_ != nullptr)) holds_.add(*stream.storage);
  }
}

void Fusion::forget() {
  for (const Seen& each : seen_) each.storage->pending->fused = false;
  *this = Fusion(shape_);
}

/// Whether the walk reads one layer, in order, of a pending array that has as many as the root.
bool Fusion::is_layer(const Storage& storage, const Walk& walk) const {
  const std::int64_t size = element_count(shape_);
  return layers_ > 1 && element_count(storage.pending->shape) == layers_ * size && walk.offset % size == 0 &&
         walk.over(shape_).is_dense();
}

std::string Fusion::describe() const {
  std::string text = cat(shape_);
  for (auto name = names_.begin(); name != names_.end(); ++name) {
    if (std::find(names_.begin(), name, *name) == name) text += cat(' ', *name);
  }
  return text;
}

// Each stream takes an offset and its strides, and shapes take some more.
std::int64_t Fusion::number_bytes() const {
  return static_cast<std::int64_t>(sizeof(Bits) *
                                   (streams_.size() * (rank() + 1) + 2 * numbers_.size() + 4 * rank() + 16));
}

std::int64_t Fusion::buffer_count() const {
  std::int64_t count = 0;
  for (const Stream& stream : streams_) {
    const auto same = [&](const Stream& other) { return other.storage == stream.storage && other.type == stream.type; };
    if (stream.storage != nullptr && std::none_of(streams_.begin(), &stream, same)) ++count;
  }
  return count;
}

[[gnu::always_inline]] inline Fusion::StepId Fusion::add_step(Form form, DType type, std::size_t index,
                                                              std::span<const Use> operands, const Formula& formula,
                                                              const Reducer* reducer) {
  steps_.extend() = {form,
                     type,
                     static_cast<std::uint16_t>(index),
                     static_cast<std::uint16_t>(uses_.size()),
                     static_cast<std::uint16_t>(operands.size()),
                     formula,
                     reducer};
  for (const Use& use : operands) uses_.push_back(use);
  summary_.bytes += itemsize(type);
  summary_.types |= 1U << static_cast<int>(type);
  summary_.is_costly |= formula.cost == Formula::Cost::large;
  summary_.has_rows |= form == Form::row;
  return static_cast<StepId>(steps_.size() - 1);
}

std::size_t Fusion::add_stream(const Walk& walk, Storage* storage, DType type) {
  Stream& stream = streams_.extend();
  stream.walk.assign(walk, rank());
  stream.storage = storage;
  stream.type = type;
  stream.wraps = false;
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
  if (runtime::is_profiling()) names_.push_back(node.name);
  if (node.wraps) return expand_wrapped(storage, Walk::row_major(shape_));
  SmallVector<Use, 4> uses;
  for (const Operand& operand : node.operands()) uses.push_back({add(operand), operand.type});
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

Fusion::Layers Fusion::add_layers(Storage& storage) {
  layers_ = element_count(storage.pending->shape) / element_count(shape_);
  if (layers_ == 1) return {&storage, {add_root(storage)}};
  if (runtime::is_profiling()) names_.push_back(storage.pending->name);
  Layers found{&storage, {}};
  Walk walk = Walk::row_major(shape_);
  for (; std::ssize(found.steps) < layers_; walk.offset += element_count(shape_))
    found.steps.push_back(expand(storage, walk));
  return found;
}

Fusion::StepId Fusion::load_host(const View& view, const Walk& walk) {
  Storage& storage = *view.storage;
  const Node& node = *storage.pending;
  const bool suits = host_allowed_ && (host_ == nullptr || host_ == &storage) && view.type == node.type &&
                     element_count(node.shape) == element_count(shape_) && walk.over(shape_).is_dense();
  if (!suits) return refuse(storage);
  // Its operands come first, so that no memory is taken for this kernel while they are computed.
  for (const Operand& operand : node.operands()) {
    if (operand.view().storage->pending) return refuse(*operand.view().storage);
  }
  host_ = &storage;
  return add_load(Walk::row_major(shape_), &storage, view.type);
}

Fusion::StepId Fusion::refuse(Storage& storage) {
  if (refused_ == nullptr) refused_ = &storage;
  return 0;
}

Fusion::StepId Fusion::visit(const View& view, const Walk& walk) {
  Storage& storage = *view.storage;
  if (refused_ != nullptr) return 0;
  if (!storage.pending) return add_load(walk, storage.counts ? nullptr : &storage, view.type);
  const Node& node = *storage.pending;
  if (node.compute_with != nullptr) return load_host(view, walk);
  if (view.type != node.type || !may_fuse(storage, walk)) return refuse(storage);
  int views = 0;
  for (const Seen& each : seen_) {
    if (each.storage != &storage) continue;
    const Walk& earlier = walks_[each.walk];
    if (earlier.same(walk, rank())) return each.step;
    if (is_layer(storage, walk) && is_layer(storage, earlier) && walk.offset != earlier.offset) continue;
    // Through a second view it would be computed twice, and a repeated stencil exponentially often.
    if (++views > (node.trivial ? 16 : 0)) return refuse(storage);
  }
  StepId step = 0;
  const auto descend = [&] { step = node.reducer != nullptr ? expand_row(storage, walk) : expand(storage, walk); };
  constexpr std::int64_t shallow = 4;
  node.weight > shallow ? recurse(descend) : descend();
  if (runtime::is_profiling()) names_.push_back(node.name);
  note_seen(storage, step, walk);
  return step;
}

void Fusion::note_seen(Storage& storage, StepId step, const Walk& walk) {
  std::uint16_t index = 0;
  while (index < walks_.size() && !walks_[index].same(walk, rank())) ++index;
  if (index == walks_.size()) walks_.extend().assign(walk, rank());
  seen_.push_back({&storage, step, index});
}

Fusion::StepId Fusion::expand(Storage& storage, const Walk& walk) {
  const Node& node = *storage.pending;
  if (node.wraps) return expand_wrapped(storage, walk);
  if (node.is_stack) return add(node.operands()[static_cast<std::size_t>(walk.offset / element_count(shape_))]);
  if (node.shape == shape_ && walk.same(Walk::row_major(shape_), rank())) return add_root(storage);

  SmallVector<Use, 4> uses;
  for (const Operand& operand : node.operands()) {
    if (!operand.array.has_value()) {
      uses.push_back({add(operand), operand.type});
      continue;
    }
    const Layout& layout = operand.view().layout;
    const bool is_alike = layout.offset == 0 && layout.shape == node.shape && layout.is_dense();
    uses.push_back(
        {is_alike ? visit(operand.view(), walk) : visit_through(storage, walk, operand.view()), operand.type});
  }
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

/// An operand of the storage's node, where the walk is over that node.
Fusion::StepId Fusion::visit_through(Storage& storage, const Walk& walk, const View& operand) {
  const std::optional<Walk> through = compose(shape_, walk, operand.layout.broadcast(storage.pending->shape));
  return through ? visit(operand, *through) : refuse(storage);
}

Fusion::StepId Fusion::expand_wrapped(Storage& storage, const Walk& walk) {
  const std::span<const Operand> operands = storage.pending->operands();
  const View &source = operands[0].view(), &coordinate = operands[1].view();
  if (source.storage->pending) return refuse(*source.storage);
  const bool is_in_order = storage.pending->shape == shape_ && walk.same(Walk::row_major(shape_), rank());
  const auto through = [&](const View& view) {
    return is_in_order ? Walk::of(view.layout, rank()) : compose(shape_, walk, view.layout);
  };
  const std::optional<Walk> reading = through(source), counting = through(coordinate);
  if (!reading || !counting) return refuse(storage);
  SmallVector<Use, 4> uses{{visit(coordinate, *counting), coordinate.type}};
  for (const Operand& number : operands.subspan(2)) uses.push_back({add(number), number.type});
  const std::size_t stream = add_stream(*reading, source.storage.get(), source.type);
  streams_[stream].wraps = true;
  return add_step(Form::wrapped, source.type, stream, {uses.data(), uses.size()});
}

/// A reduction joins if it runs along rows as long as the kernel's, and each of the kernel's rows needs one result.
/// Its own kernel would then fold each row in the same order, provided that the rows are dense.
Fusion::StepId Fusion::expand_row(Storage& storage, const Walk& walk) {
  const Node& node = *storage.pending;
  const Operand& source = node.operands()[0];
  Layout rows = source.view().layout;
  if (!rows_allowed_ || node.reducer->indexed || rows.rank() == 0 || node.reduced != AxisSet{1} << (rows.rank() - 1) ||
      rows.shape.back() != shape_.back() || walk.strides[rank() - 1] != 0) {
    return refuse(storage);
  }
  const std::int64_t along = rows.strides.back();
  const DType state = node.operands()[1].type;
  if (std::abs(along) != 1 && node.reducer->depends_on_order(state)) return refuse(storage);
  rows.shape.pop_back();
  rows.strides.pop_back();
  std::optional<Walk> through = compose(shape_, walk, rows);
  if (!through) return refuse(storage);
  through->strides[rank() - 1] = along;

  const StepId element = visit(source.view(), *through), neutral = add(node.operands()[1]);
  SmallVector<Use, 4> uses;
  for (const Use& term : add_terms(node, element))
    uses.push_back(
        {add_step(Form::row, state, 0, std::array{term, Use{neutral, state}}, identity, node.reducer), state});
  for (const Operand& operand : node.operands().subspan(2)) uses.push_back({add(operand), operand.type});
  return add_step(Form::apply, node.type, 0, {uses.data(), uses.size()}, node.formula);
}

SmallVector<Fusion::Use, 3> Fusion::add_terms(const Node& reduction, StepId element) {
  const Use converted{element, reduction.operands()[0].type};
  if (reduction.reducer->parts.empty()) return {converted};
  const DType state = reduction.operands()[1].type;
  SmallVector<Use, 3> terms;
  for (const Formula& part : reduction.reducer->parts)
    terms.push_back({add_step(Form::apply, state, 0, {&converted, 1}, part), state});
  return terms;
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

}  // namespace weft::ops
