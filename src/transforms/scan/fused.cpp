// A fused scan as an operation: its plans, which are kept from call to call, and its pullback.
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

struct Plan {
  Lowered lowered;
  Schedule schedule;
};

struct GradientPlan {
  std::shared_ptr<const Plan> plan;
  Adjoint adjoint;
  Schedule forward, backward;
};

/// What `make` gave, or now gives, for the key. Null stands for a step that cannot be fused.
template <class T>
std::shared_ptr<const T> cached(const Key& words, FunctionRef<std::shared_ptr<const T>()> make) {
  constexpr std::size_t most_plans = 256;  // there is one for each size of batch
  static auto* const known = new SharedCache<T>(most_plans);
  return known->get(words.hash(), make);
}

std::shared_ptr<const Plan> make_plan(const Step& step, const Target& target) {
  std::optional<Lowered> lowered = lower(step);
  if (!lowered) return nullptr;
  Schedule schedule(lowered->program, target, lowered->rows);
  auto plan = std::make_shared<const Plan>(Plan{*std::move(lowered), std::move(schedule)});
  return fits(plan->schedule, target) ? plan : nullptr;
}

std::shared_ptr<const GradientPlan> make_gradient_plan(const std::shared_ptr<const Plan>& plan, const Arrays& operands,
                                                       const Target& target) {
  std::vector<bool> wanted;
  std::vector<std::int64_t> widths;
  for (const Array& operand : operands) {
    wanted.push_back(array::is_recorded(operand));
    widths.push_back(view_of(operand).shape().back());
  }
  Adjoint adjoint = differentiate(plan->lowered.program, wanted, widths);
  Schedule forward(adjoint.forward, target, plan->lowered.rows), backward(adjoint.backward, target, plan->lowered.rows);
  auto made = std::make_shared<const GradientPlan>(
      GradientPlan{plan, std::move(adjoint), std::move(forward), std::move(backward)});
  return fits(made->forward, target) && fits(made->backward, target) ? made : nullptr;
}

/// The carry, and then the outputs.
Arrays in_one_list(ScanResult results) {
  results.carry.insert(results.carry.end(), results.outputs.begin(), results.outputs.end());
  return std::move(results.carry);
}

/// Gathers the gradients of a run's operands.
class Pullback {
 public:
  Pullback(const GradientPlan& plan, const Course& course, const array::Backward& back)
      : plan_(plan),
        program_(plan.plan->lowered.program),
        course_(course),
        back_(back),
        gradients_(back.inputs.size()) {}

  Arrays run(const Arrays& saved) && {
    const Arrays operands = backward_operands(saved);
    Course backwards = course_;
    backwards.reverse = !course_.reverse;
    const ScanResult found = fused::run(plan_.backward, operands, backwards);
    for (std::size_t i = 0; i < found.carry.size(); ++i)
      add(program_.starts[plan_.adjoint.carry_of[i]], expand_dims(found.carry[i], 0));
    for (const auto& [output, operand] : plan_.adjoint.sources) add_source(operand, output, found.outputs[output]);
    for (const Adjoint::Product& product : plan_.adjoint.products)
      add_product(product, operands[product.left.index], found.outputs[product.output]);
    return std::move(gradients_);
  }

