// Singular values and Hermitian eigenvalues against closed forms, and their vectors multiplied out on the host.
#include <numbers>

#include "base/text.hpp"
#include "linalg/on_host.hpp"

namespace weft::test {
namespace {

using Host = HostMatrices;
using testing::DoubleNear;
using testing::Pointwise;

WEFT_SUITE(Spectra);

double tolerance(const Host& a, DType type) {
  return 2 * epsilon_of(type) * static_cast<double>(std::max(a.rows, a.columns) + 4);
}

void expect_sorted(const Host& diagonal, double sign) {
  for (std::int64_t which = 0; which < diagonal.count; ++which) {
    for (std::int64_t i = 1; i < std::min(diagonal.rows, diagonal.columns); ++i)
      EXPECT_LE(sign * diagonal(which, i - 1, i - 1).real(), sign * diagonal(which, i, i).real());
  }
}

/// Weft's own kernels give the same bits with vectors and without. LAPACK has a faster method for the values alone.
void expect_same_values(const Array& alone, const Array& with_vectors, double allowed) {
  if (alone.shape().back() <= 32 || !alone.device().spec().starts_with("cpu")) {
    EXPECT_EQ(alone.to_vector<double>(), with_vectors.to_vector<double>());
  } else {
    EXPECT_LE(distance(Host::of(expand_dims(alone, -2)), Host::of(expand_dims(with_vectors, -2))), allowed);
  }
}

void check_svd(const Host& a, DType type, Lay lay = Lay::rows, bool full = true) {
  const Array x = laid(a, type, lay);
  const SVDResult found = svd(x, full);
  const std::int64_t k = std::min(a.rows, a.columns), left = full ? a.rows : k, right = full ? a.columns : k;
  const Host u = Host::of(found.u), s = Host::on_diagonal(found.s, left, right), vh = Host::of(found.vh);
  EXPECT_EQ(found.s.dtype(), real_type(type));
  EXPECT_LE(distance(u * s * vh, a), tolerance(a, type) * largest(s));
  EXPECT_LE(distance(u.H() * u, Host::identity(left)), tolerance(a, type));
  EXPECT_LE(distance(vh * vh.H(), Host::identity(right)), tolerance(a, type));
  expect_sorted(s, -1);
  EXPECT_GE(s(0, k - 1, k - 1).real(), 0);
  expect_same_values(svdvals(x), found.s, tolerance(a, type) * largest(s));
}

/// What is not to be read is NaN.
void check_eigh(const Host& a, DType type, Lay lay = Lay::rows) {
  Host given = a.lower(NAN);
  if (is_complex(type)) given.elements[0].imag(NAN);
  const Array x = laid(given, type, lay);
  const EighResult found = eigh(x);
  const Host v = Host::of(found.eigenvectors), values = Host::on_diagonal(found.eigenvalues, a.rows, a.rows);
  EXPECT_EQ(found.eigenvalues.dtype(), real_type(type));
  EXPECT_LE(distance(a * v, v * values), tolerance(a, type) * largest(values));
  EXPECT_LE(distance(v.H() * v, Host::identity(a.rows)), tolerance(a, type));
  expect_sorted(values, 1);
  expect_same_values(eigvalsh(x), found.eigenvalues, tolerance(a, type) * largest(values));
}

struct Case {
  std::int64_t count, m, n;
  DType type;
  Lay lay;
};

/// Cut into blocks, whole for one team, and interleaved.
std::vector<Case> cases(const std::string& spec) {
  std::vector<Case> all{{1, 20, 17, f32, Lay::columns},
                        {17, 3, 4, f32, Lay::rows},
                        {2, 5, 7, c128, Lay::stepped},
                        {1, 1, 1, f32, Lay::rows},
                        {1, 2, 1, f32, Lay::rows}};
  if (!spec.starts_with("reference"))
    all.insert(all.end(), {{1, 101, 103, f64, Lay::reversed}, {19, 14, 9, c64, Lay::rows}});
  return all;
}

/// The reflection in a plane that no axis lies in, on both sides of a diagonal.
template <class Element>
Host with_eigenvalues(std::int64_t n, Element value) {
  const Host v = Host::random(1, n, 1, f64), q = Host::identity(n) + -2.0 / (v.H() * v)(0, 0, 0) * (v * v.H());
  return q * Host::generate(1, n, n, [&](auto, auto i, auto j) { return i == j ? value(i) : 0; }) * q;
}

constexpr std::int64_t order = 17;  // a GPU cuts it into blocks, of which the last is short

Host second_difference() {
  return Host::generate(1, order, order, [](auto, auto i, auto j) {
    return i == j ? 2 : std::abs(i - j) == 1 ? -1 : 0;
  });
}

/// Its eigenvalues, from the least up.
std::vector<double> second_difference_values() {
  std::vector<double> known;
  for (int k = 1; k <= order; ++k) known.push_back(2 - 2 * std::cos(k * std::numbers::pi / (order + 1)));
  return known;
}

// The one test of the kernels that every driver gets, and so the detector of races.
TEST_P(Spectra, OfTheSecondDifferenceAreKnown) {
  std::vector<double> known = second_difference_values();
  const Array x = second_difference().array(f32);
  reset_stats();
  const Array values = eigvalsh(x).eval(), singular = svdvals(x).eval();
  EXPECT_EQ(stats().bytes_to_host, 0);
  EXPECT_THAT(values.to_vector<double>(), Pointwise(DoubleNear(2e-6), known));
  std::ranges::reverse(known);
  EXPECT_THAT(singular.to_vector<double>(), Pointwise(DoubleNear(2e-6), known));
}

TEST_P(Spectra, TakeHigherBlocksInABatchThatFillsAGpu) {
  if (!compiles_slowly() || gets_a_sample(GetParam())) GTEST_SKIP() << "it is for a GPU";
  for (const std::int64_t count : {1500, 4500}) {
    const Array values = eigvalsh(broadcast_to(second_difference().array(f32), {count, order, order}));
    EXPECT_LE(max(abs(values - array_of(second_difference_values()))).item<double>(), 2e-6) << count;
  }
}

TEST_P(Spectra, SvdGivesOrthonormalVectorsAndFallingValues) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  bool full = false;
  for (const auto& [count, m, n, type, lay] : cases(GetParam())) {
    SCOPED_TRACE(cat(count, " x ", m, " x ", n, " of ", type));
    check_svd(Host::random(count, m, n, type), type, lay, full = !full);
  }
}

// One block, several with a short last one, enough for a second level, a batch that is interleaved, and a wide one.
TEST_P(Spectra, SvdOfALongMatrixIsThatOfItsTriangle) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  std::vector<Case> all{{1, 1400, 3, f64, Lay::rows}, {1, 2101, 2, f32, Lay::columns}};
  if (!GetParam().starts_with("reference")) {
    all.insert(all.end(), {{2, 3100, 7, c128, Lay::stepped},
                           {17, 2050, 2, f64, Lay::rows},
                           {1, 5, 4200, c64, Lay::reversed},
                           {1, 260, 131, f64, Lay::rows}});
  }
  for (const auto& [count, m, n, type, lay] : all) {
    SCOPED_TRACE(cat(count, " x ", m, " x ", n, " of ", type));
    check_svd(Host::random(count, m, n, type), type, lay, false);
  }
  check_svd(Host::generate(1, 2101, 2, [](auto...) { return 1; }), f64, Lay::rows, false);
}

