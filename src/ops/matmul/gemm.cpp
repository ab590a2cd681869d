// Chooses how to compute a product.
#include "ops/matmul/gemm_code.hpp"
#include "ops/matmul/pairs.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

using array::Layout;

/// Makes a batch that shares its b one taller product, if the strides allow.
bool stack_rows(Product& product) {
  if (product.c.batch_axes() == 0 || product.lower) return false;
  const std::size_t axis = product.c.batch_axes() - 1;
  const auto stacks = [&](const Matrices& x) {
    return x.rows() == 1 || x.view.layout.strides[axis] == x.rows() * x.row_stride();
  };
  if (product.b.view.layout.strides[axis] != 0 || !stacks(product.a) || !stacks(product.c)) return false;
  for (Matrices* x : {&product.a, &product.b, &product.c}) {
    Layout& layout = x->view.layout;
    if (x != &product.b) {
      if (x->rows() == 1) layout.strides[axis + 1] = layout.strides[axis];
      layout.shape[axis + 1] *= layout.shape[axis];
    }
    layout.shape.erase(layout.shape.begin() + axis);
    layout.strides.erase(layout.strides.begin() + axis);
  }
  return true;
}

/// A shorter dot product does not repay the folding of its lanes.
constexpr std::int64_t least_dot = 9;

bool is_dense_along_k(const Product& product) { return product.a.has_dense_rows() && product.b.has_dense_columns(); }

/// The results of a batch of dot products are interleaved too, but a CPU reads their operands faster one by one.
Candidate interleaving(const Product& product) {
  const bool are_dots = product.m() == 1 && product.n() == 1 && product.k() >= least_dot && is_dense_along_k(product) &&
                        product.c.device().target.is_cpu;
  return {Schedule::product_interleaved, product.c.is_interleaved(), product.c.count() >= product.k() && !are_dots};
}

/// A dot product pays for folding its lanes, which takes a longer k the more columns tiles would have to fill theirs.
Candidate by_dots(const Product& product, std::int64_t lanes) {
  constexpr std::int64_t k_for_each_column = 16;
  const std::int64_t shorter = std::min(product.m(), product.n()),
                     most_columns = std::max<std::int64_t>(lanes * 3 / 4, 4);
  return {
      Schedule::product_by_dots, is_dense_along_k(product),
      shorter == 1 ? product.k() >= least_dot : shorter <= most_columns && product.k() >= k_for_each_column * shorter};
}

/// Lanes run along c's dense axis, unless that is too short to fill them and a's columns can.
bool is_better_transposed(const Product& product, std::int64_t lanes) {
  constexpr std::int64_t least_k = 64;
  const bool narrow = product.n() <= lanes / 4 && product.m() >= lanes && product.a.has_dense_columns() &&
                      (product.n() == 1 || product.k() >= least_k);
  return narrow || (!product.c.has_dense_rows() && product.c.has_dense_columns());
}

/// All of b stays in half of the registers. The kernel is compiled anew for each k, but is a short one.
Candidate by_rows(const Product& product, std::int64_t lanes, bool transposes) {
  constexpr std::int64_t least_rows = 32, most_vectors = 4;
  const std::int64_t m = transposes ? product.n() : product.m(), n = transposes ? product.m() : product.n();
  const std::int64_t vectors = ceil_div(n, lanes), registers = product.c.device().target.vector_registers;
  return {Schedule::product_by_rows,
          vectors <= most_vectors && vectors * product.k() <= registers / 2 && product.whole_k == 0,
          product.c.count() * m >= least_rows};
}

/// Packing both factors must be a small part of the work.
bool gains_from_pairs(const Product& product) {
  constexpr std::int64_t least_extent = 32;
  return product.c.device().target.bf16_dots && product.a.view.type == bf16 && product.b.view.type == bf16 &&
         product.c.view.type == f32 && product.whole_k == 0 &&
         std::min({product.m(), product.n(), product.k()}) >= least_extent;
}

