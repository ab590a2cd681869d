#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <weft/weft.hpp>

#include "schedule/choice.hpp"
#include "support/twin.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(Sorting);

// Each length lies at an edge of a vector, a tile or a schedule.
TEST_P(Sorting, KeepsZerosAndNansInTheirOrderAtEveryLength) {
  std::mt19937 random(5);
  const std::vector<std::uint32_t> special{0x80000000, 0,          0x7FC00001, 0xFFC00002,
                                           0x7F800000, 0xFF800000, 1,          0x3F800000};
  for (const std::size_t length : {2, 16, 17, 33, 97, 257, 1025, 3000, 5000, 32'768, 32'769, 70'001}) {
    if (length > 5000 && GetParam() != "cpu") continue;
    std::vector<std::uint32_t> bits(2 * length);
    for (std::uint32_t& each : bits)
      each = random() % 4 == 0 ? special[random() % special.size()] : static_cast<std::uint32_t>(random());
    std::vector<std::uint32_t> order(bits.size()), sorted;
    for (std::size_t row = 0; row < bits.size(); row += length) {
      const std::span<std::uint32_t> places = std::span(order).subspan(row, length);
      std::iota(places.begin(), places.end(), 0);
      std::ranges::stable_sort(places, [&](std::uint32_t i, std::uint32_t j) {
        const auto a = std::bit_cast<float>(bits[row + i]), b = std::bit_cast<float>(bits[row + j]);
        return a < b || (std::isnan(b) && !std::isnan(a));
      });
      for (const std::uint32_t place : places) sorted.push_back(bits[row + place]);
    }
    const Array x = asarray(bits, {2, length}).reinterpret(f32);
    EXPECT_TRUE(sort(x).reinterpret(u32).to_vector<std::uint32_t>() == sorted) << length;
    EXPECT_TRUE(argsort(x, -1, u32).to_vector<std::uint32_t>() == order) << length;
  }
}

TEST_P(Sorting, OrdersTheWholeRangeOfEveryRealType) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only a CPU turns elements into keys and back";
  std::mt19937_64 random(9);
  std::vector<std::uint64_t> bits(50);
  std::ranges::generate(bits, random);
  for (const DType type : {boolean, i8, u16, u32, u64, f16, bf16, f64}) {
    const Array x = type == boolean ? asarray(bits) % 2 == 0 : asarray(bits).reinterpret(type);
    const Device oracle = device("reference");
    EXPECT_TRUE(sort(x).reinterpret(u8).to_vector<int>() == sort(x.to(oracle)).reinterpret(u8).to_vector<int>())
        << type;
  }
}

/// The rows are random with many ties, rising, falling and all the largest, by turns.
void expect_stable_sorts(std::int64_t rows, std::int64_t length, DType type) {
  SCOPED_TRACE(testing::Message() << rows << " rows of " << length << " " << type);
  const std::int64_t most = type == u8 ? 255 : std::numeric_limits<std::int32_t>::max(), least = type == u8 ? 0 : -most;
  std::mt19937 random(7);
  std::vector<std::int64_t> numbers, sorted, order;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t step = row % 4 == 0   ? static_cast<std::int64_t>(random()) % length
                                : row % 4 == 1 ? i
                                               : length - i;
      numbers.push_back(row % 4 == 3 ? most : std::min(least + (most - least) * step / (length - 2), most));
      order.push_back(i);
    }
    const auto number = [&](std::int64_t i) { return numbers[static_cast<std::size_t>(row * length + i)]; };
    const std::span places = std::span(order).last(static_cast<std::size_t>(length));
    std::ranges::stable_sort(places, {}, number);
    std::ranges::transform(places, std::back_inserter(sorted), number);
  }
  const Array x = asarray(numbers, {rows, length}).astype(type);
  EXPECT_TRUE(real(sort(x)).to_vector<std::int64_t>() == sorted);
  EXPECT_TRUE(argsort(x).to_vector<std::int64_t>() == order);
}

