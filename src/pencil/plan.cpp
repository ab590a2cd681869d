#include <cmath>

#include "pencil/gradient.hpp"
#include "pencil/pipeline.hpp"
#include "pencil/state.hpp"

namespace weft::pencil {
namespace {

/// The input or the output of a plan, and the direction that gives it.
struct Side {
  std::string_view name, operation;
  Decomposition decomposition;
  DType type;
  Axes order;
  Pipeline pipeline;

  /// The elements, of the output's type, that an array's storage must have.
  std::int64_t room(DType output_type) const {
    const std::int64_t bytes = product(decomposition.local_shape()) * itemsize(type);
    return std::max(ceil_div(bytes, itemsize(output_type)), pipeline.needs().destination);
  }

  PencilArray array_in(const Array& storage) const {
    return Access::array(
        {decomposition, laid_out(storage.reinterpret(type), decomposition.local_shape(), order), storage});
  }
};

Workspace workspace_for(const Needs& a, const Needs& b, DType type, Device device) {
  const std::int64_t rounds = std::max(a.rounds, b.rounds);
  return {empty({std::max(a.spare, b.spare)}, type, device),
          empty({std::max(a.scratch, b.scratch)}, type, device),
          {{std::max(a.outgoing, b.outgoing), rounds, type, device},
           {std::max(a.incoming, b.incoming), rounds, type, device}}};
}

}  // namespace

struct detail::PlanState {
  Array storage(std::int64_t size) const { return empty({size}, problem.output_type, device); }
  PencilArray allocate(const Side& side) const { return side.array_in(storage(side.room(problem.output_type))); }

  /// Throws ValueError unless the array has this side's decomposition, or one that gives this rank the same block.
  const ArrayState& checked(const PencilArray& array, const Side& side, std::string_view operation) const {
    const ArrayState& state = Access::state(array, operation);
    const DecompositionState &given = Access::state(state.decomposition), &wanted = Access::state(side.decomposition);
    const Side& other = &side == &input ? output : input;
    if (&given == &Access::state(other.decomposition) && state.storage.has_value())
      refuse<ValueError>(operation, ": the plan's ", other.name, " was given as its ", side.name);
    if (given.team != team || given.blocks.global != wanted.blocks.global || given.own.start != wanted.own.start ||
        given.own.shape != wanted.own.shape) {
      refuse<ValueError>(operation, ": the ", side.name, " has ", given.blocks.describe(),
                         given.team != team ? " on another communicator" : "", ", and the plan's has ",
                         wanted.blocks.describe(), "; use its ", side.name, "_decomposition(), or transpose");
    }
    return state;
  }

  /// Whether the array has the room that the stages need.
  static bool is_own(const ArrayState& state, const Side& side) {
    return &Access::state(state.decomposition) == &Access::state(side.decomposition) && state.storage.has_value();
  }

  /// `local` as a source that the stages can read.
  Array fitted(const Array& local, const Side& side, std::string_view operation) const {
    if (const Shape shape = side.decomposition.local_shape(); local.shape() != shape)
      refuse<ShapeError>(operation, ": this rank's block of the ", side.name, " has shape ", shape, ", not ",
                         local.shape());
    if (local.device() != device)
      refuse<DeviceError>(operation, ": the ", side.name, " is on ", local.device(), " and the plan on ", device);
    const auto is_complex = [](DType type) { return type == c64 || type == c128; };
    if (is_complex(local.dtype()) && !is_complex(side.type))
      refuse<TypeError>(operation, ": the ", side.name, " is ", local.dtype(), " and the plan's is ", side.type);
    return (local.dtype() == side.type ? local : local.astype(side.type)).eval();
  }

