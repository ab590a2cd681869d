// The built-in optimizers.
#include <cmath>
#include <typeinfo>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/optimizers.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

using Arrays = std::vector<Array>;

void check_decay_rate(std::string_view where, std::string_view what, double value) {
  if (!(value >= 0 && value < 1)) fail<ValueError>(where, ": ", what, " must be in [0, 1), not ", value);
}

Array decayed(const Array& gradient, const Array& parameter, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * parameter;
}

Arrays as_arrays(const std::vector<double>& numbers, const Array& like) {
  Arrays arrays;
  arrays.reserve(numbers.size());
  for (const double number : numbers) arrays.push_back(full({}, number, like.dtype(), like.device()));
  return arrays;
}

}  // namespace

SGD::SGD(double rate, const SGDOptions& options)
    : Optimizer("nn::SGD", rate, std::vector<std::string>(options.momentum > 0 ? 1 : 0, "velocity")),
      options_(options) {
  check_range("nn::SGD", "the momentum", options.momentum, 0, 1);
  check_not_negative("nn::SGD", "the weight decay", options.weight_decay);
}

Array SGD::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                  std::int64_t /*step*/) const {
  return SGD::update_with_numbers(parameter, gradient, moments, as_arrays({rate()}, parameter));
}

std::vector<double> SGD::numbers_of_step(std::int64_t /*step*/) const {
  return typeid(*this) == typeid(SGD) ? std::vector{rate()} : std::vector<double>();
}

Array SGD::update_with_numbers(const Array& parameter, const Array& gradient, Arrays& moments,
                               const Arrays& numbers) const {
  const Array slope = decayed(gradient, parameter, options_.weight_decay);
  if (moments.empty()) return parameter - numbers[0] * slope;
  Array& velocity = moments[0];
  velocity = options_.momentum * velocity + slope;
  return parameter - numbers[0] * (options_.nesterov ? slope + options_.momentum * velocity : velocity);
}

Adam::Adam(const std::string& name, double rate, const AdamOptions& options)
    : Optimizer(name, rate, {"first_moment", "second_moment"}), options_(options) {
  check_decay_rate(name, "beta1", options.beta1);
  check_decay_rate(name, "beta2", options.beta2);
  check_not_negative(name, "epsilon", options.epsilon);
  check_not_negative(name, "the weight decay", options.weight_decay);
}

Array Adam::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                   std::int64_t step) const {
  return Adam::update_with_numbers(parameter, gradient, moments, as_arrays(adam_numbers(step), parameter));
}

std::vector<double> Adam::adam_numbers(std::int64_t step) const {
  const auto unbiased = [&](double beta) { return 1 / (1 - std::pow(beta, static_cast<double>(step))); };
  return {rate() * unbiased(options_.beta1), std::sqrt(unbiased(options_.beta2))};
}

std::vector<double> Adam::numbers_of_step(std::int64_t step) const {
  return typeid(*this) == typeid(Adam) ? adam_numbers(step) : std::vector<double>();
}

Array Adam::update_with_numbers(const Array& parameter, const Array& gradient, Arrays& moments,
                                const Arrays& numbers) const {
  const Array slope = decayed(gradient, parameter, options_.weight_decay);
  Array &first = moments[0], &second = moments[1];
  first = options_.beta1 * first + (1 - options_.beta1) * slope;
  second = options_.beta2 * second + (1 - options_.beta2) * square(slope);
  return parameter - numbers[0] * first / (sqrt(second) * numbers[1] + options_.epsilon);
}

AdamW::AdamW(double rate, const AdamWOptions& options)
    : Adam("nn::AdamW", rate, {options.beta1, options.beta2, options.epsilon}), weight_decay_(options.weight_decay) {
  check_not_negative("nn::AdamW", "the weight decay", options.weight_decay);
}

Array AdamW::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                    std::int64_t step) const {
  return Adam::update(parameter * (1 - rate() * weight_decay_), gradient, moments, step);
}

std::vector<double> AdamW::numbers_of_step(std::int64_t step) const {
  if (typeid(*this) != typeid(AdamW)) return {};
  std::vector<double> numbers = adam_numbers(step);
  numbers.push_back(1 - rate() * weight_decay_);
  return numbers;
}

Array AdamW::update_with_numbers(const Array& parameter, const Array& gradient, Arrays& moments,
                                 const Arrays& numbers) const {
  return Adam::update_with_numbers(parameter * numbers[2], gradient, moments, numbers);
}

}  // namespace weft::nn
