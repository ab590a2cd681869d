// Checks a product's shapes and types, and hands it to the kernels.
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "base/text.hpp"
#include "ops/matmul/gemm.hpp"
#include "ops/pullbacks/pullbacks.hpp"

namespace weft {
namespace {

using array::Layout;
using array::view_of;
using ops::Matrices;
using ops::with_matrix;

/// Narrow integers wrap to the same result in 32 bits, and booleans count the matches.
DType sum_type(DType type) { return itemsize(type) < 4 && !is_half(type) ? i32 : accumulator_type(type); }

/// With an axis of one element before `axis`.
void add_axis(Layout& layout, std::size_t axis) {
  layout.shape.insert(layout.shape.begin() + axis, 1);
  layout.strides.insert(layout.strides.begin() + axis, 1);
}

/// Operands that fit each other, as matrices with the same batch axes.
class Factors {
 public:
  Factors(std::string_view operation, const Array& left, const Array& right)
      : a{view_of(left, operation)},
        b{view_of(right, operation)},
        type(result_type(a.view.type, b.view.type)),
        is_row_(a.view.layout.rank() == 1),
        is_column_(b.view.layout.rank() == 1) {
    array::check_device(operation, a.device(), b.view);
    const auto refuse = [&](const auto&... why) {
      fail<ShapeError>(operation, ": shapes ", left.shape(), " and ", right.shape(), " do not fit: ", why...);
    };
    if (a.view.layout.rank() == 0 || b.view.layout.rank() == 0) refuse("each needs an axis; use * to scale");
    if (is_row_) add_axis(a.view.layout, 0);
    if (is_column_) add_axis(b.view.layout, 1);
    if (a.columns() != b.rows()) refuse("the inner extents are ", a.columns(), " and ", b.rows());
    if (a.batch_axes() + b.batch_axes() > 0) {
      try {
        shape = broadcast_together(operation, a.batch(), b.batch());
      } catch (const ShapeError&) {
        refuse("their leading axes do not broadcast");
      }
      for (Matrices* x : {&a, &b})
        x->view.layout = x->view.layout.broadcast(with_matrix(shape, x->rows(), x->columns()));
    }
    if (!is_row_) shape.push_back(a.rows());
    if (!is_column_) shape.push_back(b.columns());
    is_zero = check_shape(operation, shape, type) == 0 || a.columns() == 0;
  }

  /// `c` has the product's shape and the type of its sums. The caller holds the lock.
  void multiply_into(const Array& c, Scalar alpha, Scalar beta) && {
    Matrices target = Matrices::of(c);
    if (is_column_) add_axis(target.view.layout, target.view.layout.rank());
    if (is_row_) add_axis(target.view.layout, target.view.layout.rank() - 1);
    if (!a.has_dense_rows() && b.has_dense_columns() && are_few(a.rows(), b.columns())) a = dense(a);
    if (!b.has_dense_columns() && a.has_dense_rows() && are_few(b.columns(), a.rows())) b = dense(b.T()).T();
    a.view.storage->compute();
    b.view.storage->compute();
    ops::multiply({std::move(target), std::move(a), std::move(b), alpha, beta, type});
  }

  Matrices a, b;
  DType type;
  Shape shape;   // of the product
  bool is_zero;  // it has no elements, or they have no terms

 private:
  /// Whether so few lines of one operand meet so many of the other that it pays to copy them, for dot products.
  bool are_few(std::int64_t lines, std::int64_t others) const {
    return others >= 32 * lines && (lines == 1 || (a.device().target.is_cpu && lines <= 4 && a.columns() >= 64));
  }

  static Matrices dense(const Matrices& x) { return Matrices::of(x.array().copy()); }

