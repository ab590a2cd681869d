#include "schedule/fusion.hpp"

#include <algorithm>

#include "array/when_to_store.hpp"
#include "base/own_stack.hpp"
#include "base/text.hpp"
#include "runtime/profile.hpp"

namespace weft::ops {

using array::identity;
using array::Layout;
using Form = Fusion::Step::Form;

namespace {

/// Whether the elementwise work under the node has a step of its shape that a pending reduction of its rows reads too.
/// That step would have to be stored, unless the node has a kernel of its own.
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

void Fusion::plan(DeviceState& device, const Options& options, FunctionRef<void()> add_roots) {
  rows_allowed_ = options.rows;
  host_allowed_ = options.may_be_epilogue;
  root_ = options.root;
  for (;;) {
    add_roots();
    const auto crosses_rows = [&](const Stream& stream) { return std::abs(stream.walk.strides[rank() - 1]) > 1; };
    if (refused_ == nullptr && has_rows_ && std::ranges::any_of(streams_, crosses_rows)) {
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
    has_rows_ = false;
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
  for (std::size_t i = seen_.size(); i-- > 0;) {
    Storage& storage = *seen_[i].storage;
    if (std::ranges::count(ending, &storage) > 0) continue;
    bool is_wanted = is_dry_run ? !array::is_held_by_readers_alone(storage) : storage.savers != nullptr;
    for (const Operand* reader = storage.readers; reader != nullptr; reader = reader->next)
      is_wanted = is_wanted || std::ranges::count(ending, reader->owner) == 0;
    if (!is_wanted) ending.push_back(&storage);
    if (!is_wanted || storage.pending->trivial || std::ssize(found) >= room) continue;
    Layers layers =
        has_rows_ && walks_[seen_[i].walk].strides[rank() - 1] == 0 ? row_totals_seen(seen_[i]) : layers_seen(storage);
    if (layers.steps.empty()) continue;
    found.push_back(std::move(layers));
    ending.push_back(&storage);
  }
  return found;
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

  has_rows_ = true;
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

bool Fusion::is_costly() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.formula.cost == Formula::Cost::large; });
}

}  // namespace weft::ops