TEST_P(Spectra, TrianglesOfManyBlocksAreThemselvesCutIntoBlocks) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "it is too large for the other devices";
  // The columns are cosines, and so orthogonal, with squared lengths of m / 2 times 1, 4, 9 and so on.
  constexpr std::int64_t m = 140001, n = 16;
  const Array k = arange(n, f64) + 1, x = k * cos(outer(arange(m, f64) + 0.5, k) * (std::numbers::pi / m));
  const auto [u, s, vh] = svd(x, false);
  EXPECT_LE(max(abs(s / std::sqrt(m / 2.0) - flip(k))).item<double>(), 1e-12);
  EXPECT_LE(max(abs(matmul(u * s, vh) - x)).item<double>(), 1e-10);
  EXPECT_LE(max(abs(lstsq(x, 7 + matmul(x, k)) - k)).item<double>(), 1e-11);
}

TEST_P(Spectra, EighReadsOneTriangleAndGivesRisingValues) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (const auto& [count, m, n, type, lay] : cases(GetParam())) {
    SCOPED_TRACE(cat(count, " x ", n, " x ", n, " of ", type));
    const Host a = Host::random(count, n, n, type);
    check_eigh(a + a.H(), type, lay);
  }
}

TEST_P(Spectra, KeepTheAxesOfABatch) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Array sizes = counting({6, 3, 1, 1}).permute({1, 0, 2, 3}), x = sizes * array_of({0, 0, -1, 0}, {2, 2});
  const Array expected = sizes(ellipsis, 0) * array_of({1, 0});
  EXPECT_THAT(svd(x).s, IsIdenticalTo(expected));
  EXPECT_LE(max(abs(eigvalsh(x) - sizes(ellipsis, 0) * array_of({-1, 1}))).item<double>(), 1e-5);
  EXPECT_LE(max(abs(eigvals(x + sizes * eye(2)) - sizes(ellipsis, 0))).item<double>(), 0.02);  // a defective pair
}