TEST_P(Sorting, TellsApartKeysThatDifferInAnyOneWord) {
  if (compiles_slowly()) GTEST_SKIP() << "each of its kernels takes seconds to compile here";
  const Array rising = arange(256, i64), shuffled = stack({rising * 7 % 256, flip(rising)});
  const Array order = stack({rising * 183 % 256, flip(rising)});  // 7 * 183 is 1 modulo 256
  const auto spread = [](const Array& x) { return (x >> 4 << 32) + ((x & 15) << 28) - (std::int64_t{1} << 35); };
  const auto turned = [&](const Array& x) {
    return (x >> 6) + spread(x % 64 * 4).astype(f64) * std::complex(0.0, 1.0);
  };
  for (const Array& x : {spread(shuffled), spread(shuffled).astype(f64), turned(shuffled)})
    EXPECT_TRUE(all(argsort(x, -1, i16) == order).item<bool>()) << x.dtype();
  EXPECT_TRUE(all(sort(turned(shuffled)) == turned(rising)).item<bool>());
}

TEST_P(Sorting, KeepsTheRowsOfOneGroupApart) {
  if (GetParam().starts_with("opencl")) GTEST_SKIP() << "each of its kernels takes seconds to compile here";
  expect_stable_sorts(150, 35, i32);
  expect_stable_sorts(9, 300, c128);
  expect_stable_sorts(9, 130, u8);
  expect_stable_sorts(4, 2100, f64);
}

TEST_P(Sorting, TakesIntegersThatLieCloseTogetherAtEitherEndOfTheirType) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only the host looks at their range, in rows too long to interpret";
  constexpr std::int64_t length = 40'000;
  const Array rising = arange(length, i64), shuffled = rising * 7 % length;
  for (const DType type : {i32, i64, u64}) {
    for (const std::int64_t span : {0LL, 255LL, 256LL, 65'536LL, 0xFFFF'FFFFLL, 0x1'0000'0000LL}) {
      if (type == i32 && span >> 32 != 0) continue;
      const auto spread = [&](const Array& x) { return floor_divide(x * span, length - 1).astype(type); };
      for (const Array& least :
           {full({}, iinfo(type).min, type), full({}, iinfo(type).max, type) - spread(rising)(-1)}) {
        const Array x = spread(shuffled) + least, order = argsort(x), sorted = spread(rising) + least;
        const Array tied = diff(sorted) == 0;
        EXPECT_TRUE(all(sort(x) == sorted && take(x, order) == sorted).item<bool>()) << type << " over " << span;
        EXPECT_TRUE(all(!tied || diff(order) > 0).item<bool>()) << type << " over " << span;
      }
    }
  }
}

TEST_P(Sorting, MergesLongRowsOfAnyPatternWithVectorsOfAnyWidth) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only a CPU merges";
  for (const std::int64_t vector_bytes : {16, 64}) {
    const DeviceScope scope(altered([&](Target& target) {
      target.cache_bytes[1] = 128 << 10;
      target.vector_bytes = target.max_subgroup = vector_bytes;
    }));
    for (const std::int64_t length : {8193, 20'000, 40'001}) expect_stable_sorts(4, length, i32);
    expect_stable_sorts(4, 40'001, f64);
  }
}

TEST_P(Sorting, MergesManyRunsAtOnceHoweverManyCoresShareThem) {
  if (GetParam() != "cpu") GTEST_SKIP() << "only a CPU merges";
  for (const auto& [vector_bytes, cores] : {std::pair(16, 3), {64, 1}, {64, 50}}) {
    const DeviceScope scope(altered([vector_bytes = vector_bytes, cores = cores](Target& target) {
      target.cache_bytes[1] = 128 << 10;
      target.vector_bytes = target.max_subgroup = vector_bytes;
      target.cores = cores;
    }));
    const ops::ForcedSchedule forced(ops::Schedule::merge_sort);
    expect_stable_sorts(4, 150'001, i32);
    expect_stable_sorts(1, 300'007, u8);
  }
}

}  // namespace
}  // namespace weft::test
