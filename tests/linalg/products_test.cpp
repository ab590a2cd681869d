// Products against the host's, in each of the shapes that has a kernel or a blocking of its own.
#include "base/text.hpp"
#include "linalg/on_host.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(Products);

struct Extents {
  std::int64_t count, m, n, k;
};

/// Checks `matmul`, or with a `target` layout `matmul_into`.
void check(const Extents& size, DType type, Lay left, Lay right, std::optional<Lay> target = std::nullopt) {
  const auto [count, m, n, k] = size;
  SCOPED_TRACE(cat(count, " x ", m, " x ", n, " x ", k, " of ", type, ", laid ", int(left), int(right),
                   target ? int(*target) : -1));
  const HostMatrices a = HostMatrices::random(count, m, k, type, 1), b = HostMatrices::random(count, k, n, type, 2);
  const double tolerance = 8 * epsilon_of(type) * std::sqrt(k + 4);
  if (!target) {
    EXPECT_LE(distance(HostMatrices::of(matmul(laid(a, type, left), laid(b, type, right))), a * b), tolerance);
    return;
  }
  const HostMatrices old = HostMatrices::random(count, m, n, type, 3);
  const Array c = laid(old, type, *target);
  matmul_into(c, laid(a, type, left), laid(b, type, right), -2, 3);
  EXPECT_LE(distance(HostMatrices::of(c), -2 * (a * b) + 3 * old), 2 * tolerance);
}

TEST_P(Products, MatchTheHostInEveryKindOfShape) {
  const std::vector<Extents> sizes{{1, 1, 1, 1},   {1, 1, 1, 333},  {1, 37, 1, 70},  {1, 1, 150, 131}, {1, 5, 7, 3},
                                   {1, 13, 3, 90}, {1, 6, 35, 130}, {1, 21, 67, 19}, {1, 50, 113, 9},  {1, 300, 3, 5},
                                   {90, 3, 3, 3},  {40, 7, 9, 8},   {3, 9, 17, 33},  {1, 3, 2, 9001}};
  const std::array types{f32, f64, c64, f32, i32, c128, f16, i64};
  // Each layout and type is another kernel, so only a CPU gets several for each shape.
  const std::size_t rounds = (GetParam() == "cpu" ? 2 : 1) * static_cast<std::size_t>(effort());
  std::mt19937 dice(1);
  const auto lay = [&] { return static_cast<Lay>(dice() % 6 % 4); };
  for (std::size_t i = 0; i < rounds * sizes.size(); i += gets_a_sample(GetParam()) ? 6 : 1) {
    const DType type = types[dice() % types.size()];
    const Lay left = lay(), right = lay(), target = lay();
    check(sizes[i % sizes.size()], type, left, right, dice() % 2 == 0 ? std::optional(target) : std::nullopt);
  }
}

TEST_P(Products, CrossTheEdgesOfACpusBlocks) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "the blocks are a CPU's";
  // Small caches make small blocks.
  const DeviceScope scope(altered([](Target& target) {
    target.cache_bytes[0] = 4 << 10;
    target.cache_bytes[1] = 64 << 10;
    target.cores = 5;
  }));
  check({1, 101, 203, 261}, f32, Lay::rows, Lay::columns);
  check({1, 101, 203, 261}, f32, Lay::columns, Lay::rows, Lay::rows);
  check({2, 67, 90, 150}, c64, Lay::stepped, Lay::reversed, Lay::columns);
  check({1, 3, 1100, 75}, f64, Lay::rows, Lay::rows, Lay::stepped);
  check({1, 1, 1100, 75}, f32, Lay::rows, Lay::rows);
}

TEST_P(Products, EndWithinAVectorAndWithinAStrip) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "the tiles are a CPU's";
  for (const std::int64_t m : {25, 26, 31, 32}) {
    for (const std::int64_t n : {17, 23, 31, 33, 47, 63, 65}) {
      check({1, m, n, 21}, f32, Lay::columns, Lay::rows);
      check({2, m, n, 21}, f32, Lay::columns, Lay::columns, Lay::rows);
    }
  }
  check({1, 40, 2501, 7}, f32, Lay::rows, Lay::rows);
}

TEST_P(Products, FillTheRegistersOfAnyCpu) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "the registers are a CPU's";
  for (const std::int64_t bytes : {16, 64}) {
    const DeviceScope scope(altered([bytes](Target& target) {
      target.vector_bytes = target.max_subgroup = bytes;
      target.vector_registers = 32;
      target.cache_bytes[0] = 4 << 10;
      target.cache_bytes[1] = 64 << 10;
    }));
    check({1, 43, 117, 203}, f32, Lay::rows, Lay::columns);
    check({1, 21, 3, 70}, f32, Lay::rows, Lay::columns);
  }
}

