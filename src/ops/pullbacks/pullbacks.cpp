#include "ops/pullbacks/pullbacks.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"

namespace weft::ops {
namespace {

using array::Arrays;
using array::Backward;
using array::Keep;
using array::view_of;

Array conjugated(const Array& x) { return is_complex(x.dtype()) ? conj(x) : x; }

/// The view of `x` from `start` up to `stop` along an axis.
Array part(const Array& x, std::size_t axis, std::int64_t start, std::int64_t stop) {
  array::Layout layout = view_of(x).layout;
  layout.shape[axis] = stop - start;
  layout.offset += stop > start ? start * layout.strides[axis] : 0;
  return array::with_layout(view_of(x), std::move(layout));
}

Arrays pull_matmul(const Backward& back) {
  const Array &a = back.inputs[0], &b = back.inputs[1];
  Array left = a.ndim() == 1 ? expand_dims(a, 0) : a, g = back.cotangents[0];
  const Array right = b.ndim() == 1 ? expand_dims(b, 1) : b;
  if (b.ndim() == 1) g = expand_dims(g, -1);
  if (a.ndim() == 1) g = expand_dims(g, -2);
  Arrays gradients(2);
  if (back.wanted[0]) gradients[0] = matmul(g, conjugated(right).T());
  if (!back.wanted[1]) return gradients;
  if (right.ndim() == 2 && left.size() > 0 && g.size() > 0) {  // a batch that shares it is one longer sum
    left = left.reshape({-1, left.shape().back()});
    g = g.reshape({-1, g.shape().back()});
  }
  // The gradient of a transposed matrix is made transposed, so that the matrix's own needs no copy.
  const bool transposed = b.ndim() == 1 || b.strides().back() != 1;
  gradients[1] = transposed ? matmul(g.T(), conjugated(left)) : matmul(conjugated(left).T(), g);
  if (transposed && b.ndim() > 1) gradients[1] = gradients[1].T();
  return gradients;
}

bool are_matrices_that_fit(const array::View& a, const array::View& b) {
  return a.layout.rank() >= 1 && b.layout.rank() == 2 && a.shape().back() == b.shape()[0] && a.type == b.type &&
         &a.device() == &b.device();
}

void compute_product(array::Storage& storage) {
  const array::Pause pause;
  const std::span<const array::Operand> operands = storage.pending->operands();
  // New nodes may have a watched result computed, and one that reads this product would wait for it for ever.
  const array::ShrinkingPause unwatched;
  const Array product = array::owned(matmul(operands[0].array, operands[1].array)).eval();
  storage.buffer = std::move(view_of(product).storage->buffer);
}

/// A product that is computed only if its elements are needed.
Array deferred_product(const Array& a, const Array& b) {
  auto node = std::make_unique<array::Node>();
  node->name = "matmul";
  node->compute = compute_product;
  node->shape = view_of(a).shape();
  node->shape.back() = view_of(b).shape().back();
  node->type = view_of(a).type;
  node->formula.cost = array::Formula::Cost::large;
  node->fused = true;  // so no kernel takes it in
  const std::array inputs{array::Input::of(a), array::Input::of(b)};
  return array::defer(view_of(a).device(), std::move(node), inputs);
}

// Each element's gradient is the product of those before it, times r[i] = g[i] + x[i + 1] r[i + 1]. That recurrence is
// solved by doubling (Kogge and Stone, 1973), which needs no division by elements that may be 0.
Array pull_cumulative_prod(const Array& x, const Array& y, Array g, std::size_t axis) {
  const std::int64_t n = x.shape()[axis];
  if (n == 0) return g;
  const int along = static_cast<int>(axis);
  Array factors = conjugated(part(x, axis, 1, n));
  for (std::int64_t reach = 1; reach < n; reach *= 2) {
    g = concat({part(g, axis, 0, n - reach) + factors * part(g, axis, reach, n), part(g, axis, n - reach, n)}, along);
    if (2 * reach < n) factors = part(factors, axis, 0, n - 2 * reach) * part(factors, axis, reach, n - reach);
  }
  return g * concat({ones_like(part(y, axis, 0, 1)), conjugated(part(y, axis, 0, n - 1))}, along);
}

}  // namespace

Array recorded_matmul(const Array& a, const Array& b) {
  const bool waits =
      array::listener()->defers_products() && are_matrices_that_fit(view_of(a, "matmul"), view_of(b, "matmul"));
  return array::record({"matmul", {a, b}, pull_matmul, Keep::inputs},
                       [&] { return waits ? deferred_product(a, b) : matmul(a, b); });
}

Array recorded_join(const Arrays& arrays, std::size_t axis, FunctionRef<Array()> compute) {
  std::vector<std::int64_t> ends{0};
  for (const Array& each : arrays) ends.push_back(ends.back() + view_of(each).shape()[axis]);
  const auto pull = [axis, ends = std::move(ends)](const Backward& back) {
    Arrays gradients;
    for (std::size_t i = 1; i < ends.size(); ++i)
      gradients.push_back(part(back.cotangents[0], axis, ends[i - 1], ends[i]));
    return gradients;
  };
  return array::record({"concat", arrays, pull, Keep::nothing}, compute);
}

Array recorded_take(const Array& x, const Array& indices, int axis) {
  const std::size_t along = check_axis("take", axis, view_of(x, "take").layout.rank());
  view_of(indices, "take");
  const auto pull = [along, kept = snapshot(indices)](const Backward& back) {
    back.scatter({kept, back.cotangents[0], along});
    return Arrays(2);
  };
  return array::record({"take", {x, indices}, pull, Keep::nothing}, [&] { return take(x, indices, axis); });
}

Array recorded_scatter_add(const Array& x, const Array& indices, const Array& updates, int axis) {
  const auto pull = [axis](const Backward& back) {
    const Array& g = back.cotangents[0];
    return Arrays{g, Array(), back.wanted[2] ? take(g, back.inputs[1], axis) : Array()};
  };
  return array::record({"scatter_add", {x, indices, updates}, pull, Keep::inputs},
                       [&] { return scatter_add(x, indices, updates, axis); });
}

Array recorded_sort(const Array& x, int axis) {
  const auto pull = [axis](const Backward& back) {
    const Array& g = back.cotangents[0];
    const Shape shape = g.shape();
    const std::size_t along = check_axis("sort", axis, shape.size());
    const DType index = array::index_type(g.size());
    // Each element's rank is where it went, and so where its gradient is.
    const Array ranks = argsort(argsort(back.inputs[0], axis, index), axis, index);
    const Array places = arange(g.size(), index, g.device()).reshape(shape);
    const Array starts = part(places, along, 0, std::min<std::int64_t>(shape[along], 1));
    return Arrays{take(g.reshape({g.size()}), starts + ranks * places.strides()[along], 0)};
  };
  return array::record({"sort", {x}, pull, Keep::inputs}, [&] { return sort(x, axis); });
}

Array recorded_cumulative_sum(const Array& x, int axis, std::optional<DType> type) {
  const auto pull = [axis](const Backward& back) {
    return Arrays{flip(cumulative_sum(flip(back.cotangents[0], axis), axis), axis)};
  };
  return array::record({"cumulative_sum", {x}, pull, Keep::nothing}, [&] { return cumulative_sum(x, axis, type); });
}

Array recorded_cumulative_prod(const Array& x, int axis, std::optional<DType> type) {
  const auto pull = [axis](const Backward& back) {
    const Array& y = back.outputs[0];
    const std::size_t along = check_axis("cumulative_prod", axis, view_of(y).layout.rank());
    return Arrays{pull_cumulative_prod(back.inputs[0].astype(y.dtype()), y, back.cotangents[0], along)};
  };
  return array::record({"cumulative_prod", {x}, pull}, [&] { return cumulative_prod(x, axis, type); });
}

}  // namespace weft::ops