TEST_P(Spectra, MayRepeatVanishOrSpreadOverEveryMagnitude) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const std::int64_t n = GetParam().starts_with("reference") ? 6 : 40;
  const auto spread = [&](std::int64_t i) { return std::pow(1e-20, static_cast<double>(i) / static_cast<double>(n)); };
  int number = 0;
  for (const Host& a :
       {Host{1, n, n}, Host::identity(n), Host::generate(1, n, n, [](auto...) { return 1; }),
        with_eigenvalues(n, [](auto i) { return i % 3 - 1; }),
        with_eigenvalues(n, [&](auto i) { return i % 2 == 0 ? spread(i) : -spread(i); }),
        Host::generate(1, n, n, [&](auto, auto i, auto j) { return std::cos(i * j) * spread(2 * n - 2 - i - j); })}) {
    SCOPED_TRACE(number++);
    check_svd(a, f32);
    check_eigh(a, f32);
  }
}

TEST_P(Spectra, ReachTheEndsOfTheRange) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Host a = Host::random(1, 6, 6, f32);
  for (const double scale : {0x1p-120, 0x1p124}) {
    check_svd(scale * a, f32);
    check_eigh(scale * (a + a.H()), f32);
  }
  EXPECT_THAT(svdvals(array_of({0x3p-149, 0, 0x4p-149, 0}, {2, 2})), HasElements(0x5p-149, 0));
  EXPECT_THAT(svdvals(array_of({0, 0x1p-100, -1, 0}, {2, 2})), HasElements(1, 0x1p-100));
  // Its singular value is past the largest number.
  EXPECT_THAT(matrix_rank(array_of({3e38, 3e38, 3e38, 3e38}, {2, 2})), HasElements(1));
  // Small values are not lost beside a large one that has little to do with them.
  const std::vector<double> values = eigvalsh(array_of({1e8, 0, 0, 1, 2, 0, 1, 1, 2}, {3, 3})).to_vector<double>();
  EXPECT_THAT(values, Pointwise(DoubleNear(1e-6), {1.0, 3.0, 1e8}));
}

TEST_P(Spectra, PinvMeetsPenrosesConditionsAtAnyRank) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (const std::int64_t rank : {0, 2, 5}) {
    const Host a = Host::random(2, 5, rank, c128) * Host::random(2, rank, 7, c128, 2);
    const Host y = Host::of(pinv(a.array(c128)));
    EXPECT_LE(distance(a * y * a, a) + distance(y * a * y, y), 1e-12) << rank;
    EXPECT_LE(distance(a * y, (a * y).H()) + distance(y * a, (y * a).H()), 1e-12) << rank;
    EXPECT_THAT(matrix_rank(a.array(c128)), HasElements(rank, rank));
  }
}

TEST_P(Spectra, AToleranceIsANumberOrOneForEachMatrix) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Array x = array_of({0, 4, 1, 0, 0, 0}, {3, 2}), both = broadcast_to(x, {2, 3, 2}), each = array_of({0.2, 0.25});
  EXPECT_THAT(pinv(x, 0.5).to_vector<double>(), Pointwise(DoubleNear(1e-7), {0.0, 0.0, 0.0, 0.25, 0.0, 0.0}));
  EXPECT_THAT(matrix_rank(both, each, i32), IsIdenticalTo(array_of({2, 1}, i32)));
  EXPECT_THAT(pinv(both, each)(all(), 0, 1).to_vector<double>(), Pointwise(DoubleNear(1e-7), {1.0, 0.0}));
  EXPECT_THAT([&] { pinv(x, -1); }, ThrowsWith<ValueError>("pinv", "rtol", "-1"));
  EXPECT_THAT([&] { matrix_rank(x, NAN); }, ThrowsWith<ValueError>("matrix_rank", "rtol"));
  EXPECT_THAT([&] { pinv(x, each); }, ThrowsWith<ShapeError>("pinv", "rtol", "[2]"));
  EXPECT_THAT([&] { pinv(x, zeros({}, c64)); }, ThrowsWith<TypeError>("pinv", "c64"));
}

TEST_P(Spectra, GiveThreeNormsAndTakeIntegersAndHalves) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const std::vector<double> elements{3, 2, 2, 2, 3, -2};  // its singular values are 5 and 3
  const Array whole = array_of(elements, {2, 3}, i32), half = array_of(elements, {2, 3}, f16);
  EXPECT_EQ(svdvals(whole).dtype(), f32);
  EXPECT_NEAR(matrix_norm(whole, false, 2).item<double>(), 5, 2e-6);
  EXPECT_THAT(matrix_norm(half, true, -2), IsIdenticalTo(array_of({3}, {1, 1}, f16)));
  EXPECT_THAT(matrix_norm(half, false, MatrixNorm::nuc), IsIdenticalTo(array_of({8}, {}, f16)));
  EXPECT_NEAR(matrix_norm(whole, false, MatrixNorm::fro).item<double>(), std::sqrt(34), 1e-6);
  EXPECT_THAT(eigvalsh(array_of({2, 1, 1, 2}, {2, 2}, bf16)), IsIdenticalTo(array_of({1, 3}, bf16)));
  const auto [u, s, vh] = svd(half);
  for (const Array& each : {u, s, vh, pinv(half)}) EXPECT_EQ(each.dtype(), f16);
}

