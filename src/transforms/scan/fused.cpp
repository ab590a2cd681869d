// A fused loop as a primitive: its plans, which are kept from call to call, and its rules.
#include "transforms/scan/fused.hpp"

#include <map>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/manipulation.hpp>

#include "base/lru_cache.hpp"
#include "transforms/scan/adjoint.hpp"
#include "transforms/scan/loop.hpp"
#include "transforms/scan/lower.hpp"
#include "transforms/scan/products.hpp"

namespace weft::transforms::fused {
namespace {

using array::view_of;

/// A program, ready to run.
struct Plan {
  Plan(Program given, const Target& target, std::int64_t rows)
      : program(std::move(given)), key(program.hash()), schedule(program, target, rows) {}

  Program program;
  Hash key;
  Schedule schedule;
};

struct StepPlan {
  Step step;
  Lowered lowered;
  std::shared_ptr<const Plan> plan;
};

struct GradientPlan {
  /// For these operands.
  std::vector<bool> wanted;
  Adjoint adjoint;
  std::shared_ptr<const Plan> original, forward, backward;
};

/// What the primitive holds. Its inputs are the program's operands, and its results the carry and then the outputs.
struct Work : array::Definition {
  Work(std::shared_ptr<const Plan> what, RunSettings how, std::shared_ptr<const GradientPlan> why)
      : plan(std::move(what)), settings(std::move(how)), gradient(std::move(why)) {}

  std::shared_ptr<const Plan> plan;
  RunSettings settings;
  /// Set if the plan is its `forward`, whose last outputs are saved for its `backward`.
  std::shared_ptr<const GradientPlan> gradient;
};

Arrays run_loop(std::shared_ptr<const Plan> plan, const Arrays& operands, const RunSettings& settings,
                std::shared_ptr<const GradientPlan> gradient = nullptr);

/// What `make` gave, or now gives, for the key. Null stands for a step that cannot be fused.
template <class T>
std::shared_ptr<const T> cached(const Key& words, FunctionRef<std::shared_ptr<const T>()> make) {
  constexpr std::size_t most_plans = 256;  // there is one for each size of batch
  static auto* const known = new SharedCache<T>(most_plans);
  return known->get(words.hash(), make);
}

/// Null if it does not fit the device.
std::shared_ptr<const Plan> make_plan(const Program& program, const Target& target, std::int64_t rows) {
  auto plan = std::make_shared<const Plan>(program, target, rows);
  return fits(plan->schedule, target) ? plan : nullptr;
}

Key key_of(const Plan& plan, const RunSettings& settings) {
  Key key;
  for (const Bits word : {plan.key.low, plan.key.high, Bits{reinterpret_cast<std::uintptr_t>(settings.device)},
                          static_cast<Bits>(settings.rows)})
    key.add(word);
  return key;
}

std::shared_ptr<const GradientPlan> gradient_plan(const std::shared_ptr<const Plan>& plan, const Arrays& operands,
                                                  const std::vector<bool>& wanted, const RunSettings& settings) {
  Key key = key_of(*plan, settings);
  for (std::size_t i = 0; i < operands.size(); ++i)
    key.add(2 * view_of(operands[i]).shape().back() + (wanted[i] ? 1 : 0));
  return cached<GradientPlan>(key, [&]() -> std::shared_ptr<const GradientPlan> {
    std::vector<std::int64_t> widths;
    for (const Array& operand : operands) widths.push_back(view_of(operand).shape().back());
    std::optional<Adjoint> adjoint = differentiate(plan->program, wanted, widths);
    if (!adjoint) return nullptr;
    GradientPlan made{wanted, *std::move(adjoint), plan, nullptr, nullptr};
    made.forward = make_plan(made.adjoint.forward, settings.device->target, settings.rows);
    made.backward = make_plan(made.adjoint.backward, settings.device->target, settings.rows);
    return made.forward && made.backward ? std::make_shared<const GradientPlan>(std::move(made)) : nullptr;
  });
}

/// The carry, and then the outputs.
Arrays in_one_list(ScanResult results) {
  results.carry.insert(results.carry.end(), results.outputs.begin(), results.outputs.end());
  return std::move(results.carry);
}

/// Gathers the gradients of a run's operands.
class Pullback {
 public:
  Pullback(const GradientPlan& plan, const RunSettings& settings, const graph::Backward& back)
      : plan_(plan),
        program_(plan.original->program),
        settings_(settings),
        back_(back),
        gradients_(back.inputs.size()) {}

  /// `results` are those of the plan's `forward`.
  Arrays run(const Arrays& results) && {
    const Arrays operands =
        backward_operands({results.begin() + static_cast<std::ptrdiff_t>(own_results()), results.end()});
    RunSettings backwards = settings_;
    backwards.reverse = !settings_.reverse;
    const Arrays found = run_loop(plan_.backward, operands, backwards);
    const std::size_t carries = plan_.adjoint.carry_of.size();
    for (std::size_t i = 0; i < carries; ++i) add(program_.starts[plan_.adjoint.carry_of[i]], expand_dims(found[i], 0));
    for (const auto& [output, operand] : plan_.adjoint.sources) add_source(operand, output, found[carries + output]);
    for (const Adjoint::Product& product : plan_.adjoint.products)
      add_product(product, operands[product.left.index], found[carries + product.output]);
    return std::move(gradients_);
  }

