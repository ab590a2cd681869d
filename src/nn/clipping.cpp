// The norm of all the gradients together.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/optimizers.hpp>
#include <weft/reduction.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

/// A global norm as two factors, each of which is in range even where their product is not.
struct Norm {
  explicit Norm(const Tree& gradients) {
    if (gradients.empty()) fail<ValueError>("nn::global_norm: the tree holds no arrays");
    Array largest;
    for (const auto& [name, gradient] : gradients) {
      check_real_floating("nn::global_norm", named("the gradient", name), gradient);
      if (!largest.has_value()) largest = zeros({}, f32, gradient.device());
      check_array("nn::global_norm", named("the gradient", name), gradient, gradient.shape(), gradient.dtype(),
                  largest.device());
      if (gradient.size() > 0) largest = maximum(largest, max(abs(gradient.eval()))).eval();
    }
    unit = where(largest > 0 && isfinite(largest), largest, 1).eval();
    Array squares = zeros_like(unit);
    for (const auto& [name, gradient] : gradients) squares = (squares + sum(square(gradient / unit))).eval();
    units = sqrt(squares);
  }

  Array unit, units;  // the largest element, and the norm over that
};

}  // namespace

Array global_norm(const Tree& gradients) {
  const Norm norm(gradients);
  return norm.units * norm.unit;
}

Tree clip_by_norm(const Tree& gradients, double max_norm) {
  if (!(max_norm > 0)) fail<ValueError>("nn::clip_by_norm: the largest norm must be positive, not ", max_norm);
  if (gradients.empty()) return {};
  const Norm norm(gradients);
  const Array is_within = norm.units * norm.unit <= max_norm;
  const Array divisor = where(is_within, 1, norm.unit).eval(),
              scale = where(is_within, 1, max_norm / norm.units).eval();
  Tree clipped;
  for (const auto& [name, gradient] : gradients)
    clipped[name] = converted(gradient / divisor * scale, gradient.dtype());
  return clipped;
}

}  // namespace weft::nn