void gemm_on_cpu(Product& product) {
  const std::int64_t lanes = register_lanes(product.c.device().target, product.c.view.type);
  const bool transposes = is_better_transposed(product, lanes);
  const Schedule chosen =
      choose({by_dots(product, lanes), by_rows(product, lanes, transposes), {Schedule::product_in_tiles, true, true}});
  if (chosen == Schedule::product_by_dots ? product.n() > product.m() : transposes) product.transpose();
  if (chosen == Schedule::product_by_dots) return gemm_by_dots(product);
  if (chosen == Schedule::product_by_rows) return gemm_by_rows(product);
  if (gains_from_pairs(product)) {
    product.a.view = in_pairs(product.a.view, product.a.batch_axes() + 1);
    product.b.view = in_pairs(product.b.view, product.b.batch_axes());
    product.meeting = u32;
  }
  gemm_in_tiles(product);
}

void generate(Product& product) {
  if (!product.c.device().target.is_cpu) {
    gemm_on_gpu(product);
  } else if (product.open != Product::Open::none) {
    gemm_in_tiles(product);
  } else {
    gemm_on_cpu(product);
  }
}

/// One long inner axis under a small result is cut into parts, so that all threads have one to sum. Their number does
/// not depend on the device, and so neither do the roundings.
std::int64_t inner_parts(const Product& product) {
  constexpr std::int64_t least_part = 2048, least_loads = 1 << 15, most_elements = 1 << 20, most_parts = 256;
  constexpr std::int64_t largest_result = 1 << 16;
  const std::int64_t size = product.c.view.layout.size();
  const std::int64_t part = std::max(least_part, least_loads / (product.m() + product.n()));
  const std::int64_t parts =
      floor_power_of_two(std::max<std::int64_t>(std::min({product.k() / part, most_elements / size, most_parts}), 1));
  const bool pays = product.planned_k() >= 4 * least_part && size <= largest_result &&
                    (parts > 1 || product.open == Product::Open::k);
  const bool is_legal = product.c.view.layout.rank() < max_rank && product.k() > 0;
  return is_chosen({Schedule::product_in_parts, is_legal, pays}) ? std::max<std::int64_t>(parts, 2) : 1;
}

void multiply_in_parts(const Product& product, std::int64_t wanted) {
  const std::int64_t k = product.k(), part = round_up(ceil_div(k, wanted), k > 64 ? 64 : 1), parts = ceil_div(k, part);
  const auto layered = [&](Matrices x, std::int64_t stride) {
    Layout& layout = x.view.layout;
    layout.shape.insert(layout.shape.begin(), parts);
    layout.strides.insert(layout.strides.begin(), part * stride);
    return x;
  };
  const Matrices sums = Matrices::of(
      array::allocate("matmul", layered(product.c, 0).view.shape(), product.sum_type(), product.c.device()));
  Product each{.c = sums,
               .a = layered(product.a.columns(0, part), product.a.column_stride()),
               .b = layered(product.b.rows(0, part), product.b.row_stride()),
               .meeting = product.meeting,
               .whole_k = k,
               .open = product.open};
  generate(each);
  add_parts(product, sums);
}

}  // namespace

void Product::transpose() {
  std::swap(a, b);
  for (Matrices* x : {&c, &a, &b}) x->transpose();
  lower = false;
}

void multiply(Product product) {
  if (product.c.view.layout.size() == 0) return;
  if (product.c.batch_axes() > 0) merge_batches({&product.c, &product.a, &product.b});
  if (is_chosen(interleaving(product))) {
    gemm_interleaved(product);
    return;
  }
  if (!stack_rows(product) && product.c.batch_axes() > 0 && product.n() == 1) {
    Product turned = product;
    turned.transpose();
    if (stack_rows(turned)) product = std::move(turned);
  }
  if (!multiply_by_vendor(product)) multiply_by_kernels(std::move(product));
}

void multiply_by_kernels(Product product) {
  if (const std::int64_t parts = inner_parts(product); parts > 1) {
    multiply_in_parts(product, parts);
  } else {
    generate(product);
  }
}

}  // namespace weft::ops