 private:
  std::size_t own_results() const { return program_.carries.size() + program_.outputs.size(); }

  Arrays backward_operands(const Arrays& saved) const {
    Arrays operands;
    for (const Array& each : back_.inputs) operands.push_back(each.ndim() != 3 ? each.T() : each);
    const std::size_t carries = program_.carries.size();
    operands.insert(operands.end(), back_.cotangents.begin() + static_cast<std::ptrdiff_t>(carries),
                    back_.cotangents.begin() + static_cast<std::ptrdiff_t>(own_results()));
    operands.insert(operands.end(), saved.begin(), saved.end());
    const std::vector<std::size_t>& carry_of = plan_.adjoint.carry_of;
    for (std::size_t i = 0; i < carry_of.size(); ++i) {
      const Array start = expand_dims(back_.cotangents[carry_of[i]], 0);
      operands.push_back(i > 0 && carry_of[i] == carry_of[i - 1] ? zeros_like(start) : start);
    }
    return operands;
  }

  void add(std::size_t operand, Array part) {
    Array& total = gradients_[operand];
    total = total.has_value() ? total + part : std::move(part);
  }

  /// `part` is the gradient of a block of the operand, which starts at `first` along `axis`.
  void add_block(std::size_t operand, Array part, int axis, std::int64_t first) {
    const auto margin = [&](std::int64_t extent) {
      Shape shape = part.shape();
      shape[static_cast<std::size_t>(axis)] = extent;
      return zeros(shape, part.dtype(), part.device());
    };
    const std::int64_t rest =
        back_.inputs[operand].shape()[static_cast<std::size_t>(axis)] - part.shape()[static_cast<std::size_t>(axis)];
    add(operand, rest == 0 ? std::move(part) : concat({margin(first), part, margin(rest - first)}, axis));
  }

  bool varies(std::size_t source) const {
    return array::Walk::of(view_of(back_.inputs[source]).layout, 3).strides[0] != 0;
  }

  void add_source(std::size_t operand, std::size_t output, const Array& per_step) {
    if (!back_.wanted[operand]) return;
    if (varies(operand)) return add(operand, per_step);
    Array& total = totals_[output];  // which two biases share
    if (!total.has_value()) total = sum_of_steps(per_step);
    add(operand, total);
  }

  void add_product(const Adjoint::Product& product, const Array& source, const Array& per_step) {
    const Term& left = product.left;
    const Array& matrix = back_.inputs[product.matrix];
    if (back_.wanted[product.matrix]) {
      const Array rows = broadcast_to(columns_of(source, left), {settings_.steps, settings_.rows, left.width});
      // The gradient of a transposed matrix is made transposed, so that the matrix's own needs no copy.
      const bool is_transposed = matrix.strides().back() != 1;
      const auto outer_products = matrix.ndim() == 2 ? over_all_steps : over_all_steps_by_row;
      add_block(product.matrix, is_transposed ? outer_products(per_step, rows).T() : outer_products(rows, per_step),
                matrix.ndim() - 2, product.row);
    }
    if (product.is_left_due && back_.wanted[left.index]) {
      const Array part = at_all_steps(per_step, matrix(slice(product.row, product.row + left.width)).T());
      add_block(left.index, varies(left.index) ? part : sum_of_steps(part), 2, left.column);
    }
  }

