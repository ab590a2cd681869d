#include <cmath>
#include <numbers>
#include <weft/nn/training.hpp>

#include "nn/checks.hpp"

namespace weft::nn::schedule {
namespace {

/// `shape` takes the part of the steps that has passed, and gives the part of the way.
Schedule between(std::string_view where, double first, double last, std::int64_t steps, double (*shape)(double)) {
  check_not_negative(where, "the first rate", first);
  check_not_negative(where, "the last rate", last);
  check_size(where, "the number of steps", steps);
  return [=](std::int64_t step) {
    return step >= steps ? last : std::lerp(first, last, shape(static_cast<double>(step) / static_cast<double>(steps)));
  };
}

}  // namespace

Schedule linear(double first, double last, std::int64_t steps) {
  return between("nn::schedule::linear", first, last, steps, [](double time) { return time; });
}

// Loshchilov and Hutter, "SGDR: stochastic gradient descent with warm restarts" (2017).
Schedule cosine(double first, double last, std::int64_t steps) {
  return between("nn::schedule::cosine", first, last, steps,
                 [](double time) { return (1 - std::cos(std::numbers::pi * time)) / 2; });
}

Schedule exponential(double first, double factor, std::int64_t every) {
  constexpr std::string_view here = "nn::schedule::exponential";
  check_not_negative(here, "the first rate", first);
  check_not_negative(here, "the factor", factor);
  check_size(here, "the number of steps", every);
  return [=](std::int64_t step) {
    const std::int64_t falls = step / every;
    return first * std::pow(factor, static_cast<double>(falls));
  };
}

Schedule warmup(std::int64_t steps, Schedule then) {
  check_size("nn::schedule::warmup", "the number of steps", steps);
  if (!then) fail<ValueError>("nn::schedule::warmup: the schedule that follows is empty");
  return [steps, then = std::move(then)](std::int64_t step) {
    return step >= steps ? then(step - steps)
                         : then(0) * static_cast<double>(step + 1) / static_cast<double>(steps + 1);
  };
}

}  // namespace weft::nn::schedule
