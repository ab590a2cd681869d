// Where a formula has two branches, each is given an input that is harmless for it: the branch that is not taken gets
// a cotangent of 0, and 0 times an infinite derivative would be NaN.
#include <cmath>
#include <numbers>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/activations.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

bool is_whole(const Array& x) { return isdtype(x.dtype(), {DTypeKind::integral, DTypeKind::boolean}); }

/// The type of an activation of `x`.
DType result_of(const Array& x) { return is_whole(x) ? f32 : x.dtype(); }

/// `function` of `x` in 32 bits at least, so that a 16-bit result is rounded once, and no integer wraps.
template <class Function>
Array in_wide_type(const Array& x, Function function) {
  const bool is_narrow = is_whole(x) || x.dtype() == f16 || x.dtype() == bf16;
  return converted(function(is_narrow ? x.astype(f32) : x), result_of(x));
}

/// `exp(-abs(x))`, with the derivative at 0 of the positive side.
Value decay(const Value& x) { return exp(where(x < 0, x, -x)); }

Value sigmoid_of(const Value& x) {
  const Value small = decay(x);
  return where(x < 0, small, 1) / (1 + small);
}

Value silu_of(const Value& x) {
  // Far out the sigmoid is subnormal before the result is. There it is `exp`, and so can be taken nearer in.
  constexpr double shift = 40;
  const Value is_far = x < -2 * shift;
  return where(is_far, x * std::exp(-shift), x) * sigmoid_of(where(is_far, x + shift, x));
}

Value gelu_of(const Value& x) { return 0.5 * x * erfc(x * (-1 / std::numbers::sqrt2)); }

Value gelu_tanh_of(const Value& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which loses nothing far below 0. Past the limit it is 0 or 1 in any type.
  constexpr double limit = 30, slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value is_far = x < -limit || x > limit, near = where(is_far, 0, x);
  return where(is_far, where(x < 0, x * 0, x), near * sigmoid_of(slope * near * (1 + 0.044715 * square(near))));
}

Value softplus_of(const Value& x) { return where(x < 0, 0, x) + log1p(decay(x)); }

// Each is one operation, so that its gradient keeps only its input, and takes one kernel.
constexpr weft::detail::Pointwise sigmoid_function{"nn::sigmoid", sigmoid_of}, silu_function{"nn::silu", silu_of},
    gelu_function{"nn::gelu", gelu_of}, gelu_tanh_function{"nn::gelu_tanh", gelu_tanh_of},
    softplus_function{"nn::softplus", softplus_of};

Array activate(const weft::detail::Pointwise& function, const Array& x) {
  return in_wide_type(x, [&](const Array& wide) { return weft::detail::pointwise(function, wide); });
}

/// It works in 32 bits at least, since the sum of a long row's weights does not fit in f16.
Array softmax_along(std::string_view where, const Array& x, int axis, bool logarithm) {
  if (!is_whole(x)) check_real_floating(where, "the input", x);
  if (axis < -x.ndim() || axis >= x.ndim())
    fail<IndexError>(where, ": axis ", axis, " is out of range for an input of shape ", x.shape());
  if (x.size() == 0) return x.astype(result_of(x));
  // Integers are rounded only after the largest has been taken off.
  const Array scores = is_whole(x) ? 2 * weft::detail::half_difference(x, max(x, axis, true)) : widened(x);
  return converted(weft::detail::softmax(scores, axis < 0 ? axis + x.ndim() : axis, logarithm), result_of(x));
}

}  // namespace

Array Activation::operator()(Array x) const {
  if (plain_ != nullptr) return plain_(x);
  return callable_ ? callable_(std::move(x)) : x;
}

std::string_view Activation::name() const {
  using Named = std::pair<Array (*)(const Array&), std::string_view>;
  static constexpr Named known[] = {{tanh, "tanh"},
                                    {relu, "relu"},
                                    {leaky_relu, "leaky_relu"},
                                    {elu, "elu"},
                                    {sigmoid, "sigmoid"},
                                    {silu, "silu"},
                                    {gelu, "gelu"},
                                    {softplus, "softplus"},
                                    {softmax, "softmax"},
                                    {log_softmax, "log_softmax"},
                                    {gelu_tanh, "gelu_tanh"}};
  for (const auto& [function, name] : known) {
    if (function == plain_) return name;
  }
  return plain_ != nullptr || callable_ ? "custom" : "";
}

Array relu(const Array& x) { return where(x <= 0, 0, x); }

Array leaky_relu(const Array& x) { return leaky_relu(x, 0.01); }
Array leaky_relu(const Array& x, double slope) {
  return in_wide_type(x, [&](const Array& wide) { return where(wide > 0, wide, wide * slope); });
}

Array elu(const Array& x) {
  const Array positive = x > 0;
  return where(positive, x, expm1(where(positive, 0, x)));
}

Array sigmoid(const Array& x) { return activate(sigmoid_function, x); }
Array silu(const Array& x) { return activate(silu_function, x); }
Array gelu(const Array& x) {
  if (!is_whole(x)) check_real_floating(gelu_function.name, "the input", x);
  return activate(gelu_function, x);
}
Array gelu_tanh(const Array& x) { return activate(gelu_tanh_function, x); }
Array softplus(const Array& x) { return activate(softplus_function, x); }

Array softmax(const Array& x) { return softmax(x, -1); }
Array softmax(const Array& x, int axis) { return softmax_along("nn::softmax", x, axis, false); }

Array log_softmax(const Array& x) { return log_softmax(x, -1); }
Array log_softmax(const Array& x, int axis) { return softmax_along("nn::log_softmax", x, axis, true); }

}  // namespace weft::nn
