#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/training.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

constexpr std::string_view here = "nn::LossScale";
/// Far within f32, so that a run of good or bad steps cannot take the scale where it would stay.
constexpr double least_scale = 0x1p-40, most_scale = 0x1p40;

}  // namespace

LossScale::LossScale(double scale, std::int64_t patience) : scale_(scale), patience_(patience) {
  check_range(here, "the scale", scale, least_scale, most_scale);
  check_size(here, "the patience", patience);
}

std::optional<Tree> LossScale::unscale(const Tree& gradients) {
  if (!isfinite(global_norm(gradients)).item<bool>()) {
    scale_ = std::max(scale_ / 2, least_scale);
    good_steps_ = 0;
    return none;
  }
  Tree unscaled;
  for (const auto& [name, gradient] : gradients)
    unscaled[name] = converted(widened(gradient) / scale_, gradient.dtype());
  if (++good_steps_ >= patience_) {
    scale_ = std::min(scale_ * 2, most_scale);
    good_steps_ = 0;
  }
  return unscaled;
}

Tree LossScale::state() const {
  return {{"scale", asarray(std::vector{scale_}, Shape())}, {"good_steps", asarray(std::vector{good_steps_}, Shape())}};
}

void LossScale::restore(const Tree& state) {
  const auto scale = saved_number(here, state, "scale", f64).item<double>();
  const auto steps = saved_number(here, state, "good_steps", i64).item<std::int64_t>();
  check_range(here, "the scale", scale, least_scale, most_scale);
  check_range(here, "the number of good steps", static_cast<double>(steps), 0, 0x1p62);
  scale_ = scale;
  good_steps_ = steps;
}

}  // namespace weft::nn
