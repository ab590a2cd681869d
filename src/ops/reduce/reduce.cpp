// A reduction takes one kernel for each time that an axis is cut into chunks. The first has the operand fused in, and
// each later one folds the totals of the one before.
//
// Where sums round, the axes are ordered, merged and chosen as if the operand were in memory, whatever is fused. The
// operand's own layout joins the fusion as a stream for that.
#include "ops/reduce/reduce.hpp"

#include <algorithm>

#include "array/when_to_store.hpp"
#include "base/own_stack.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "runtime/recording.hpp"
#include "schedule/choice.hpp"
#include "schedule/rows.hpp"
#include "schedule/small.hpp"
#include "schedule/sweep.hpp"

namespace weft::ops {
namespace {

using array::Input;
using array::Layout;
using array::view_of;
using array::Walk;
using Point = FusedCode::Point;

/// Row-major over the chosen axes, and standing still along the others.
Layout counting(const Shape& shape, AxisSet chosen) {
  Shape counted = shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) counted[axis] = contains(chosen, axis) ? shape[axis] : 1;
  return Layout::row_major(counted).broadcast(shape);
}

/// Whether it would have to be computed again: it is expensive and has a second pending reader, or a plan has further
/// uses.
bool is_wanted_again(const array::Storage& storage) {
  if (!storage.pending || storage.pending->trivial || array::is_cheap_to_repeat(*storage.pending)) return false;
  const bool has_others = storage.readers->next != nullptr;
  if (runtime::Recording::on(storage.device) == nullptr) return storage.pending->expensive && has_others;
  return has_others || !array::is_held_by_readers_alone(storage);
}

/// A CPU reads rows of this many elements well enough one by one. Shorter ones are merged, if they are all reduced.
constexpr std::int64_t least_row = 32;
/// From this many on, folding each row's lanes costs little. Below it, many rows share one such fold.
constexpr std::int64_t long_row = 512;

class ReductionRun {
 public:
  explicit ReductionRun(array::Storage& storage)
      : storage_(storage),
        target_(storage.device.target),
        node_(*storage.pending),
        source_(node_.operands()[0]),
        state_type_(node_.operands()[1].type),
        rounds_(node_.reducer->depends_on_order(state_type_)),
        fusion_(source_.view().shape()) {}

  void run() {
    array::Storage& source = *source_.view().storage;
    plan();
    if (source.pending && (reads_across() || gathers())) {
      fusion_.forget();
      fusion_ = Fusion(source_.view().shape());  // with its axes in their first order
      source.compute();
      plan();
    }
    storage_.buffer = runtime::Buffer(storage_.device, element_count(node_.shape) * itemsize(node_.type), node_.name);
    while (!fold_an_axis()) {
    }
  }

 private:
  void plan() {
    const Layout& layout = source_.view().layout;
    const Shape& shape = layout.shape;
    const bool by_rows = !shape.empty() && node_.reduced == only_axis(shape.size() - 1) &&
                         rows_may_fuse(target_, shape) && (!rounds_ || std::abs(layout.strides.back()) == 1);
    fusion_.plan(storage_.device,
                 {.reserved_buffers = node_.reducer->indexed ? 2 : 1, .rows = by_rows, .root = &storage_},
                 [&] { state_ = fusion_.add_terms(node_, fusion_.add(source_)); });
    if (node_.reducer->indexed) {
      const Layout places = counting(shape, node_.reduced);
      const DType type = array::index_type(places.highest());
      state_.push_back({fusion_.add_load(Walk::of(places, shape.size()), nullptr, type), type});
    }
    result_ = fusion_.add_stream(Walk::of(counting(shape, ~node_.reduced), shape.size()), nullptr, node_.type);
    leader_ = rounds_ ? own_stream(Walk::of(layout, shape.size())) : fusion_.heaviest_load(result_);
    fusion_.order_axes(leader_);
  }

  std::size_t own_stream(const Walk& walk) {
    for (std::size_t i = 0; i < fusion_.streams().size(); ++i) {
      if (fusion_.streams()[i].walk.same(walk, fusion_.rank())) return i;
    }
    return fusion_.add_stream(walk, nullptr, u8);
  }