  /// `prepare` checks the arguments, and gives the source and the array to fill. `finish` runs if all has gone well.
  template <class Prepare, class Finish>
  void run(Side& to, const Prepare& prepare, const Finish& finish) {
    Array source;
    const ArrayState* destination = nullptr;
    team->begin([&] {
      std::tie(source, destination) = prepare();
      check_no_gradient(source, "pencil::Plan");
      return std::string(to.operation) + name;
    });
    Trouble trouble;
    to.pipeline.run(source, destination->local, destination->storage, work, trouble);
    trouble.attempt(finish);
    team->agree(trouble);
  }

  void run(const PencilArray& source, const Side& from, const PencilArray& destination, Side& to) {
    PencilArray spare;
    const auto prepare = [&] {
      const ArrayState &given = checked(source, from, to.operation), &wanted = checked(destination, to, to.operation);
      if (!is_own(wanted, to)) {
        if (wanted.local.dtype() != to.type)
          refuse<TypeError>(to.operation, ": the ", to.name, " is ", wanted.local.dtype(), " and the plan's is ",
                            to.type);
        if (!wanted.local.writable()) refuse<ValueError>(to.operation, ": the ", to.name, " is a read-only view");
        spare = allocate(to);
      }
      const ArrayState& target = spare.has_value() ? Access::state(spare, to.operation) : wanted;
      if (is_own(given, from)) return std::pair(given.local, &target);
      const Array local = fitted(given.local, from, to.operation);
      return std::pair(shares_memory(local, target.storage) ? local.copy().eval() : local, &target);
    };
    run(to, prepare, [&] {
      if (spare.has_value()) destination.local().assign(spare.local());
    });
  }

  PencilArray run(const Array& local, const Side& from, Side& to) {
    PencilArray result;
    const auto prepare = [&] {
      Array source = fitted(local, from, to.operation);
      result = allocate(to);
      return std::pair(source, &Access::state(result, to.operation));
    };
    run(to, prepare, [] {});
    return result;
  }

  /// A block of one side, times its `adjoint_weights` to the power of 1 or -1.
  Array weighted(Array block, const Side& side, double power) const {
    const auto axes = static_cast<int>(problem.transforms.size());
    for (int axis = 0; axis < axes; ++axis) {
      std::vector<double> weights(side.decomposition.global_shape()[axis]);
      for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
        const AdjointWeights both = adjoint_weights(problem.transforms[axis], i, problem.input_shape[axis]);
        weights[i] = std::pow(&side == &input ? both.of_input : both.of_output, power);
      }
      block = block * side.decomposition.coordinates(axis, real_numbers(weights));
    }
    return block;
  }

  Array real_numbers(const std::vector<double>& numbers) const {
    if (problem.input_type == f64 || problem.input_type == c128) return asarray(numbers, device);
    return asarray(std::vector<float>(numbers.begin(), numbers.end()), device);
  }

  std::shared_ptr<Team> team;
  Problem problem;
  Device device;
  std::string name;
  Side input, output;
  Workspace work = {};
};

namespace {

/// With a derivative, if one is being taken. The adjoint of each direction is the other, between weights.
PencilArray transformed(const std::shared_ptr<detail::PlanState>& plan, const Array& local, Side& from, Side& to) {
  if (!is_differentiating()) return plan->run(local, from, to);
  const auto transposed = [plan, &from, &to, power = &from == &plan->input ? 1 : -1](const Array& cotangent) {
    return plan->weighted(plan->run(plan->weighted(cotangent, to, power), to, from).local(), from, power);
  };
  const auto forward = [plan, &from, &to](const Array& block) { return plan->run(block, from, to).local(); };
  return {to.decomposition, linear_collective(local, forward, transposed)};
}

}  // namespace