TEST_P(Products, FillAGpu) {
  if (!compiles_slowly() || gets_a_sample(GetParam())) GTEST_SKIP() << "it is for a GPU, and takes seconds";
  // A target with its rows reversed keeps vendors' libraries out. Sums of small whole numbers are exact.
  for (const DType type : {f32, f64}) {
    const Array a = Rng(1).integers(-3, 4, {1700, 75}, i32, cpu()), b = Rng(2).integers(-3, 4, {75, 1601}, i32, cpu());
    const Array c = flip(empty({1700, 1601}, type), 0);
    matmul_into(c, a.astype(type).to(c.device()), b.astype(type).to(c.device()));
    EXPECT_TRUE(all(c.to(cpu()) == matmul(a, b)).item<bool>()) << type;
  }
}

TEST_P(Products, TurnIntoDotProductsWhereThatPays) {
  if (!GetParam().starts_with("cpu")) GTEST_SKIP() << "the choice is a CPU's";
  check({1, 100, 3, 70}, f32, Lay::rows, Lay::rows);
  check({2, 3, 100, 70}, f32, Lay::columns, Lay::columns);
  check({50, 1, 1, 21}, f32, Lay::rows, Lay::rows);
}

TEST_P(Products, ShareAnOperandAcrossABatch) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const HostMatrices one = HostMatrices::random(1, 6, 6, f32), many = HostMatrices::random(20, 6, 6, f32, 2),
                     columns = HostMatrices::random(20, 6, 1, f32, 3);
  EXPECT_LE(distance(HostMatrices::of(matmul(many.array(f32), one.array(f32))), many * one), 1e-5);
  EXPECT_LE(distance(HostMatrices::of(matmul(one.array(f32), many.array(f32))), one * many), 1e-5);
  EXPECT_LE(distance(HostMatrices::of(matmul(one.array(f32), columns.array(f32))), one * columns), 1e-5);
}

TEST_P(Products, WriteIntoABatchWhoseMatricesAreInterleaved) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const HostMatrices a = HostMatrices::random(37, 3, 4, f32), b = HostMatrices::random(37, 4, 2, f32, 2);
  const Array c = empty({3, 2, 37}).permute({2, 0, 1});
  matmul_into(c, a.array(f32), b.array(f32));
  EXPECT_LE(distance(HostMatrices::of(c), a * b), 1e-5);
}

TEST_P(Products, WriteIntoAViewWithNoTemporaryAndNothingAroundIt) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Array whole = full({40, 50}, NAN).eval(), a = ones({30, 8}).eval(), b = ones({8, 20}).eval();
  const Array pending = isnan(whole);
  const Array view = whole(slice(5, 35), slice(3, 43, 2));
  matmul_into(view, a, b);
  reset_stats();
  matmul_into(view, a, b, 0.5, 1);
  EXPECT_EQ(stats().peak_bytes, stats().live_bytes);
  EXPECT_THAT(view, HasElements(std::vector<double>(600, 12)));
  EXPECT_EQ(sum(isnan(whole), i32).item<int>(), 2000 - 600);
  EXPECT_EQ(sum(pending, i32).item<int>(), 2000);
}

TEST_P(Products, ReadOverlappingOperandsBeforeWriting) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  const Array x = counting({2, 2});
  matmul_into(x, x, x.T(), 1, 1);
  EXPECT_THAT(x, HasElements(1, 4, 5, 16));
  matmul_into(x(0), x, x(1));
  EXPECT_THAT(x, HasElements(69, 281, 5, 16));
}

TEST_P(Products, ScaleTheTargetWhenThereAreNoTerms) {
  const Array c = counting({2, 2});
  matmul_into(c, zeros({2, 0}), zeros({0, 2}), 5, 2);
  EXPECT_THAT(c, HasElements(0, 2, 4, 6));
  matmul_into(zeros({0, 2}), zeros({0, 2}), c);
}

TEST_P(Products, RefuseATargetThatDoesNotFit) {
  const Array x = counting({2, 2}), whole = counting({2, 2}, i32);
  EXPECT_THAT([&] { matmul_into(x(0), x, x); }, ThrowsWith<ShapeError>("matmul_into", "[2, 2]", "[2]"));
  EXPECT_THAT([&] { matmul_into(whole, x, x); }, ThrowsWith<TypeError>("f32", "i32"));
  EXPECT_THAT([&] { matmul_into(whole, whole, whole, 0.5); }, ThrowsWith<TypeError>("0.5"));
  EXPECT_THAT([&] { matmul_into(x.read_only(), x, x); }, ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT([&] { matmul_into(Array(), x, x); }, ThrowsWith<ValueError>("matmul_into"));
}

}  // namespace
}  // namespace weft::test
