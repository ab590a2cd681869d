#include <algorithm>
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/map.hpp>
#include <weft/matrices.hpp>
#include <weft/nn/init.hpp>

#include "nn/checks.hpp"

namespace weft::nn::init {
namespace {

constexpr std::string_view here = "nn::init";

void check_finite(std::string_view what, double value) { check_range(here, what, value, -HUGE_VAL, HUGE_VAL); }

/// Draws 16-bit floats as f32, since their own uniform numbers are coarse.
Initializer rounded(Initializer draw) {
  return [draw = std::move(draw)](Rng& rng, const Shape& shape, DType type, Device device) {
    return converted(draw(rng, shape, working_type(type), device), type);
  };
}

enum class Fan : std::uint8_t { in, average };

double fan(const Shape& shape, Fan kind) {
  if (shape.empty()) return 1;
  const auto outputs = static_cast<double>(shape[0]), inputs = static_cast<double>(shape[shape.size() > 1 ? 1 : 0]);
  double count = kind == Fan::in ? inputs : (inputs + outputs) / 2;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) count *= static_cast<double>(shape[axis]);
  return std::max(count, 1.0);
}

/// `distribution` with the deviation `gain * sqrt(scale / fan)`.
Initializer by_fan(Initializer (*distribution)(double deviation), double gain, double scale, Fan kind) {
  check_not_negative(here, "the gain", gain);
  return [=](Rng& rng, const Shape& shape, DType type, Device device) {
    return distribution(gain * std::sqrt(scale / fan(shape, kind)))(rng, shape, type, device);
  };
}

Initializer centred_uniform(double deviation) { return uniform(-std::sqrt(3) * deviation, std::sqrt(3) * deviation); }

}  // namespace

Initializer constant(double value) {
  check_finite("the value", value);
  return [=](Rng& /*rng*/, const Shape& shape, DType type, Device device) { return full(shape, value, type, device); };
}

Initializer uniform(double low, double high) {
  check_finite("the lower bound", low);
  check_range(here, "the upper bound", high, low, HUGE_VAL);
  return rounded([=](Rng& rng, const Shape& shape, DType type, Device device) {
    // As one function, which is rounded once where the device has a fused multiply-add. Seeds' numbers rest on that.
    const auto stretch = [](const Value& u, const Value& start, const Value& width) { return start + width * u; };
    return map(stretch, rng.uniform(shape, type, device), low, high - low);
  });
}

Initializer normal(double deviation) {
  check_not_negative(here, "the deviation", deviation);
  return rounded([=](Rng& rng, const Shape& shape, DType type, Device device) {
    return deviation * rng.normal(shape, type, device);
  });
}

Initializer truncated_normal(double deviation) {
  check_not_negative(here, "the deviation", deviation);
  return rounded([=](Rng& rng, const Shape& shape, DType type, Device device) {
    constexpr int redraws = 5;  // after which one number in 10^8 is still outside, and is clipped
    Array z = rng.normal(shape, type, device).eval();
    for (int round = 0; round < redraws; ++round) z = where(abs(z) > 2, rng.normal(shape, type, device), z).eval();
    return deviation * clip(z, -2, 2);
  });
}

Initializer glorot_uniform(double gain) { return by_fan(centred_uniform, gain, 1, Fan::average); }
Initializer glorot_normal(double gain) { return by_fan(normal, gain, 1, Fan::average); }
Initializer kaiming_uniform(double gain) { return by_fan(centred_uniform, gain, 2, Fan::in); }
Initializer kaiming_normal(double gain) { return by_fan(normal, gain, 2, Fan::in); }

Initializer orthogonal(double gain) {
  check_finite("the gain", gain);
  return rounded([=](Rng& rng, const Shape& shape, DType type, Device device) {
    if (shape.size() < 2) fail<ShapeError>("nn::init::orthogonal: shape ", shape, " is no matrix");
    const Array drawn = rng.normal(shape, type, device);
    if (drawn.size() == 0) return drawn;
    const Array matrix = drawn.reshape({shape[0], -1});
    const bool wide = shape[0] < matrix.shape()[1];
    const auto [q, r] = linalg::qr(wide ? matrix.T() : matrix);
    // Signs that make r's diagonal positive make q uniform: Mezzadri, Notices of the AMS 54 (2007).
    const Array scaled = where(diagonal(r) < 0, -q, q) * gain;
    return (wide ? scaled.T().copy() : scaled).reshape(shape);
  });
}

}  // namespace weft::nn::init
