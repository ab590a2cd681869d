// The layers that run a cell over time.
#include <algorithm>
#include <numeric>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/layers.hpp>
#include <weft/nn/recurrent.hpp>
#include <weft/scan.hpp>
#include <weft/transforms.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"
#include "nn/padding.hpp"
#include "nn/pure_step.hpp"

namespace weft::nn {
namespace {

using Arrays = std::vector<Array>;

Array swap_leading_axes(const Array& x) {
  Axes order(static_cast<std::size_t>(x.ndim()), 0);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[0], order[1]);
  return x.permute(order);
}

/// A layer's forward function.
class Loop {
 public:
  Loop(Cell cell, const RecurrenceOptions& options, bool is_stateful)
      : handle_(std::move(cell)), cell_(&handle_.definition()), options_(options), is_stateful_(is_stateful) {
    for (const Variable& each : cell_->carry) initial_names_.push_back("initial_" + each.name);
    if (const auto* const pure = cell_->step.target<PureStep>(); pure != nullptr && cell_->masks.empty()) {
      replay_ = compiled(*pure, cell_->carry.size());
      replay_from_zeros_ = compiled(*pure, 0);
    }
  }

  Layer layer(std::string_view kind) const {
    LayerDefinition made{.description = cat(kind, "(", cell_->description, options_.reverse ? ", reverse)" : ")"),
                         .features = cell_->features,
                         .parameters = cell_->parameters,
                         .forward = *this,
                         .time_major = options_.time_major,
                         .ends_sequence = !options_.return_sequence};
    for (std::size_t i = 0; i < cell_->carry.size(); ++i) {
      const Variable &carried = cell_->carry[i], initial{initial_names_[i], carried.shape, carried.initializer};
      if (cell_->train_state) {
        made.parameters.push_back(initial);
      } else if (initial.initializer) {
        made.state.push_back(initial);
      }
      made.optional_state.push_back(initial.name);
      if (is_stateful_) made.carried.push_back(carried.name);
    }
    if (!cell_->masks.empty()) made.state.push_back(generator());
    return Layer(std::move(made));
  }

  Array operator()(Context& context, const Array& x) const {
    if (is_stateful_ && x.ndim() == 2) return run(context, expand_dims(x, 0), {})(0);
    if (x.ndim() != 3) {
      fail<ShapeError>("nn::apply: a recurrence of ", cell_->description, " takes ",
                       is_stateful_ ? "[batch, features] or " : "",
                       options_.time_major ? "[time, batch, features]" : "[batch, time, features]",
                       ", but its input has shape ", x.shape());
    }
    if (x.shape()[options_.time_major ? 0 : 1] == 0)
      fail<ShapeError>("nn::apply: the input of shape ", x.shape(), " has no time steps");
    if (options_.time_major) return run(context, x, context.lengths());
    const Array y = run(context, swap_leading_axes(x), context.lengths());
    return options_.return_sequence ? swap_leading_axes(y) : y;
  }

 private:
  /// `x` and a sequence of outputs are time-major.
  Array run(Context& context, const Array& x, const Array& lengths) const {
    const bool padded = lengths.has_value();
    Arrays inputs{x};
    if (padded) {
      const Array within = expand_dims(steps_within(lengths, x.shape(), true), 2);
      inputs = {masked(within, x), within};
    }
    Arrays start;
    start.reserve(cell_->carry.size());
    for (std::size_t i = 0; i < cell_->carry.size(); ++i) start.push_back(given_start(context, i, x));
    ScanResult end = pays_to_replay(context, x) ? replayed(context, std::move(start), inputs)
                                                : stepped(context, or_zeros(std::move(start), x), inputs);

    for (std::size_t i = 0; is_stateful_ && i < end.carry.size(); ++i)
      context.set_state(cell_->carry[i].name, end.carry[i]);
    if (options_.return_sequence) return std::move(end.outputs[0]);
    return padded ? masked(lengths > 0, end.carry[0]) : std::move(end.carry[0]);
  }

  /// The masks that change from step to step are further inputs of the loop.
  ScanResult stepped(Context& context, const Arrays& start, Arrays inputs) const {
    const Array x = inputs[0];
    const std::ptrdiff_t given = std::ssize(inputs);
    const bool drops = context.mode() == Mode::train;
    Tree masks;
    for (const CellMask& mask : cell_->masks) {
      Shape shape = mask.shape;
      shape.insert(shape.begin(), x.shape()[1]);
      if (drops && mask.for_each_step) shape.insert(shape.begin(), x.shape()[0]);
      Array factors =
          drops ? (draw_kept(context, shape, mask.probability).astype(x.dtype()) * dropout_factor(mask.probability))
                      .eval()
                : ones(shape, x.dtype(), x.device());
      (drops && mask.for_each_step ? inputs.emplace_back() : masks[mask.name]) = std::move(factors);
    }
    const Context within = detail::Masks::given_to(context, masks);
    const auto body = [&](const Arrays& carry, const Arrays& in) {
      auto next = in.begin() + given;
      for (const CellMask& mask : cell_->masks) {
        if (drops && mask.for_each_step) masks[mask.name] = *next++;
      }
      return step(cell_->step(within, in[0], carry), carry, {in.begin(), in.begin() + given});
    };
    return scan(body, start, inputs, {.reverse = options_.reverse});
  }