 private:
  Arrays backward_operands(const Arrays& saved) const {
    Arrays operands;
    for (const Array& each : back_.inputs) operands.push_back(each.ndim() == 2 ? each.T() : each);
    const std::size_t carries = program_.carries.size();
    operands.insert(operands.end(), back_.cotangents.begin() + static_cast<std::ptrdiff_t>(carries),
                    back_.cotangents.end());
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

  void add_source(std::size_t operand, std::size_t output, const Array& sheet) {
    if (!back_.wanted[operand]) return;
    if (varies(operand)) return add(operand, sheet);
    Array& total = totals_[output];  // which two biases share
    if (!total.has_value()) total = sum_of_steps(sheet);
    add(operand, total);
  }

  void add_product(const Adjoint::Product& product, const Array& source, const Array& sheet) {
    const Term& left = product.left;
    const Array& matrix = back_.inputs[product.matrix];
    if (back_.wanted[product.matrix]) {
      const Array rows = broadcast_to(columns_of(source, left), {course_.steps, course_.rows, left.width});
      // The gradient of a transposed matrix is made transposed, so that the matrix's own needs no copy.
      const bool is_transposed = matrix.strides()[1] != 1;
      add_block(product.matrix, is_transposed ? over_all_steps(sheet, rows).T() : over_all_steps(rows, sheet), 0,
                product.row);
    }
    if (left.index < gradients_.size() && back_.wanted[left.index]) {
      const Array part = at_all_steps(sheet, matrix(slice(product.row, product.row + left.width)).T());
      add_block(left.index, varies(left.index) ? part : sum_of_steps(part), 2, left.column);
    }
  }

  const GradientPlan& plan_;
  const Program& program_;
  const Course& course_;
  const array::Backward& back_;
  Arrays gradients_;
  std::map<std::size_t, Array> totals_;
};

/// Runs the loop as one recorded operation.
Arrays run_recorded(const std::shared_ptr<const GradientPlan>& plan, const Arrays& operands, const Course& course) {
  const auto saved = std::make_shared<Arrays>();
  const auto pull = [plan, course, saved](const array::Backward& back) {
    if (!array::is_recorded(back.inputs) && !array::is_recorded(back.cotangents))
      return Pullback(*plan, course, back).run(*saved);
    // The gradient is itself being differentiated, which takes array code.
    const auto again = [&](const Arrays& given) {
      return in_one_list(interpret(plan->plan->lowered.program, given, course));
    };
    return vjp(again, back.inputs).second(back.cotangents);
  };
  return array::record({"scan", operands, pull, array::Keep::inputs}, [&] {
    ScanResult results = run(plan->forward, operands, course);
    const std::size_t count = plan->plan->lowered.program.outputs.size();
    saved->assign(results.outputs.begin() + static_cast<std::ptrdiff_t>(count), results.outputs.end());
    results.outputs.resize(count);
    return in_one_list(std::move(results));
  });
}

void reshape(Array& x, const Shape& shape) {
  if (view_of(x).shape() != shape) x = x.reshape(shape);
}

}  // namespace

std::optional<ScanResult> run_fused(const Step& step, const Arrays& carry, const Arrays& inputs, bool reverse) {
  runtime::DeviceState& device = view_of(inputs[0]).device();
  Key key;
  key.add(reinterpret_cast<std::uintptr_t>(&device));
  step.describe(key);
  const std::shared_ptr<const Plan> plan = cached<Plan>(key, [&] { return make_plan(step, device.target); });
  if (!plan) return std::nullopt;
  const Arrays operands = gather_operands(plan->lowered, step, carry, inputs);
  const Course course{&device, view_of(inputs[0]).shape()[0], plan->lowered.rows, reverse, step.numbers};

  ScanResult results;
  if (array::is_recorded(operands)) {
    for (const Array& operand : operands) key.add(array::is_recorded(operand));
    const auto gradient = cached<GradientPlan>(key, [&] { return make_gradient_plan(plan, operands, device.target); });
    if (!gradient) return std::nullopt;
    results.carry = run_recorded(gradient, operands, course);
    results.outputs.assign(results.carry.begin() + std::ssize(carry), results.carry.end());
    results.carry.resize(carry.size());
  } else {
    results = run(plan->schedule, operands, course);
  }
  for (std::size_t i = 0; i < carry.size(); ++i) reshape(results.carry[i], step.nodes[i].shape);
  for (std::size_t i = 0; i < results.outputs.size(); ++i) {
    Shape shape = step.shape_of(step.uses[step.first_result + carry.size() + i]);
    shape.insert(shape.begin(), course.steps);
    reshape(results.outputs[i], shape);
  }
  return results;
}

}  // namespace weft::transforms::fused