  /// Whether the fixed order would read a large array across its rows. Storing the operand, in tiles, is quicker.
  bool reads_across() const {
    const Shape& shape = fusion_.shape();
    if (!rounds_ || element_count(shape) < 1 << 16 || shape.back() < least_row) return false;
    return std::ranges::any_of(fusion_.streams(), [&](const Fusion::Stream& stream) {
      const std::span<const std::int64_t> strides(stream.walk.strides.data(), shape.size());
      return stream.storage != nullptr && std::abs(strides.back()) >= least_row &&
             std::ranges::count(strides, 0) == 0 &&
             std::ranges::count(strides, 1) + std::ranges::count(strides, -1) > 0;
    });
  }

  /// Whether it would make one line of short rows, and so have a CPU gather an operand, such as a row that is repeated.
  /// Storing the operand is quicker there too, if the caches hold it.
  bool gathers() const {
    constexpr std::int64_t most_elements = 1 << 22;
    const std::int64_t size = element_count(fusion_.shape());
    const std::size_t last = fusion_.rank() - 1;
    if (!rounds_ || !target_.is_cpu || size < least_for_special_kernel || size > most_elements || last == 0 ||
        fusion_.shape()[last] >= least_row || !is_reduced(last) || !is_reduced(last - 1))
      return false;
    return fusion_.runs_on(leader_, last) && std::ranges::any_of(fusion_.steps(), [&](const Fusion::Step& step) {
             return step.form == Fusion::Step::Form::load && !fusion_.runs_on(step.index, last);
           });
  }

  bool is_reduced(std::size_t axis) const { return fusion_.streams()[result_].walk.strides[axis] == 0; }

  /// Merges axes, and gives the extent that the last would have if the leader were the only operand.
  std::int64_t merge_axes() {
    const Shape& shape = fusion_.shape();
    const bool is_large = target_.is_cpu && totals_.empty() && element_count(shape) > longest_row(target_);
    std::int64_t width = shape.back();
    bool widens = true;
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
      const bool is_last = axis + 1 == shape.size(), is_fixed = rounds_ && is_reduced(axis);
      const bool may_merge = fusion_.runs_on(leader_, axis) && fusion_.runs_on(result_, axis);
      // An operand that does not run on is gathered, which is slow only along the last axis of a CPU.
      const bool stays_apart = is_fixed && is_last && is_large && shape[axis] >= least_row;
      widens = widens && may_merge && !stays_apart;
      if (widens) width *= shape[axis - 1];
      if (is_fixed ? may_merge && !stays_apart : fusion_.all_run_on(axis)) fusion_.merge_axes(axis);
    }
    return rounds_ ? width : shape.back();
  }

  /// The last axis, along which the operands are dense, if it is reduced and not short. Else the longest that is.
  std::size_t next_axis() {
    const Shape& shape = fusion_.shape();
    const std::size_t last = shape.size() - 1;
    if (is_reduced(last) && shape[last] >= least_row) return last;
    std::optional<std::size_t> best;
    for (std::size_t axis = 0; axis <= last; ++axis) {
      if (is_reduced(axis) && (!best || shape[axis] >= shape[*best])) best = axis;
    }
    if (!best) fusion_.add_axis();
    return best.value_or(last + 1);
  }

  Sweep next_sweep() {
    const std::int64_t width = merge_axes();
    const std::size_t axis = next_axis();
    const std::int64_t length = fusion_.shape()[axis];
    const bool takes_bands = target_.is_cpu && axis > 0 && axis + 1 == fusion_.rank() && is_reduced(axis - 1) &&
                             length >= least_row && length < long_row;
    return takes_bands ? Sweep::of_last_two_axes(target_, fusion_, rounds_)
                       : Sweep::choose(target_, fusion_, axis, width, state_type_, rounds_);
  }

