// Products, factorisations, solves and spectra.
#include <weft/weft.hpp>

#include "base/text.hpp"
#include "cases.hpp"

namespace weft::cli {
namespace {

/// No vendor's library takes the layout of this result.
Array own_product(const Array& a, const Array& b) {
  const Array c = empty({a.shape()[0], 2 * b.shape()[1]}, a.dtype() == f64 ? f64 : f32)(all(), slice(none, none, 2));
  matmul_into(c, a, b);
  return c;
}

void add_products(Cases& cases) {
  for (const DType type : {f32, f64, f16, c64, i32}) {
    cases.push_back({cat("matmul, ", type), tolerance_of(type),
                     [type] { return matmul(sample({2, 37, 21}, type), sample({2, 45, 21}, type, 2).T()); }});
  }
  cases.push_back(
      {"matmul, stepped f64", 1e-13, [] { return own_product(sample({70, 75}, f64, 2), sample({75, 65}, f64)); }});
  cases.push_back(
      {"matmul, stepped and large", 2e-5, [] { return own_product(sample({1030, 5}, f32, 2), sample({5, 1025})); }});
  cases.push_back({"matmul, tiles of f16", 2e-5,
                   [] { return own_product(sample({75, 70}, f16).T(), sample({65, 75}, f16, 2).T()); }});
  cases.push_back({"matmul, large tiles of bf16", 2e-5,
                   [] { return own_product(sample({1030, 16}, bf16), sample({16, 1025}, bf16, 2)); }});
  cases.push_back({"matmul, halves of attention's layout", tolerance_of(bf16), [] {
                     const Array heads = sample({2, 33, 3, 16}, bf16).permute({0, 2, 1, 3});
                     return matmul(heads, heads.T());
                   }});
  cases.push_back({"matmul, by a vector", 2e-5, [] { return matmul(sample({70, 300}), sample({300})); }});
  cases.push_back({"matmul, in place", 2e-5, [] {
                     const Array c = sample({50, 40}, f32, 3);
                     matmul_into(c(slice(3, -2)).T(), sample({40, 21}), sample({21, 45}, f32, 2), -0.5, 2);
                     return c;
                   }});
}

/// Far from singular, and positive definite by either triangle.
Array dominant(const Shape& shape, DType type = f32) {
  return sample(shape, type) + eye(shape.back(), type) * (2 * shape.back());
}

// One matrix takes a group, and each of many small ones a work item.
void add_factorisations(Cases& cases) {
  cases.push_back({"cholesky", 2e-5, [] { return cholesky(dominant({40, 40})); }});
  cases.push_back({"cholesky, many small", 1e-13, [] { return cholesky(dominant({70, 5, 5}, f64)); }});
  cases.push_back({"solve", 2e-5, [] { return solve(flip(dominant({20, 20}), 0), sample({20, 5}, f32, 2)); }});
  cases.push_back({"inv, many small", 2e-5, [] { return inv(flip(dominant({70, 3, 3}, c64), 1)); }});
  cases.push_back({"qr", 1e-4, [] { return qr(sample({100, 20})).q; }});
}

// Phases are any, and so is the order of eig, so the results are such as do not show them.
void add_spectra(Cases& cases) {
  cases.push_back({"svdvals", 2e-5, [] { return svdvals(sample({17, 17})); }});
  cases.push_back({"eigvalsh", 1e-13, [] { return eigvalsh(sample({2, 6, 6}, c128)); }});
  cases.push_back({"eigvalsh, many small", 2e-5, [] { return eigvalsh(sample({70, 3, 3})); }});
  cases.push_back({"eig", 1e-4, [] { return sum(abs(eig(sample({4, 4})).eigenvectors), 1); }});
}

void add_solvers(Cases& cases) {
  cases.push_back({"lstsq", 1e-4, [] { return lstsq(sample({2100, 5}) + 9 * eye(2100, 5), sample({2100}, f32, 2)); }});
  cases.push_back({"expm", 1e-4, [] { return expm(sample({4, 4})); }});
  cases.push_back({"cg", 1e-4, [] {
                     const Array weights = 3 + sample({20});
                     return cg([&](const Array& x) { return weights * x; }, sample({20}, f32, 2));
                   }});
  cases.push_back({"special functions", 2e-5, [] {
                     const Array x = sample({70});
                     return erfinv(x / 2) + lgamma(5 + 2 * x) + digamma(3 + x);
                   }});
  cases.push_back({"gamma draws", 1e-4, [] { return Rng(1).gamma(2 + sample({70})); }});
  cases.push_back({"histogram", 0, [] { return histogram(sample({70}), 4, {{-2, 2}}).counts; }});
}

const Topics topics{add_products, add_factorisations, add_spectra, add_solvers};

}  // namespace
}  // namespace weft::cli