  bool is_row_, is_column_;
};

/// Whether each element of the operands is used about once, even if a batch that shares one is taken as a whole.
bool has_no_reuse(const Factors& factors) {
  const Matrices &a = factors.a, &b = factors.b;
  const auto is_shared = [](const Matrices& x) {
    return x.batch_axes() > 0 && x.view.layout.strides[x.batch_axes() - 1] == 0;
  };
  const std::int64_t m = a.rows() * (is_shared(b) ? a.count() : 1), n = b.columns() * (is_shared(a) ? a.count() : 1);
  return m == 1 || n == 1 || (a.rows() * b.columns() <= 16 && std::min(m, n) <= 16);
}

/// With nothing to tile, a GPU's fused reduction runs at the memory's speed.
Array summed(const Factors& factors) {
  const auto converted = [&](const Matrices& x, int axis) {
    const Array spread = expand_dims(x.array(), axis);
    const Array met = x.view.type == factors.type ? spread : spread.astype(factors.type);
    return is_half(factors.type) ? met.astype(f32) : met;
  };
  // A sum's order follows the row-major layout of the products, so a matrix whose columns are dense is taken
  // transposed.
  const Matrices &a = factors.a, &b = factors.b;
  const bool turns = b.columns() == 1 ? !a.has_dense_rows() : a.rows() == 1 && !b.has_dense_rows();
  const Array products = turns ? converted(b.T(), -1) * converted(a.T(), -3) : converted(a, -1) * converted(b, -3);
  return sum(products, -2, accumulator_type(factors.type)).reshape(factors.shape);
}

/// In the type of its sums, or in its own.
Array product(Factors&& factors) {
  runtime::DeviceState& device = factors.a.device();
  if (!device.target.is_cpu && has_no_reuse(factors) && factors.a.view.layout.rank() < max_rank) return summed(factors);
  const runtime::Lock lock = device.lock();
  Array c = array::allocate("matmul", factors.shape, sum_type(factors.type), device);
  std::move(factors).multiply_into(c, 1, 0);
  return c;
}

bool is_zero(const Scalar& number) { return number.detail_parts().real == 0 && number.detail_parts().imag == 0; }

}  // namespace

Array matmul(const Array& a, const Array& b) {
  if (array::is_recorded(a, b)) return ops::recorded_matmul(a, b);
  Factors factors("matmul", a, b);
  const DType type = factors.type;
  if (factors.is_zero) return zeros(factors.shape, type, a.device());
  Array result = product(std::move(factors));
  return result.dtype() == type ? result : std::move(result).astype(type);
}

void matmul_into(const Array& c, const Array& a, const Array& b, Scalar alpha, Scalar beta) {
  constexpr std::string_view name = "matmul_into";
  Factors factors(name, a, b);
  const array::View& target = view_of(c, name);
  array::check_device(name, factors.a.device(), target);
  if (target.shape() != factors.shape)
    fail<ShapeError>(name, ": the product has shape ", factors.shape, " and the target ", target.shape());
  if (kind_of(factors.type) > kind_of(target.type))
    fail<TypeError>(name, ": the product is ", factors.type, " and the target ", target.type);
  for (const Scalar& number : {alpha, beta}) {
    if (kind_of(number) > std::max(kind_of(target.type), Kind::integer))
      fail<TypeError>(name, ": a target of ", target.type, " cannot take the factor ", spelling_of(number));
    check_fits(name, number, target.type);
  }

  const runtime::Lock lock = target.device().lock();
  const bool recorded = array::is_recorded(c, a, b);
  if (!recorded) array::for_writing(name, c);
  const bool overlaps = array::may_overlap(target, view_of(a)) || array::may_overlap(target, view_of(b));
  const bool holds_sums = target.type == accumulator_type(factors.type) && itemsize(target.type) >= 4;
  if (holds_sums && !factors.is_zero && !overlaps && !recorded) {
    std::move(factors).multiply_into(c, alpha, beta);
    return;
  }
  const DType wide = sum_type(result_type(factors.type, target.type));
  const bool keeps_sums = is_half(factors.type) && !factors.is_zero && !recorded;
  const Array scaled = (keeps_sums ? product(std::move(factors)) : matmul(a, b)).astype(wide) * alpha;
  c.assign(is_zero(beta) ? scaled : scaled + c.astype(wide) * beta);
}

}  // namespace weft