  /// For a small loop, running the step to see what it does takes longer than all the arithmetic. Each length has a
  /// plan of its own, and `compile` keeps 64.
  bool pays_to_replay(const Context& context, const Array& x) const {
    constexpr std::int64_t most_steps = 32, most_weights = 1 << 14, most_rows = 64;
    const auto is_small = [&](const Variable& each) { return context.parameter(each.name).size() <= most_weights; };
    return replay_ && x.shape()[0] <= most_steps && x.shape()[1] <= most_rows &&
           std::ranges::all_of(cell_->parameters, is_small);
  }

  /// From the parameters, so many arrays of the carry and the inputs, to the carry if it is wanted and the outputs.
  ArrayFunction compiled(const PureStep& pure, std::size_t given) const {
    return compile([loop = *this, &pure, given](const Arrays& all) {  // the copy's cell keeps the step alive
      const std::vector<Variable>& declared = loop.cell_->parameters;
      const auto find = [&](std::string_view name) -> const Array& {
        const auto found = std::ranges::find(declared, name, &Variable::name);
        if (found == declared.end())
          fail<ValueError>("nn::apply: ", loop.cell_->description, " has declared no parameter ", std::quoted(name));
        return all[static_cast<std::size_t>(found - declared.begin())];
      };
      const auto body = [&](const Arrays& carry, const Arrays& in) {
        return loop.step(pure.function({find}, in[0], carry), carry, in);
      };
      const auto start = all.begin() + std::ssize(declared), inputs = start + static_cast<std::ptrdiff_t>(given);
      ScanResult end =
          scan(body, loop.or_zeros({start, inputs}, *inputs), {inputs, all.end()}, {.reverse = loop.options_.reverse});
      if (!loop.wants_carry()) return end.outputs;
      end.carry.insert(end.carry.end(), end.outputs.begin(), end.outputs.end());
      return end.carry;
    });
  }

  bool wants_carry() const { return is_stateful_ || !options_.return_sequence; }

  ScanResult replayed(const Context& context, Arrays start, const Arrays& inputs) const {
    const bool is_given = std::ranges::any_of(start, &Array::has_value);
    start = is_given ? or_zeros(std::move(start), inputs[0]) : Arrays();
    Arrays all;
    all.reserve(cell_->parameters.size() + start.size() + inputs.size());
    for (const Variable& each : cell_->parameters) all.push_back(context.parameter(each.name));
    all.insert(all.end(), start.begin(), start.end());
    all.insert(all.end(), inputs.begin(), inputs.end());
    Arrays results = (is_given ? replay_ : replay_from_zeros_)(all);
    if (!wants_carry()) return {{}, std::move(results)};
    const auto outputs = results.begin() + std::ssize(cell_->carry);
    return {{results.begin(), outputs}, {outputs, results.end()}};
  }

  /// A second input says which rows have this step. The others keep their carry, and give 0.
  ScanResult step(Arrays advanced, const Arrays& carry, const Arrays& inputs) const {
    ScanResult next{std::move(advanced)};
    check_carry(carry, next.carry);
    if (inputs.size() == 1) {
      if (options_.return_sequence) next.outputs = {next.carry[0]};
      return next;
    }
    const auto rows_of = [&](const Array& like) { return like.ndim() == 1 ? inputs[1](all(), 0) : inputs[1]; };
    if (options_.return_sequence) next.outputs = {masked(rows_of(carry[0]), next.carry[0])};
    for (std::size_t i = 0; i < carry.size(); ++i) next.carry[i] = masked(rows_of(carry[i]), next.carry[i], carry[i]);
    return next;
  }

  /// `scan` checks this too, but has no names, and would see what a mask has broadcast.
  void check_carry(const Arrays& before, const Arrays& after) const {
    if (after.size() != before.size()) {
      fail<ValueError>("nn::apply: the step of ", cell_->description, " gave ", after.size(), " arrays for a carry of ",
                       before.size());
    }
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (is_like(after[i], before[i])) continue;
      check_array("nn::apply", cat("the new ", std::quoted(cell_->carry[i].name), " of ", cell_->description), after[i],
                  before[i].shape(), before[i].dtype(), before[i].device());
    }
  }