  const GradientPlan& plan_;
  const Program& program_;
  const RunSettings& settings_;
  const graph::Backward& back_;
  Arrays gradients_;
  std::map<std::size_t, Array> totals_;
};

graph::Forms infer(const graph::Call& call) {
  const Work& work = call.attributes.as<Work>();
  const RunSettings& settings = work.settings;
  graph::Forms forms;
  for (const StepMatrix& carry : work.plan->program.carries)
    forms.push_back({{settings.rows, carry.width}, carry.type, settings.device});
  for (const StepMatrix& output : work.plan->program.outputs)
    forms.push_back({{settings.steps, settings.rows, output.width}, output.type, settings.device});
  return forms;
}

Arrays interpreted(const Work& work, const Arrays& operands) {
  return in_one_list(interpret(work.plan->program, operands, work.settings));
}

Arrays pull(const graph::Backward& back) {
  const Work& work = back.attributes.as<Work>();
  if (const std::shared_ptr<const GradientPlan>& known = work.gradient) {
    const auto saved = std::ssize(known->forward->program.outputs) - std::ssize(known->original->program.outputs);
    if (std::count(back.reached.end() - saved, back.reached.end(), true) == 0 &&
        std::ranges::equal(back.wanted, known->wanted, std::less_equal())) {
      return Pullback(*known, work.settings, back).run(back.outputs);
    }
  }
  // The loop has not saved what this derivative needs, and so runs again.
  if (const std::shared_ptr<const GradientPlan> made =
          gradient_plan(work.plan, back.inputs, back.wanted, work.settings))
    return Pullback(*made, work.settings, back).run(run_loop(made->forward, back.inputs, work.settings, made));
  return vjp([&](const Arrays& given) { return interpreted(work, given); }, back.inputs).second(back.cotangents);
}

/// No row depends on another, so a batch is more rows, unless each example has its own matrices.
Arrays batch(const graph::Batched& batch) {
  const Work& work = batch.call.attributes.as<Work>();
  RunSettings settings = work.settings;
  settings.rows *= batch.size;
  Arrays operands = batch.inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Shape shape = batch.call.view(i).shape();
    if (shape.size() == 2 && batch.is_batched[i]) return {};
    shape[1] = settings.rows;
    if (shape.size() > 2) operands[i] = moveaxis(batch.spread(i), 0, 1).reshape(shape);
  }
  const std::shared_ptr<const Plan> plan = cached<Plan>(key_of(*work.plan, settings), [&] {
    return make_plan(work.plan->program, settings.device->target, settings.rows);
  });
  if (!plan) return {};
  Arrays results = run_loop(plan, operands, settings);
  for (Array& result : results) {
    result = result.ndim() == 2 ? result.reshape({batch.size, work.settings.rows, -1})
                                : moveaxis(result.reshape({settings.steps, batch.size, work.settings.rows, -1}), 1, 0);
  }
  return results;
}

const graph::Primitive loop_primitive({
    .name = "scan",
    .infer = infer,
    .run =
        [](graph::Call& call) {
          const Work& work = call.attributes.as<Work>();
          return in_one_list(run(work.plan->schedule, call.inputs, work.settings));
        },
    .vjp = pull,
    .batch = batch,
    .expand = [](const graph::Call& call) { return interpreted(call.attributes.as<Work>(), call.inputs); },
    .traits = {.replays = true},
});

Arrays run_loop(std::shared_ptr<const Plan> plan, const Arrays& operands, const RunSettings& settings,
                std::shared_ptr<const GradientPlan> gradient) {
  return graph::apply(
      loop_primitive,
      {.device = settings.device, .definition = std::make_shared<Work>(std::move(plan), settings, std::move(gradient))},
      operands);
}

void reshape(Array& x, const Shape& shape) {
  if (view_of(x).shape() != shape) x = x.reshape(shape);
}

}  // namespace

std::optional<ScanResult> run_fused(const graph::Captured& captured, const Arrays& carry, const Arrays& inputs,
                                    bool reverse) {
  runtime::DeviceState& device = view_of(inputs[0]).device();
  Key key;
  describe(captured, carry.size(), key);
  const std::shared_ptr<const StepPlan> made = cached<StepPlan>(key, [&]() -> std::shared_ptr<const StepPlan> {
    std::optional<Step> step = step_of(captured, carry.size());
    std::optional<Lowered> lowered = step ? lower(*step) : std::nullopt;
    std::shared_ptr<const Plan> plan = lowered ? make_plan(lowered->program, device.target, lowered->rows) : nullptr;
    return plan ? std::make_shared<const StepPlan>(StepPlan{*std::move(step), *std::move(lowered), std::move(plan)})
                : nullptr;
  });
  if (!made) return std::nullopt;

  const Step& step = made->step;
  Given given{carry, inputs, step.constants_in(captured), step.numbers_in(captured.graph)};
  const Arrays operands = gather_operands(made->lowered, step, given);
  const RunSettings settings{&device, view_of(inputs[0]).shape()[0], made->lowered.rows, reverse,
                             std::move(given.numbers)};
  std::shared_ptr<const GradientPlan> gradient;
  if (array::listener() != nullptr && std::ranges::any_of(operands, graph::is_differentiated)) {
    std::vector<bool> wanted;
    for (const Array& operand : operands) wanted.push_back(graph::is_differentiated(operand));
    gradient = gradient_plan(made->plan, operands, wanted, settings);
    if (!gradient) return std::nullopt;
  }
  ScanResult results{run_loop(gradient ? gradient->forward : made->plan, operands, settings, gradient)};
  const auto outputs = results.carry.begin() + std::ssize(carry);
  results.outputs.assign(outputs, outputs + std::ssize(made->plan->program.outputs));
  results.carry.resize(carry.size());
  for (std::size_t i = 0; i < carry.size(); ++i) reshape(results.carry[i], step.nodes[i].shape);
  for (std::size_t i = 0; i < results.outputs.size(); ++i) {
    Shape shape = step.uses[step.first_result + carry.size() + i].layout.shape;
    shape.insert(shape.begin(), settings.steps);
    reshape(results.outputs[i], shape);
  }
  return results;
}

}  // namespace weft::transforms::fused
