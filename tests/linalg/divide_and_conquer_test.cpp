// Spectra of large matrices on the CPU. Orthonormal vectors that give the matrix back prove the values right.
#include "ops/linalg/divide_and_conquer.hpp"

#include <numbers>
#include <random>

#include "base/text.hpp"
#include "linalg/on_host.hpp"

namespace weft::test {
namespace {

class DivideAndConquer : public OnEveryDevice {
 protected:
  void SetUp() override {
    OnEveryDevice::SetUp();
    if (GetParam() != "cpu") GTEST_SKIP() << "only cpu divides its matrices";
  }
};
INSTANTIATE_TEST_SUITE_P(On, DivideAndConquer, testing::ValuesIn(device_specs()), name_of_spec);

Array wide(const Array& x) { return x.astype(is_complex(x.dtype()) ? c128 : f64); }
Array adjoint(const Array& x) { return conj(x.T()); }
double largest(const Array& x) { return max(abs(x)).item<double>(); }

void expect_decomposed(const Array& a, const Array& u, const Array& values, const Array& vh, double direction) {
  const std::int64_t k = values.shape().back();
  const double allowed = epsilon_of(u.dtype()) * static_cast<double>(k) / 2;
  const Array scaled = wide(u)(ellipsis, slice(0, k)) * expand_dims(wide(values), -2);
  EXPECT_LE(largest(matmul(scaled, wide(vh)(ellipsis, slice(0, k), all())) - a), allowed * largest(values));
  for (const Array& each : {wide(u), adjoint(wide(vh))})
    EXPECT_LE(largest(matmul(adjoint(each), each) - eye(each.shape().back(), f64)), allowed);
  EXPECT_GE(min(direction * diff(values)).item<double>(), 0);
}

/// Diagonals that deflate in every way, that crowd the roots against their poles, and that do neither.
std::vector<std::pair<std::vector<double>, std::vector<double>>> hard_bands(int order, std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto noise = [&](int /*i*/) { return std::uniform_real_distribution(-1.0, 1.0)(random); };
  const auto constant = [](double x) { return [x](int /*i*/) { return x; }; };
  const auto graded = [&](int i) { return std::pow(1e-30, 1.0 * i / order); };
  const auto any_size = [&](int i) { return noise(i) * std::pow(1e-9, noise(i) + 1); };
  const auto sparse = [&](int i) { return std::trunc(1.5 * noise(i)); };
  const auto wilkinson = [](int i) { return std::abs(i % 21 - 10.0); };
  const auto glue = [](double x) { return [x](int i) { return i % 21 == 20 ? x : 1; }; };
  using Elements = std::function<double(int)>;
  const std::vector<std::pair<Elements, Elements>> rules{{noise, noise},
                                                         {constant(0), constant(0)},
                                                         {constant(1), constant(0)},
                                                         {constant(0), constant(1)},
                                                         {constant(2), constant(-1)},
                                                         {constant(1), constant(1e-6)},
                                                         {constant(1), constant(1e-14)},
                                                         {graded, graded},
                                                         {any_size, any_size},
                                                         {sparse, sparse},
                                                         {wilkinson, glue(1e-5)},
                                                         {wilkinson, glue(1e-13)}};
  std::vector<std::pair<std::vector<double>, std::vector<double>>> bands(rules.size());
  for (std::size_t k = 0; k < rules.size(); ++k) {
    for (int i = 0; i < order; ++i) {
      bands[k].first.push_back(rules[k].first(i));
      if (i + 1 < order) bands[k].second.push_back(rules[k].second(i));
    }
  }
  return bands;
}

TEST_P(DivideAndConquer, SolvesHardBands) {
  for (int round = 0; round < 2 * effort(); ++round) {
    const DType type = round % 2 == 0 ? f64 : f32;
    const int order = 133 + round % 64;
    int number = 0;
    for (const auto& [diagonal, beside] : hard_bands(order, static_cast<std::uint32_t>(round))) {
      SCOPED_TRACE(cat("band ", number++, " of round ", round));
      const ops::Band band{diagonal, beside, type, default_device()};
      const Array above = diag(asarray(beside, {order - 1}), 1), upper = diag(asarray(diagonal, {order})) + above;
      const auto [values, vectors] = ops::tridiagonal_eigh(band, [](const Array& leaf) { return eigh(leaf); });
      expect_decomposed(upper + above.T(), vectors, values, vectors.T(), 1);
      const auto [u, s, vh] = ops::bidiagonal_svd(band, [](const Array& leaf) { return svd(leaf); });
      expect_decomposed(upper, u, s, vh, -1);
      EXPECT_GE(s(-1).item<double>(), 0);
    }
  }
}

TEST_P(DivideAndConquer, FindsTheKnownValuesOfTheSecondDifference) {
  constexpr std::int64_t order = 321;
  const Array a = 2 * eye(order, f64) - eye(order, order, 1, f64) - eye(order, order, -1, f64);
  const Array known = 2 - 2 * cos((arange(order, f64) + 1) * (std::numbers::pi / (order + 1)));
  EXPECT_LE(largest(eigh(a).eigenvalues - known), 1e-14);
  EXPECT_LE(largest(svd(a).s - flip(known, 0)), 1e-14);
}

TEST_P(DivideAndConquer, GivesADiagonalAsItsOwnEigenvalues) {
  const Array known = (arange(333, f64) - 100) / 7;
  EXPECT_EQ(largest(eigh(diag(flip(known, 0))).eigenvalues - known), 0);
}

TEST_P(DivideAndConquer, ServesBatchesComplexNumbersAndOblongMatrices) {
  const Array tall = HostMatrices::random(2, 330, 301, c64).array(c64), square = tall(all(), slice(0, 301));
  const Array hermitian = square + adjoint(square);
  const auto [values, vectors] = eigh(hermitian);
  expect_decomposed(hermitian, vectors, values, adjoint(vectors), 1);
  for (const bool is_full : {true, false}) {
    const Array a = is_full ? tall : tall(0).T();
    const auto [u, s, vh] = svd(a, is_full);
    EXPECT_EQ(u.shape().back(), is_full ? 330 : 301);
    expect_decomposed(a, u, s, vh, -1);
  }
}

TEST_P(DivideAndConquer, GivesExactZerosAndNamesWhatIsNotFinite) {
  const Array a = zeros({2, 300, 300}, f64);
  EXPECT_EQ(largest(svd(a).s) + largest(eigh(a).eigenvalues), 0);
  a(1, 7, 2) = NAN;
  EXPECT_THAT([&] { svd(a).s.eval(); }, ThrowsWith<LinAlgError>("svd", "infinity", "matrix 1"));
  EXPECT_THAT([&] { eigh(a).eigenvalues.eval(); }, ThrowsWith<LinAlgError>("eigh", "infinity", "matrix 1"));
}

}  // namespace
}  // namespace weft::test