TEST_P(Spectra, OfEmptyMatricesAndBatchesKeepTheirShapes) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (const Shape& shape : {Shape{0, 0}, Shape{0, 3, 3}, Shape{20, 0, 0}}) {
    const Array x = zeros(shape);
    const Shape values(shape.begin(), shape.end() - 1);
    for (const Array& each : {svd(x).u, svd(x).vh, eigh(x).eigenvectors, pinv(x)}) EXPECT_EQ(each.shape(), shape);
    for (const Array& each : {svdvals(x), eigvalsh(x)}) EXPECT_EQ(each.shape(), values);
  }
  const Array flat = zeros({0, 2});
  EXPECT_THAT(svd(flat).vh, HasElements(1, 0, 0, 1));
  EXPECT_EQ(svd(flat, false).vh.shape(), (Shape{0, 2}));
  EXPECT_EQ(pinv(flat).shape(), (Shape{2, 0}));
  for (const Array& each : {matrix_rank(flat), matrix_norm(flat, false, 2), matrix_norm(flat, false, MatrixNorm::nuc)})
    EXPECT_THAT(each, HasElements(0));
}

TEST_P(Spectra, AMatrixThatIsNotFiniteIsNamedAndTheDeviceWorksOn) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  for (const double bad : {NAN, -INFINITY}) {
    const Array x = array_of({2, 0, 0, 1, /**/ 2, 0, bad, 1}, {2, 2, 2});
    const auto names = [](const char* operation) { return ThrowsWith<LinAlgError>(operation, "infinity", "matrix 1"); };
    EXPECT_THAT([&] { svd(x).s.to_vector<float>(); }, names("svd"));
    EXPECT_THAT([&] { eigh(x).eigenvalues.to_vector<float>(); }, names("eigh"));
    EXPECT_THAT([&] { pinv(x).to_vector<float>(); }, names("pinv"));
    EXPECT_THAT([&] { matrix_rank(x).to_vector<float>(); }, names("matrix_rank"));
    EXPECT_THAT(svdvals(x(0)), HasElements(2, 1));
  }
}

TEST_P(Spectra, ShapesThatDoNotFitAreRefused) {
  EXPECT_THAT([] { eigh(zeros({2, 3})); }, ThrowsWith<ShapeError>("eigh", "[2, 3]", "square"));
  EXPECT_THAT([] { svd(zeros({3})); }, ThrowsWith<ShapeError>("svd", "[3]"));
  EXPECT_THAT([] { matrix_rank(Array()); }, ThrowsWith<ValueError>("matrix_rank"));
  EXPECT_THAT([] { svdvals(broadcast_to(zeros({}), {2, 1LL << 31})); }, ThrowsWith<ShapeError>("svdvals", "2^31"));
  // Before any time goes to reading the elements.
  const Array vast = broadcast_to(ones({}), {1 << 24, 1 << 24});
  EXPECT_THROW(svd(vast), OutOfMemory);
  EXPECT_THROW(eigh(vast), OutOfMemory);
  EXPECT_THROW(eig(vast), OutOfMemory);
}

TEST_P(Spectra, AreFoundAnewInEachStepOfAScan) {
  if (GetParam() != "reference") GTEST_SKIP() << "the choice is the same on every device";
  const ScanStep step = [](const auto& carry, const auto& x) -> ScanStep::result_type {
    return {carry, {matrix_rank(x[0]).astype(f32) + eigvalsh(x[0])}};
  };
  EXPECT_THAT(scan(step, {zeros({})}, {array_of({2, 0, 0, 0, 3, 0, 0, 5}, {2, 2, 2})}).outputs[0],
              HasElements(1, 3, 5, 7));
}

TEST_P(Spectra, NeedNo64BitTypeAndFewBuffers) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const DeviceScope scope(restricted("no-i64,no-f64,strict,max-buffers=4"));
  const Host a = Host::random(1, 5, 5, f32);
  check_svd(a, f32);
  check_eigh(a + a.H(), f32);
  EXPECT_THAT(real(eigvals(array_of({2, 1, 0, 3}, {2, 2}))), HasElements(2, 3));
  EXPECT_THAT(matrix_rank(a.array(f32), none, i32), HasElements(5));
}

}  // namespace
}  // namespace weft::test
