#include <random>
#include <weft/indexing.hpp>
#include <weft/weft.hpp>

#include "linalg/on_host.hpp"
#include "schedule/choice.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(ScatterAdd);

TEST_P(ScatterAdd, AddsEachUpdateAtItsIndex) {
  const Array x = array_of({10, 20, 30, 40}), at = array_of({3, 0, -1, 3}, i32);
  EXPECT_THAT(scatter_add(x, at, array_of({1, 2, 4, 8}), 0), HasElements(12, 20, 30, 53));
  EXPECT_THAT(scatter_add(x, at, ones({}), 0), HasElements(11, 20, 30, 43));
  EXPECT_THAT(scatter_add(x, at(slice(0, 0)), ones({}), 0), HasElements(10, 20, 30, 40));
  EXPECT_THAT(scatter_add(array_of({-0.0, 1}), at(1) + 1, x(0), 0), HasElements(-0.0, 11));
  EXPECT_THAT(x, HasElements(10, 20, 30, 40));
}

// The runs range from none to several levels of chunks, and start anywhere in a chunk.
TEST_P(ScatterAdd, MatchesAHostLoopOnViews) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  std::mt19937 random(3);
  for (const std::int64_t count : {31, 64, 3000}) {
    const std::int64_t extent = 300;
    std::vector<int> indices(static_cast<std::size_t>(count));
    for (int& index : indices)
      index = static_cast<int>(random() % 4 != 0 ? 7 : random() % 9 == 0 ? random() % extent : 2);
    const Array updates = flip(counting({3, count, 2}, i32).permute({2, 1, 0}), 1);
    const Array x = counting({2, 3, extent}, i32).T();
    std::vector<double> expected = x.to_vector<double>();
    const std::vector<double> added = updates.to_vector<double>();
    for (std::size_t i = 0; i < added.size(); ++i) {
      const std::size_t row =
          i / 3 / indices.size() * extent + static_cast<std::size_t>(indices[i / 3 % indices.size()]);
      expected[row * 3 + i % 3] += added[i];
    }
    EXPECT_THAT(scatter_add(x, asarray(indices), updates, 1), HasElements(expected)) << count;
  }
}

TEST_P(ScatterAdd, GivesTheSameBitsOnEveryDevice) {
  const auto scattered = [](Device on) {
    Rng rng(1);
    const Array indices = (square(rng.uniform({40, 50}, f32, on)) * 5).astype(i32);
    return scatter_add(zeros({5, 3}, f32, on), indices, rng.uniform({40, 50, 3}, f32, on), 0).to(cpu());
  };
  EXPECT_THAT(scattered(restricted("no-i64,no-f64,strict,max-group=8")), IsIdenticalTo(scattered(cpu())));
  EXPECT_THAT(scattered(device("reference,max-buffers=4")), IsIdenticalTo(scattered(cpu())));
}

// So few updates of so long an axis are added to a copy of the places that they name.
TEST_P(ScatterAdd, AFewUpdatesOfALongAxisHaveTheBitsOfAShortOne) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  constexpr std::int64_t extent = 5000, apart = extent / 5;
  Rng rng(2);
  const Array x = rng.normal({2, extent}), updates = rng.normal({2, 200});
  const Array indices = (square(rng.uniform({200})) * 5).astype(i32);
  const Array expected = x.copy(), named = expected(all(), slice(apart - 1, extent, apart));
  named.assign(scatter_add(named, indices, updates, 1));
  EXPECT_THAT(scatter_add(x, (indices + 1) * apart - 1, updates, 1), IsIdenticalTo(expected));
  EXPECT_THAT([&] { scatter_add(x, array_of({1, extent}, i32), ones({}), 1).to_vector<float>(); },
              ThrowsWith<IndexError>("scatter_add", "5000"));
}

// So many updates are tallied on a CPU, in a tile for each core. The last tile is short.
TEST(ScatterAddOnCpu, ATallyGivesTheBitsOfASort) {
  const DeviceScope scope(cpu());
  Rng rng(3);
  for (const std::int64_t extent : {1, 300, 70'000}) {
    constexpr std::int64_t count = 40'001;
    const Array indices = (pow(rng.uniform({count}), 4) * extent).astype(i32) - extent;
    for (const Shape& around : {Shape{1, 1}, Shape{2, 3}, Shape{1, 9}}) {
      const Array x = rng.normal({around[0], extent, around[1]});
      const Array updates = flip(rng.normal({around[0], count, around[1]}), 1);
      const Array by_tally = scatter_add(x, indices, updates, 1);
      // A target that is no CPU has the same order of additions, and no tally.
      const Device other = device("reference");
      if (extent == 300) {
        EXPECT_THAT(scatter_add(x.to(other), indices.to(other), updates.to(other), 1).to(cpu()),
                    IsIdenticalTo(by_tally));
      }
      std::vector<double> expected = x.to_vector<double>();
      const std::vector<double> added = updates.to_vector<double>();
      const std::vector<int> places = (indices + extent).to_vector<int>();
      for (std::int64_t i = 0; i < updates.size(); ++i) {
        const std::int64_t row = i / around[1] / count * extent + places[i / around[1] % count];
        expected[row * around[1] + i % around[1]] += added[i];
      }
      EXPECT_LT(max(abs(by_tally - array_of(expected, x.shape(), f64))).item<double>(), 1e-3) << extent;
    }
  }
}

TEST(ScatterAddOnCpu, TalliesIntegersWhichWrapAndReportsBadIndices) {
  const DeviceScope scope(cpu());
  const ops::ForcedSchedule forced(ops::Schedule::scatter_by_tally);
  const Array indices = arange(30'001, i32) % 3;
  EXPECT_THAT(scatter_add(array_of({1, 2, 3, 4}, i64), indices, arange(30'001, i32), 0),
              HasElements(150'015'001, 149'995'002, 150'005'003, 4));
  EXPECT_THAT(scatter_add(zeros({3}, u8), indices, ones({}, u8), 0), HasElements(17, 16, 16));
  EXPECT_THAT(scatter_add(array_of({-0.0, 1}), ones({1}, i32), array_of({2}), 0), HasElements(-0.0, 3));
  EXPECT_GE(forced.uses(), 3);
  for (const DType type : {i32, f32}) {
    EXPECT_THAT([&] { scatter_add(zeros({2}, type), indices, ones({}, type), 0).to_vector<int>(); },
                ThrowsWith<IndexError>("scatter_add", "extent 2"));
  }
}

TEST_P(ScatterAdd, AccumulatesHalvesInSingles) {
  if (gets_a_sample(GetParam())) GTEST_SKIP() << left_to_reference;
  EXPECT_THAT(scatter_add(zeros({2}, f16), ones({4096}, u8), ones({}, f16), 0), HasElements(0, 4096));
}

TEST_P(ScatterAdd, ReportsBadInput) {
  const Array x = zeros({3});
  const Array y = scatter_add(x, array_of({1, 3, -4}, i32), ones({}), 0);
  EXPECT_THAT([&] { y.to_vector<float>(); }, ThrowsWith<IndexError>("scatter_add: along axis 0", "extent 3"));
  EXPECT_THAT(y, HasElements(0, 1, 0));
  EXPECT_THAT([&] { scatter_add(x, x, x, 0); }, ThrowsWith<TypeError>("integers"));
  EXPECT_THAT([&] { scatter_add(x, zeros({2}, i32), x, 0); }, ThrowsWith<ShapeError>("[3]", "[2]"));
}

}  // namespace
}  // namespace weft::test