Plan::Plan(MPI_Comm communicator, const Shape& global, const std::vector<Transform>& transforms, DType type,
           Device device, const Options& options) {
  const std::shared_ptr<Team> team = Team::of(communicator);
  Problem problem{};
  team->begin([&] {
    problem = Problem::of(global, transforms, type, options, team->size());
    return "Plan for " + problem.describe();
  });

  const std::vector<Stage> stages = stages_of(problem);
  std::vector<Route> routes;
  for (std::size_t i = 1; i < stages.size(); ++i) {
    if (stages[i].blocks.split != stages[i - 1].blocks.split)
      routes.push_back(Route::between(*team, stages[i - 1].blocks, stages[i].blocks));
  }
  const std::int64_t round_bytes = preferred_round_bytes(*team, device);
  const std::string name = cat(" of plan ", team->next_plan(), ", ", problem.describe());

  team->together([&] {
    const auto pipeline = [&](Direction way) {
      return Pipeline(problem, stages, routes, way, team->rank(), round_bytes);
    };
    const Stage &first = stages.front(), &last = stages.back();
    const Blocks input_blocks{problem.input_shape, first.blocks.split, first.blocks.grid};
    Side input{"input",
               "Plan::inverse",
               Access::decomposition(team, input_blocks),
               type,
               row_major(input_blocks.global.size()),
               pipeline(Direction::inverse)};
    Side output{"output",
                "Plan::forward",
                Access::decomposition(team, last.blocks),
                problem.output_type,
                output_order(problem, stages),
                pipeline(Direction::forward)};
    Workspace work = workspace_for(input.pipeline.needs(), output.pipeline.needs(), problem.output_type, device);
    state_ = std::make_shared<detail::PlanState>(
        detail::PlanState{team, problem, device, name, std::move(input), std::move(output), std::move(work)});
  });
}

detail::PlanState& Plan::state() const {
  if (!state_) refuse<ValueError>("Plan: it has been moved from");
  return *state_;
}

Plan::Buffers Plan::allocate() const {
  const detail::PlanState& plan = state();
  if (!plan.problem.options.in_place) return {allocate_input(), allocate_output()};
  const DType type = plan.problem.output_type;
  const Array storage = plan.storage(std::max(plan.input.room(type), plan.output.room(type)));
  return {plan.input.array_in(storage), plan.output.array_in(storage)};
}

PencilArray Plan::allocate_input() const { return state().allocate(state().input); }
PencilArray Plan::allocate_output() const { return state().allocate(state().output); }

void Plan::forward(const PencilArray& input, PencilArray& output) const {
  state().run(input, state().input, output, state().output);
}

void Plan::inverse(const PencilArray& output, PencilArray& input) const {
  state().run(output, state().output, input, state().input);
}

PencilArray Plan::forward(const Array& local) const {
  return transformed(state_, local, state().input, state().output);
}
PencilArray Plan::inverse(const Array& local) const {
  return transformed(state_, local, state().output, state().input);
}

const Decomposition& Plan::input_decomposition() const { return state().input.decomposition; }
const Decomposition& Plan::output_decomposition() const { return state().output.decomposition; }

Array Plan::wavenumbers(int axis, double length) const {
  const Problem& problem = state().problem;
  const std::size_t rank = problem.input_shape.size(), batch_axes = problem.options.batch.size();
  const int place = check_axis("Plan::wavenumbers", axis, rank - batch_axes) + static_cast<int>(batch_axes);
  const Transform transform = problem.transforms[place];
  if (transform == Transform::none) refuse<ValueError>("Plan::wavenumbers: axis ", axis, " is not transformed");
  if (!std::isfinite(length) || length <= 0)
    refuse<ValueError>("Plan::wavenumbers: the length is ", length, ", but must be positive and finite");

  std::vector<double> numbers;
  const Range own = output_decomposition().range(place);
  for (std::int64_t k = own.start; k < own.stop; ++k)
    numbers.push_back(wavenumber(transform, k, problem.input_shape[place], length));
  Shape shape(rank - batch_axes, 1);
  shape[place - batch_axes] = std::ssize(numbers);
  return state().real_numbers(numbers).reshape(shape);
}

Report Plan::report() const { return {state().output.pipeline.reports(), state().input.pipeline.reports()}; }

void Plan::reset_report() const {
  state().input.pipeline.reset_reports();
  state().output.pipeline.reset_reports();
}

}  // namespace weft::pencil
