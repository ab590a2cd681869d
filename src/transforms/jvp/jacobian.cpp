// Whole matrices of derivatives, as a batch of rows or of columns.
#include <weft/creation.hpp>
#include <weft/transforms.hpp>

#include "array/listener.hpp"
#include "base/text.hpp"
#include "base/types.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The linear map on each unit array like `x` in turn, as the rows of a matrix.
Array on_each_unit(const std::function<Array(const Array&)>& map, const Array& x) {
  const auto one = [&](const Arrays& unit) { return Arrays{map(unit[0].reshape(x.shape())).reshape({-1})}; };
  return vmap(one)({eye(x.size(), x.dtype(), x.device())})[0];
}

}  // namespace

Array jacobian(const std::function<Array(const Array&)>& f, const Array& x) {
  if (!f) fail<ValueError>("jacobian: the function is empty");
  if (!is_inexact(view_of(x, "jacobian").type))
    fail<TypeError>("jacobian: x is ", x.dtype(), ", and must be of a floating type");
  const auto [y, pullback] = vjp(f, x);
  const Shape shape = joined(y.shape(), x.shape());
  if (!is_inexact(y.dtype()) || y.size() == 0 || x.size() == 0) return zeros(shape, x.dtype(), x.device());
  const DType type = result_type(x.dtype(), y.dtype());
  const auto finished = [&](const Array& matrix) { return matrix.astype(type).to(y.device()).reshape(shape); };
  if (!is_complex(type) && y.size() <= x.size()) return finished(on_each_unit(pullback, y));
  try {
    // The pullback is linear, and its own is the forward derivative. So `f` need not run again.
    return finished(on_each_unit(vjp(pullback, ones_like(y)).second, x).T());
  } catch (const ValueError&) {
    if (is_complex(type)) throw;
    return finished(on_each_unit(pullback, y));  // a custom pullback need not have a derivative
  }
}

Array hessian(const std::function<Array(const Array&)>& f, const Array& x) {
  if (!f) fail<ValueError>("hessian: the function is empty");
  if (!is_float(view_of(x, "hessian").type))
    fail<TypeError>("hessian: x is ", x.dtype(), ", and must be of a real floating type");
  const auto checked = [&](const Array& at) {
    Array value = f(at);
    if (view_of(value, "hessian").layout.size() != 1)
      fail<ShapeError>("hessian: the function gives shape ", value.shape(), ", and must give one number");
    if (!is_float(value.dtype()))
      fail<TypeError>("hessian: the function gives ", value.dtype(), ", and must give a real floating type");
    return value;
  };
  return jacobian([&](const Array& at) { return value_and_grad(checked, at).second; }, x);
}

}  // namespace weft