  Shape carry_shape(std::size_t i, const Array& x) const {
    Shape shape = cell_->carry[i].shape;
    shape.insert(shape.begin(), x.shape()[1]);
    return shape;
  }

  /// The whole carry, with zeros for what `start` lacks.
  Arrays or_zeros(Arrays start, const Array& x) const {
    start.resize(cell_->carry.size());
    for (std::size_t i = 0; i < start.size(); ++i) {
      if (!start[i].has_value()) start[i] = zeros(carry_shape(i, x), x.dtype(), x.device());
    }
    return start;
  }

  /// No array, if this part of the carry starts from zeros.
  Array given_start(const Context& context, std::size_t i, const Array& x) const {
    const Variable& carried = cell_->carry[i];
    const Shape shape = carry_shape(i, x);
    const auto checked = [&](const Array& entry, const std::string& name, std::string_view advice) {
      const auto what = [&] { return cat("nn::apply: state ", std::quoted(context.full_name(name))); };
      if (entry.shape() != shape && entry.shape() != carried.shape)
        fail<ShapeError>(what(), " has shape ", entry.shape(), ", but this batch needs ", shape, advice);
      if (entry.dtype() != x.dtype())
        fail<TypeError>(what(), " is ", entry.dtype(), " but the input is ", x.dtype(), advice);
      return entry.shape() == shape ? entry : broadcast_to(entry, shape);
    };

    if (const Array last = is_stateful_ ? context.find_state(carried.name) : Array(); last.has_value())
      return checked(last, carried.name, "; nn::reset starts a new stream");
    const std::string& name = initial_names_[i];
    const bool is_set_up = carried.initializer && !cell_->train_state;
    if (const Array given = is_set_up ? context.state(name) : context.find_state(name); given.has_value())
      return checked(given, name, "");
    return cell_->train_state ? broadcast_to(context.parameter(name), shape) : Array();
  }

  Cell handle_;
  const CellDefinition* cell_;
  RecurrenceOptions options_;
  bool is_stateful_;
  std::vector<std::string> initial_names_;
  ArrayFunction replay_, replay_from_zeros_;  // for a built-in cell
};

}  // namespace

Layer recurrence(Cell cell, RecurrenceOptions options) {
  return Loop(std::move(cell), options, false).layer("recurrence");
}

Layer stateful(Cell cell, StatefulOptions options) {
  return Loop(std::move(cell), {.return_sequence = true, .time_major = options.time_major}, true).layer("stateful");
}

Layer bidirectional(const Cell& cell, const BidirectionalOptions& options) {
  return bidirectional(cell, cell, options);
}

Layer bidirectional(Cell forward, Cell backward, const BidirectionalOptions& options) {
  const auto both = [merge = options.merge](Context& context, const Array& x) {
    const Array first = context.apply(0, x), second = context.apply(1, x);
    return merge ? merge(first, second) : concat({first, second}, -1);
  };
  const auto towards = [&](Cell cell, bool reverse) {
    return recurrence(std::move(cell), {options.return_sequence, options.time_major, reverse});
  };
  return Layer(
      {.description = "bidirectional",
       .children = {{"forward", towards(std::move(forward), false)}, {"backward", towards(std::move(backward), true)}},
       .forward = both});
}

Layer stacked(const std::vector<Cell>& cells, const StackedOptions& options) {
  if (cells.empty()) fail<ValueError>("nn::stacked: no cells were given");
  check_range("nn::stacked", "the dropout", options.dropout, 0, 1);
  std::vector<std::pair<std::string, Layer>> children;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const bool feeds_another = i + 1 < cells.size(), sequence = feeds_another || options.return_sequence;
    children.emplace_back(std::to_string(i), options.bidirectional
                                                 ? bidirectional(cells[i], {sequence, options.time_major})
                                                 : recurrence(cells[i], {sequence, options.time_major}));
    if (!feeds_another) break;
    const CellDefinition &cell = cells[i].definition(), &next = cells[i + 1].definition();
    Shape given = cell.carry[0].shape;
    if (options.bidirectional && !given.empty()) given.back() *= 2;
    if (given != Shape{next.features}) {
      fail<ShapeError>("nn::stacked: layer ", i, ", of ", cell.description, ", gives features of shape ", given,
                       ", but ", next.description, " takes ", next.features);
    }
    if (options.dropout > 0) children.emplace_back(cat(i, ".dropout"), dropout(options.dropout));
  }
  return in_turn("stacked", std::move(children));
}

}  // namespace weft::nn