  /// Returns whether that gave the result.
  bool fold_an_axis() {
    const Sweep sweep = next_sweep();
    const Shape shape = chunked_shape(fusion_, sweep);
    const Walk result = fusion_.streams()[result_].walk;

    SmallVector<Fusion::Use, 3> neutral(state_.size(), {fusion_.add(node_.operands()[1]), state_type_});
    // The neutral position is 0. It wins only if every element equals the neutral one, and is then the right answer.
    if (node_.reducer->indexed) neutral[1] = {fusion_.add_number({0, 0}, state_[1].type), state_[1].type};

    Launch launch(storage_.device, "reduce");
    launch.describe([&] { return std::string(node_.name); });

    if (element_count(shape) == element_count(node_.shape)) {
      SmallVector<Fusion::Use, 2> extra;
      for (const array::Operand& operand : node_.operands().subspan(2))
        extra.push_back({fusion_.add(operand), operand.type});
      const std::size_t output = fusion_.add_stream(result, &storage_, node_.type);
      launch.depends_on(node_.formula.expression);
      const auto store = [&](Point& point, const Values& total) {
        Values operands = node_.reducer->indexed ? Values{total[1]} : total;
        for (const Fusion::Use& use : extra) operands.push_back(point[use]);
        point.store(output, node_.formula(operands, node_.type));
      };
      fold_chunks(launch, fusion_, sweep, {*node_.reducer, state_, neutral, store});
      return true;
    }

    std::vector<Array> totals;
    const std::size_t first_output = fusion_.streams().size();
    // Parts share one buffer, since a device may have few.
    const std::int64_t size = element_count(shape), parts = std::max<std::int64_t>(std::ssize(node_.reducer->parts), 1);
    for (std::int64_t i = 0; i < std::ssize(state_); ++i) {
      const DType type = state_[static_cast<std::size_t>(i)].type;
      const Array whole =
          i % parts == 0 ? array::allocate(node_.name, {parts * size}, type, storage_.device) : totals[0];
      Layout layout = Layout::row_major(shape);
      layout.offset = i % parts * size;
      fusion_.add_stream(Walk::of(layout, shape.size()), view_of(whole).storage.get(), type);
      totals.push_back(array::with_layout(view_of(whole), std::move(layout)));
    }
    const auto store = [&](Point& point, const Values& total) {
      for (std::size_t i = 0; i < total.size(); ++i) point.store(first_output + i, total[i]);
    };
    fold_chunks(launch, fusion_, sweep, {*node_.reducer, state_, neutral, store});

    totals_ = std::move(totals);
    fusion_ = Fusion(shape);
    for (std::size_t i = 0; i < state_.size(); ++i) state_[i].step = fusion_.add(view_of(totals_[i]));
    result_ = fusion_.add_stream(result, nullptr, node_.type);
    fusion_.order_axes(leader_ = 0);
    return false;
  }

  array::Storage& storage_;
  const Target& target_;
  const array::Node& node_;
  const array::Operand& source_;
  DType state_type_;
  bool rounds_;
  Fusion fusion_;
  SmallVector<Fusion::Use, 3> state_;
  std::size_t leader_ = 0;     // the stream by which the axes are ordered
  std::size_t result_ = 0;     // the stream that shows which axes are kept, and where they go
  std::vector<Array> totals_;  // that the fusion reads
};

Value divided(const void* /*context*/, const Values& in, DType /*type*/) {
  if (!is_complex(in[0].dtype())) return in[0] / in[1];
  return make_complex(real(in[0]) / in[1], imag(in[0]) / in[1]);
}

Shape reduced_shape(const Shape& operand, AxisSet axes, bool keepdims) {
  Shape shape;
  for (std::size_t axis = 0; axis < operand.size(); ++axis) {
    if (keepdims || !contains(axes, axis)) shape.push_back(contains(axes, axis) ? 1 : operand[axis]);
  }
  return shape;
}

graph::Forms infer(const graph::Call& call) {
  const graph::Attributes& attributes = call.attributes;
  const auto axes = static_cast<AxisSet>(attributes.numbers[0]);
  return {
      {reduced_shape(call.view(0).shape(), axes, attributes.numbers[1] != 0), attributes.type, &call.view(0).device()}};
}

void compute_reduction(array::Storage& storage) {
  array::Storage& source = *storage.pending->operands()[0].view().storage;
  if (is_wanted_again(source)) recurse([&] { source.compute(); });
  if (!reduce_small(storage)) ReductionRun(storage).run();
}

