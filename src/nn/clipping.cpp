// The norm of all the gradients together.
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/optimizers.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

/// A global norm as two factors, each of which is in range even where their product is not.
struct Norm {
  explicit Norm(const Tree& gradients) {
    if (gradients.empty()) fail<ValueError>("nn::global_norm: the tree holds no arrays");
    std::vector<Array> arrays;
    for (const auto& [name, gradient] : gradients) {
      check_real_floating("nn::global_norm", named("the gradient", name), gradient);
      arrays.push_back(gradient);
      check_array("nn::global_norm", named("the gradient", name), gradient, gradient.shape(), gradient.dtype(),
                  arrays[0].device());
    }
    const std::vector<Array> factors = weft::detail::joint_norm(arrays);
    unit = factors[0];
    units = factors[1];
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
  const Array divisor = where(is_within, 1, norm.unit), scale = where(is_within, 1, max_norm / norm.units);
  eval_together({divisor, scale});
  Tree clipped;
  for (const auto& [name, gradient] : gradients)
    clipped[name] = converted(gradient / divisor * scale, gradient.dtype());
  return clipped;
}

}  // namespace weft::nn
