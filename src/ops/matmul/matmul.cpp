#include "ops/matmul/matmul.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>

#include "array/claim.hpp"
#include "array/when_to_store.hpp"
#include "base/own_stack.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft {
namespace {

using array::Layout;
using array::view_of;
using ops::Matrices;
using ops::with_matrix;
using Open = ops::Product::Open;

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

  /// `c` has the product's shape, and a type that a `Product` takes. The caller holds the lock.
  void multiply_into(const Array& c, Scalar alpha, Scalar beta, Open open = Open::none,
                     ops::Epilogue* epilogue = nullptr) && {
    Matrices target = Matrices::of(c);
    if (is_column_) add_axis(target.view.layout, target.view.layout.rank());
    if (is_row_) add_axis(target.view.layout, target.view.layout.rank() - 1);
    if (open == Open::none && !a.has_dense_rows() && b.has_dense_columns() && are_few(a.rows(), b.columns()))
      a = dense(a);
    if (open == Open::none && !b.has_dense_columns() && a.has_dense_rows() && are_few(b.columns(), a.rows()))
      b = dense(b.T()).T();
    a.view.storage->compute();
    b.view.storage->compute();
    ops::multiply({std::move(target), std::move(a), std::move(b), alpha, beta, type, false, 0, open, epilogue});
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
Array summed(const Factors& factors, DType type) {
  const auto converted = [&](const Matrices& x, int axis) {
    const Array spread = expand_dims(x.array(), axis);
    const Array met = x.view.type == factors.type ? spread : spread.astype(factors.type);
    return factors.type == type ? met : met.astype(type);
  };
  // A sum's order follows the row-major layout of the products, so a matrix whose columns are dense is taken
  // transposed.
  const Matrices &a = factors.a, &b = factors.b;
  const bool turns = b.columns() == 1 ? !a.has_dense_rows() : a.rows() == 1 && !b.has_dense_rows();
  const Array products = turns ? converted(b.T(), -1) * converted(a.T(), -3) : converted(a, -1) * converted(b, -3);
  return sum(products, -2, type).reshape(factors.shape);
}

void compute_product(array::Storage& storage, ops::Epilogue* epilogue) {
  const array::Pause pause;
  // New nodes may have a watched result computed, and one that reads this product would wait for it for ever.
  const array::Unwatched unwatched;
  const array::Node& node = *storage.pending;
  for (const array::Operand& operand : node.operands()) recurse([&] { operand.view().storage->compute(); });
  storage.buffer = runtime::Buffer(storage.device, node.bytes, node.name);
  const Array c = array::make_array({storage.shared_from_this(), Layout::row_major(node.shape), node.type, true});
  Factors("matmul", node.operands()[0].array, node.operands()[1].array).multiply_into(c, 1, 0, Open::none, epilogue);
}

/// In the type of its sums, or in its own. It is pending, so that the elementwise work after it can join its kernel.
/// It has elements, and they have terms.
Array product(const Array& a, const Array& b, const graph::Form& form, Open open = Open::none) {
  runtime::DeviceState& device = *form.device;
  const array::Claim claim{&a, &b};
  const bool is_outer = view_of(a).shape().back() == 1 && (form.type == f32 || form.type == f64) &&
                        form.type == result_type(a.dtype(), b.dtype());
  if (open != Open::none || is_outer || !device.target.is_cpu) {
    Factors factors("matmul", a, b);
    if (open != Open::none) {
      Array c = array::allocate("matmul", form.shape, sum_type(form.type), device);
      std::move(factors).multiply_into(c, 1, 0, open);
      return c;
    }
    if (is_outer) return (factors.a.array() * factors.b.array() + 0).reshape(form.shape);  // a sum starts from +0
    if (has_no_reuse(factors) && factors.a.view.layout.rank() < max_rank)
      return summed(factors, accumulator_type(form.type));
  }
  auto node = std::make_unique_for_overwrite<array::Node>();
  node->name = "matmul";
  node->compute = [](array::Storage& storage) { compute_product(storage, nullptr); };
  node->compute_with = [](array::Storage& storage, ops::Epilogue& epilogue) { compute_product(storage, &epilogue); };
  node->shape = form.shape;
  const bool writes_halves = is_half(form.type) && !device.target.is_cpu && is_enabled(Feature::half_results);
  node->type = writes_halves ? form.type : sum_type(form.type);
  node->is_opaque = true;
  return ops::defer_product(device, std::move(node), a, b);
}

bool is_zero(const Scalar& number) { return number.detail_parts().real == 0 && number.detail_parts().imag == 0; }

Array conjugated(const Array& x) { return is_complex(x.dtype()) ? conj(x) : x; }

bool widens(const graph::Attributes& attributes) { return attributes.numbers.size() > 1; }

Array multiplied(const graph::Attributes& attributes, const Array& a, const Array& b) {
  return widens(attributes) ? widening_matmul(a, b) : matmul(a, b);
}

graph::Forms infer(const graph::Call& call) {
  Factors factors("matmul", call.inputs[0], call.inputs[1]);
  const DType type = widens(call.attributes) ? sum_type(factors.type) : factors.type;
  return graph::only(graph::Form{std::move(factors.shape), type, &factors.a.device()});
}

array::Arrays run(graph::Call& call) {
  const Array &a = call.inputs[0], &b = call.inputs[1];
  const graph::Form& form = call.results[0];
  const DType type = form.type;
  if (a.size() == 0 || b.size() == 0) return graph::only(zeros(form.shape, type, a.device()));
  Array result = product(a, b, form, static_cast<Open>(call.attributes.numbers[0]));
  return graph::only(result.dtype() == type ? std::move(result) : std::move(result).astype(type));
}

array::Arrays push(const graph::Forward& forward) {
  const Array &a = forward.call.inputs[0], &b = forward.call.inputs[1], &da = forward.tangents[0],
              &db = forward.tangents[1];
  const graph::Attributes& how = forward.call.attributes;
  if (!da.has_value() || !db.has_value()) return {da.has_value() ? multiplied(how, da, b) : multiplied(how, a, db)};
  return {multiplied(how, da, b) + multiplied(how, a, db)};
}

array::Arrays pull(const graph::Backward& back) {
  const Array &a = back.inputs[0], &b = back.inputs[1];
  Array left = a.ndim() == 1 ? expand_dims(a, 0) : a, g = back.cotangents[0];
  const Array right = b.ndim() == 1 ? expand_dims(b, 1) : b;
  if (b.ndim() == 1) g = expand_dims(g, -1);
  if (a.ndim() == 1) g = expand_dims(g, -2);
  array::Arrays gradients(2);
  if (back.wanted[0]) gradients[0] = matmul(g, conjugated(right).T());
  if (!back.wanted[1]) return gradients;
  if (right.ndim() == 2 && left.size() > 0 && g.size() > 0) {  // a batch that shares it is one longer sum
    left = left.reshape({-1, left.shape().back()});
    g = g.reshape({-1, g.shape().back()});
  }
  // The gradient of a transposed matrix is made transposed, so that the matrix's own needs no copy.
  const bool transposed = b.ndim() == 1 || b.strides().back() != 1;
  gradients[1] = transposed ? matmul(g.T(), conjugated(left)) : matmul(conjugated(left).T(), g);
  gradients[1].eval();  // pending, it would keep the cotangent and the left side until the whole pass is over
  if (transposed && b.ndim() > 1) gradients[1] = gradients[1].T();
  return gradients;
}

array::Arrays batch(const graph::Batched& batch) {
  const std::size_t a_rank = batch.call.view(0).layout.rank(), b_rank = batch.call.view(1).layout.rank();
  graph::Batched matrices = batch;
  if (a_rank == 1) matrices.inputs[0] = expand_dims(batch.inputs[0], -2);
  if (b_rank == 1) matrices.inputs[1] = expand_dims(batch.inputs[1], -1);
  const std::size_t rank = std::max({a_rank, b_rank, std::size_t{2}});
  return graph::only(multiplied(batch.call.attributes, matrices.aligned(0, rank), matrices.aligned(1, rank))
                         .reshape(batch.with_batch(batch.call.results[0].shape)));
}

}  // namespace

const graph::Primitive ops::matmul_primitive({.name = "matmul",
                                              .infer = infer,
                                              .run = run,
                                              .jvp = push,
                                              .vjp = pull,
                                              .keep = graph::Keep::inputs,
                                              .batch = batch,
                                              .traits = {.replays = true}});

Array ops::defer_product(runtime::DeviceState& device, std::unique_ptr<array::Node> node, const Array& a,
                         const Array& b) {
  /// A graph with so many nodes is cut here, where it would be in any case, and not in the middle of later work.
  constexpr std::int64_t most_weight = array::most_pending_nodes / 2;
  const array::Claim claim{&a, &b};
  const auto is_heavy = [&](auto weigh) {
    const auto of = [&](const Array& x) {
      return view_of(x).storage->pending ? weigh(*view_of(x).storage->pending) : 0;
    };
    return of(a) + of(b) >= most_weight;
  };
  if (is_heavy(std::mem_fn(&array::Node::weight)) && is_heavy(array::weigh)) {
    for (const Array* each : {&a, &b}) view_of(*each).storage->compute();
  }
  return array::defer(device, std::move(node), std::array{array::Input::of(a), array::Input::of(b)});
}

Array ops::open_product(const Array& a, const Array& b, Open open) {
  return graph::apply_one(matmul_primitive, {{static_cast<std::int64_t>(open)}}, {a, b});
}

Array matmul(const Array& a, const Array& b) { return ops::open_product(a, b, Open::none); }

Array widening_matmul(const Array& a, const Array& b) {
  return graph::apply_one(ops::matmul_primitive, {{static_cast<std::int64_t>(Open::none), 1}}, {a, b});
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
  const bool is_watched = array::is_watched(c, a, b);
  if (!is_watched) array::for_writing(name, c);
  const bool overlaps = array::may_overlap(target, view_of(a)) || array::may_overlap(target, view_of(b));
  const bool holds_sums = target.type == accumulator_type(factors.type) && itemsize(target.type) >= 4;
  if (holds_sums && !factors.is_zero && !overlaps && !is_watched) {
    std::move(factors).multiply_into(c, alpha, beta);
    return;
  }
  const DType wide = sum_type(result_type(factors.type, target.type));
  const bool keeps_sums = is_half(factors.type) && !factors.is_zero && !is_watched;
  const Array scaled =
      (keeps_sums ? product(a, b, {factors.shape, f32, &target.device()}) : matmul(a, b)).astype(wide) * alpha;
  c.assign(is_zero(beta) ? scaled : scaled + c.astype(wide) * beta);
}

}  // namespace weft