Array pending_reduction(std::string_view name, const array::Reducer& reducer, const array::Formula& finish,
                        std::span<const Input> inputs, AxisSet axes, const Shape& shape, DType type) {
  auto node = std::make_unique_for_overwrite<array::Node>();
  node->name = name;
  node->compute = compute_reduction;
  node->shape = shape;
  node->type = type;
  node->formula = finish;
  node->reducer = &reducer;
  node->reduced = axes;
  const Shape& operand = view_of(*inputs[0].array).shape();
  if (!operand.empty() && axes == only_axis(operand.size() - 1)) node->row_length = operand.back();
  return array::defer(view_of(*inputs[0].array).device(), std::move(node), inputs);
}

array::Arrays run(graph::Call& call) {
  const graph::Attributes& attributes = call.attributes;
  const SmallVector<Input, 4> operands = operands_of(attributes, call.inputs);
  return graph::only(pending_reduction(attributes.name, *attributes.reducer, attributes.formula,
                                       {operands.data(), operands.size()}, static_cast<AxisSet>(attributes.numbers[0]),
                                       call.results[0].shape, attributes.type));
}

array::Arrays push(const graph::Forward& forward) {
  const graph::Call& call = forward.call;
  if (call.attributes.reducer != &sum_reducer) return graph::transposed(forward);
  array::Arrays inputs = call.inputs;
  inputs[0] = forward.tangents[0];
  return graph::apply(reduce_primitive, call.attributes, std::move(inputs));
}

array::Arrays batch(const graph::Batched& batch) {
  graph::Attributes attributes = batch.call.attributes;
  attributes.numbers[0] *= 2;
  return graph::apply(reduce_primitive, std::move(attributes), batch.inputs);
}

}  // namespace

const graph::Primitive reduce_primitive({.name = "reduce",
                                         .infer = infer,
                                         .run = run,
                                         .jvp = push,
                                         .vjp = pull_reduction,
                                         .batch = batch,
                                         .needs = needs_of_reduction,
                                         .traits = {.replays = true}});

Values add_totals(const array::Reducer& /*self*/, const Values& a, const Values& b) {
  Values totals;
  for (std::size_t i = 0; i < a.size(); ++i) totals.push_back(a[i] + b[i]);
  return totals;
}

constinit const array::Formula division{divided, nullptr, array::Formula::Cost::small};
constinit const array::Reducer sum_reducer{"sum", add_totals};
constinit const array::Reducer product_reducer{
    "prod", [](const array::Reducer&, const Values& a, const Values& b) { return Values{a[0] * b[0]}; }};

DType total_type(DType type) {
  if (is_inexact(type)) return type;
  return is_unsigned(type) ? u64 : i64;
}

Array reduce(const Reduction& reduction, const Array& x, AxisSet axes, bool keepdims) {
  const array::View& view = view_of(x, reduction.name);
  const Shape shape = reduced_shape(view.shape(), axes, keepdims);
  const array::Formula finish = reduction.divisor ? division : array::identity;
  const DType divisor_type = real_type(accumulator_type(is_inexact(reduction.state) ? reduction.state : f32));
  const std::array all{Input::of(x, reduction.accumulator), Input::of(reduction.neutral, reduction.state),
                       reduction.divisor ? Input::of(*reduction.divisor, divisor_type) : Input{}};
  const std::span<const Input> inputs = std::span(all).first(reduction.divisor ? 3 : 2);
  if (view.layout.size() == 0)
    return elementwise(reduction.name, finish, inputs.subspan(1), shape, reduction.result, view.device());
  if (element_count(shape) == view.layout.size() && !reduction.reducer.indexed && !reduction.divisor) {
    // Each result has one element to come from.
    const Array only = x.reshape(shape);
    return elementwise(reduction.name, finish, {Input::of(only, reduction.accumulator)}, shape, reduction.result,
                       view.device());
  }

  const array::Formula& last = reduction.finish != nullptr ? *reduction.finish : finish;
  if (!array::is_watched(x))
    return pending_reduction(reduction.name, reduction.reducer, last, inputs, axes, shape, reduction.result);
  graph::Call call{&reduce_primitive,
                   {.numbers = {static_cast<std::int64_t>(axes), keepdims ? 1 : 0},
                    .type = reduction.result,
                    .name = reduction.name,
                    .formula = last,
                    .reducer = &reduction.reducer,
                    .definition = reduction.reducer.user.definition()},
                   {},
                   {{shape, reduction.result, &view.device()}}};
  add_operands(call, inputs);
  return std::move(graph::dispatch(call)[0]);
}

}  // namespace weft::ops
