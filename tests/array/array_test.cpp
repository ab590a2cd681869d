// Views, writes, fusion, lifetimes, threads and errors.
#include <algorithm>
#include <thread>

#include "support/arrays.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(Views);

TEST_P(Views, CostNoLaunchAndNoMemory) {
  const Array x = counting({4, 6});
  reset_stats();
  const std::int64_t held = stats().live_bytes;
  const std::vector<Array> views{x(1),
                                 x.T(),
                                 flip(x, 0),
                                 x.reshape({2, -1, 3}),
                                 x.reinterpret(u8),
                                 x.read_only(),
                                 squeeze(expand_dims(x, 1), 1),
                                 broadcast_to(x, {5, 4, 6}),
                                 x.to(default_device())};
  for (const Array& view : views) EXPECT_TRUE(shares_memory(view.eval(), x));
  EXPECT_EQ(stats().launches, 0);
  EXPECT_EQ(stats().peak_bytes, held);
  EXPECT_FALSE(shares_memory(x.astype(f32), x));
  EXPECT_FALSE(shares_memory(x.copy(), x));
  EXPECT_FALSE(shares_memory(x.T().reshape({-1}), x));
}

TEST_P(Views, SlicesClipAsPythonsDo) {
  const Array x = counting({5});
  EXPECT_THAT(x(slice(-100, 100, 2)), HasElements(0, 2, 4));
  EXPECT_THAT(x(slice(INT64_MAX, INT64_MIN, -3)), HasElements(4, 1));
  EXPECT_THAT(x(slice(1, none, INT64_MAX)), HasElements(1));
  EXPECT_THAT(x(slice(none, none, INT64_MIN)), HasElements(4));
  EXPECT_EQ(x(slice(4, 2)).size(), 0);
}

TEST_P(Views, ShareMemoryByTheByte) {
  const Array x = counting({12}, i32), bytes = x.reinterpret(u8);
  EXPECT_TRUE(shares_memory(x(1), bytes(7)));
  EXPECT_FALSE(shares_memory(x(1), bytes(8)));
  EXPECT_FALSE(shares_memory(x(slice(0, none, 2)), bytes(slice(5, none, 8))));
  EXPECT_TRUE(shares_memory(x(slice(0, none, 3)), x(slice(1, none, 4))));
  EXPECT_FALSE(shares_memory(x(slice(0, 0)), x));
  // Far too many elements to compare one by one.
  const Array large = empty({1 << 13, 1 << 13}, u8);
  EXPECT_FALSE(shares_memory(large(all(), slice(0, none, 2)), large.T()(slice(1, none, 2))));
}

TEST_P(Views, SeeTheSameBytesAsAnotherType) {
  const Array x = array_of({1, -2, 3, 4});
  EXPECT_EQ(x.reinterpret(c64)(1).item<std::complex<float>>(), std::complex<float>(3, 4));
  x.reinterpret(u32)(slice(0, 2)) &= 0x7FFF'FFFF;
  EXPECT_THAT(x, HasElements(1, 2, 3, 4));
  EXPECT_THAT((x + 0).reinterpret(u16)(slice(0, 2)), HasElements(0, 0x3F80));
  EXPECT_THROW(x(slice(0, 3)).reinterpret(f64), Error);
  EXPECT_THROW(flip(x, 0).reinterpret(u8), Error);
}

WEFT_SUITE(Writes);

TEST_P(Writes, ReadAnOverlappingSourceFirst) {
  Array x = array_of({1, 2, 3, 4});
  x(slice(1, none)) += x(slice(none, -1));
  EXPECT_THAT(x, HasElements(1, 3, 5, 7));
  x.assign(flip(x, 0));
  EXPECT_THAT(x, HasElements(7, 5, 3, 1));
  x -= x(1);
  EXPECT_THAT(x, HasElements(2, 0, -2, -4));
  x.assign(cumulative_sum(flip(x, 0), 0));
  EXPECT_THAT(x, HasElements(-4, -6, -6, -4));
  const Array square = x.reshape({2, 2});
  square.assign(matmul(square, square));
  EXPECT_THAT(x, HasElements(52, 48, 48, 52));
  x.assign(take(x, array_of({1, 0, 0, 2}, i32), 0));
  EXPECT_THAT(x, HasElements(48, 52, 52, 48));

  const Array bytes = counting({1000}, i32).astype(u8).eval();
  bytes.reinterpret(u16).assign(bytes(slice(0, 500)));
  EXPECT_THAT(bytes(slice(-4, none)), HasElements(498 % 256, 0, 499 % 256, 0));
}

TEST_P(Writes, LeavePendingResultsTheirOldValues) {
  const Array x = array_of({1, 2});
  const Array doubled = x * 2, view = (x + 1)(1), total = sum(x), later = doubled + 1;
  x(0) = 10;
  doubled(1) = 0;
  EXPECT_THAT(doubled, HasElements(2, 0));
  EXPECT_THAT(view, HasElements(3));
  EXPECT_THAT(total, HasElements(3));
  EXPECT_THAT(later, HasElements(3, 5));
}

TEST_P(Writes, ReachEveryViewOfAPendingResult) {
  const Array x = zeros({2, 2}), row = x(1), column = x.T()(0);
  row.assign(7);
  EXPECT_THAT(column, HasElements(0, 7));
  EXPECT_THAT(x, HasElements(0, 0, 7, 7));
}

TEST_P(Writes, AreNeverLostSilently) {
  Array x = counting({2, 3});
  EXPECT_THROW((x + x) = 1, ValueError);
  EXPECT_THROW((x + x)(0) += 1, ValueError);
  EXPECT_THROW(x.T().reshape({6}) = 1, ValueError);
  EXPECT_THAT([&] { x.read_only()(0).assign(1); }, ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT([&] { broadcast_to(x, {4, 2, 3}).assign(1); }, ThrowsWith<ValueError>("read-only"));
  EXPECT_THAT([&] { x(0) = x; }, ThrowsWith<ShapeError>("[3]", "[2, 3]"));
  Array whole = counting({2}, i32);
  EXPECT_THAT([&] { whole *= 0.5; }, ThrowsWith<TypeError>("i32"));
  EXPECT_THAT(x, HasElements(0, 1, 2, 3, 4, 5));
}

/// The launches that `work` makes, and the most memory that it takes beyond what was held.
std::pair<std::int64_t, std::int64_t> cost_of(const std::function<void()>& work) {
  reset_stats();
  const std::int64_t held = stats().live_bytes;
  work();
  return {stats().launches, stats().peak_bytes - held};
}

WEFT_SUITE(Fusion);

TEST_P(Fusion, AnExpressionIsOneLaunchAndAllocatesOnlyItsResult) {
  Array a = counting({64, 64});
  const Array b = counting({64, 64});
  constexpr std::int64_t bytes = 64 * 64 * 4;
  using testing::Lt;
  using testing::Pair;
  EXPECT_THAT(cost_of([&] { (a * b + 1) * a; }), Pair(0, 0));
  EXPECT_THAT(cost_of([&] { where(a > b.T(), a * b + 0.5, a(0)).astype(i32).eval(); }), Pair(1, bytes));
  EXPECT_THAT(cost_of([&] { (b * (2 * a(0) + 1)).eval(); }), Pair(1, bytes));
  // What is expensive and broadcast is computed once, and not for every row.
  EXPECT_THAT(cost_of([&] { (b + exp(a(0))).eval(); }), Pair(2, bytes + bytes / 64));
  EXPECT_THAT(cost_of([&] { ((a + b).T()(slice(0, 16)) * 2).eval(); }), Pair(1, bytes / 4));
  EXPECT_THAT(cost_of([&] { a += a * b; }), Pair(1, 0));
  EXPECT_THAT(cost_of([&] { a(slice(0, none, 2)) = a(slice(1, none, 2)) + 1; }), Pair(1, 0));
  EXPECT_THAT(cost_of([&] { sum(a * b, 1).eval(); }), Pair(Lt(3), Lt(bytes / 2)));
  EXPECT_EQ(stats().bytes_to_host, 0);
}

TEST_P(Fusion, NewSizesAndNumbersNeedNoNewKernel) {
  const Array a = counting({2000});
  const auto run = [&](int i) { return (a(slice(i, 1000 + 2 * i)) * (i + 0.25) + 3).eval(); };
  run(1);
  run(2);
  reset_stats();
  for (int i = 3; i < 50; ++i) EXPECT_THAT(run(i)(0), HasElements(i * (i + 0.25) + 3));
  EXPECT_LE(stats().compiles, 1);  // for a range that happens to fill its groups
}

TEST_P(Fusion, ALongChainAndASharedOneStaySmall) {
  Array chain = array_of({0, 1}), doubling = array_of({1, 0});
  for (int i = 0; i < 20'000; ++i) chain = chain + 1;
  for (int i = 0; i < 100; ++i) doubling = doubling + doubling;
  EXPECT_THAT(chain, HasElements(20'000, 20'001));
  EXPECT_THAT(doubling, HasElements(0x1p100, 0));
}

TEST_P(Fusion, WorksWithinTheLimitsOfAPoorDevice) {
  const DeviceScope scope(restricted("no-f64,no-i64,strict,max-buffers=4,max-group=8"));
  Array total = counting({3, 40});
  for (int i = 1; i < 9; ++i) total = total + counting({3, 40});
  EXPECT_THAT(sum(total, 1), HasElements(9 * 780, 9 * 2380, 9 * 3980));
  EXPECT_THAT(argmax(total, 1, i32), HasElements(39, 39, 39));
  EXPECT_THAT(matmul(total(all(), slice(0, 2)), array_of({1, 1})), HasElements(9, 729, 1449));
  EXPECT_THAT([] { (counting({2}, f64) * 3).eval(); }, ThrowsWith<Unsupported>("f64", "strict"));
}

WEFT_SUITE(Lifetimes);

TEST_P(Lifetimes, QueuedWorkKeepsItsOperands) {
  std::vector<Array> results;
  for (int i = 0; i < 50; ++i) {
    std::vector<float> host(1000, static_cast<float>(i));
    results.push_back((asarray(host) + 1).eval());
    host.assign(1000, -1);
  }
  for (int i = 0; i < 50; ++i) EXPECT_THAT(results[i], HasElements(std::vector<double>(1000, i + 1)));
}

TEST_P(Lifetimes, MemoryStaysFlatInALongLoop) {
  const std::int64_t before = stats().live_bytes;
  {
    const Array step = counting({256});
    Array x = counting({256});
    const auto loop = [&] {
      for (int i = 0; i < 1000; ++i) x = (x + step).eval();
    };
    EXPECT_LE(cost_of(loop).second, 2048);
    EXPECT_THAT(x(1), HasElements(1001));
  }
  EXPECT_EQ(stats().live_bytes, before);
}

TEST_P(Lifetimes, SmallResultsThatALoopKeepsDoNotKeepItsLargeArrays) {
  std::vector<Array> kept;
  const auto loop = [&] {
    for (int i = 0; i < 100; ++i) {
      const Array x = full({1000}, i).eval();
      kept.push_back(sum(x(slice(1, none)) + x(slice(none, -1))));
      kept.push_back(x(5) + 1);
    }
  };
  EXPECT_LE(cost_of(loop).second, 6 * 4000);
  EXPECT_THAT(kept[20], HasElements(999 * 20));
  EXPECT_THAT(kept[199], HasElements(100));
}

TEST_P(Lifetimes, ThreadsShareADeviceAndArraysThatNoneWrites) {
  const Device device = default_device();
  for (int round = 0; round < 20; ++round) {
    const Array shared = counting({500}) + round;  // still pending
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([=] {
        const DeviceScope scope(device);
        Array own = counting({500});
        for (int i = 0; i < 5; ++i) own += shared * t;
        EXPECT_THAT(own(499), HasElements(499 + 5 * t * (499 + round)));
        EXPECT_THAT(shared.eval()(7), HasElements(7 + round));
      });
    }
    for (std::thread& thread : threads) thread.join();
  }
}

TEST_P(Lifetimes, ABadIndexIsThrownInTheThreadThatUsedIt) {
  const Array x = counting({3});
  const Array taken = take(x, array_of({9}, i64), 0).eval();
  std::thread([&] { EXPECT_THAT(x, HasElements(0, 1, 2)); }).join();
  EXPECT_THROW(default_device().synchronize(), IndexError);
  default_device().synchronize();
}

// A flag in the place of an axis or an index would be taken for 0 or 1, so it does not compile.
template <class T>
constexpr auto takes_as_position = [] {
  const bool sums = requires(Array x, T t) { sum(x, t); };
  const bool finds = requires(Array x, T t) { argmax(x, t); };
  const bool sorts = requires(Array x, T t) { sort(x, t); };
  const bool orders = requires(Array x, T t) { argsort(x, t); };
  return std::array{sums, finds, sorts, orders, std::is_constructible_v<detail::Subscript, T>};
}();
static_assert(std::ranges::count(takes_as_position<int>, false) == 0);
static_assert(std::ranges::count(takes_as_position<bool>, true) == 0);

WEFT_SUITE(Errors);

TEST_P(Errors, NameTheOperationAndTheValues) {
  const Array x = counting({2, 31}), far = x.to(restricted("memory=999999"));
  EXPECT_THAT([&] { x + ones({47, 2}); }, ThrowsWith<ShapeError>("add", "[2, 31]", "[47, 2]"));
  EXPECT_THAT([&] { matmul(x, x); }, ThrowsWith<ShapeError>("matmul", "[2, 31]"));
  EXPECT_THAT([&] { matmul(x(0, 0), x); }, ThrowsWith<ShapeError>("matmul"));
  EXPECT_THAT([&] { x.reshape({4, -1}); }, ThrowsWith<ShapeError>("reshape", "[2, 31]", "[4, -1]"));
  EXPECT_THAT([&] { x.reshape({-1, -1}); }, ThrowsWith<ShapeError>("reshape"));
  EXPECT_THAT([&] { x.reshape({(std::int64_t{1} << 62) + 31, 2, 4}); }, ThrowsWith<ShapeError>("reshape"));
  EXPECT_THAT([&] { broadcast_to(x, {3, 31}); }, ThrowsWith<ShapeError>("broadcast_to", "[3, 31]"));
  EXPECT_THAT([&] { squeeze(x, 0); }, ThrowsWith<ShapeError>("squeeze"));
  EXPECT_THAT([&] { concat({x, x.T()}); }, ThrowsWith<ShapeError>("concat", "[2, 31]", "[31, 2]"));
  EXPECT_THAT([&] { stack({x, x(0)}); }, ThrowsWith<ShapeError>("stack", "[31]"));
  EXPECT_THAT([&] { x.item<float>(); }, ThrowsWith<ShapeError>("item"));
  EXPECT_THAT([] { zeros({2, -3}); }, ThrowsWith<ShapeError>("zeros", "-3"));
  EXPECT_THAT([] { asarray(std::vector<float>(5), {2, 3}); }, ThrowsWith<ShapeError>("[2, 3]"));
  EXPECT_THAT([&] { x(0, -47); }, ThrowsWith<IndexError>("-47", "31"));
  EXPECT_THAT([&] { x(0, 0, 0); }, ThrowsWith<IndexError>("3"));
  EXPECT_THAT([&] { sum(x, 2); }, ThrowsWith<IndexError>("sum", "axis 2"));
  EXPECT_THAT([&] { max(x, {1, -1}); }, ThrowsWith<IndexError>("max", "twice"));
  EXPECT_THAT([&] { sort(x, -3); }, ThrowsWith<IndexError>("sort", "-3"));
  EXPECT_THAT([&] { x.permute({0}); }, ThrowsWith<Error>("permute"));
  EXPECT_THAT([&] { x & 1; }, ThrowsWith<TypeError>("bitwise_and", "f32"));
  EXPECT_THAT([&] { x(slice(0, 1, 0)); }, ThrowsWith<ValueError>("step"));
  EXPECT_THAT([] { concat({}); }, ThrowsWith<ValueError>("concat"));
  EXPECT_THAT([] { argmax(zeros({300}), 0, i8); }, ThrowsWith<ValueError>("argmax", "i8"));
  EXPECT_THROW(Array() + 1, ValueError);
  EXPECT_THAT([&] { far* x; }, ThrowsWith<DeviceError>("multiply", "memory=999999"));
  EXPECT_THAT([&] { far.assign(x); }, ThrowsWith<DeviceError>("memory=999999"));
  EXPECT_THAT([&] { matmul(far, x.T()); }, ThrowsWith<DeviceError>("matmul", "memory=999999"));
  EXPECT_THAT([&] { concat({far, x}); }, ThrowsWith<DeviceError>("concat", "memory=999999"));
  EXPECT_THAT([&] { take(far, arange(1), 0); }, ThrowsWith<DeviceError>("take", "memory=999999"));
  EXPECT_THAT(far.to(default_device()), IsIdenticalTo(x));
}

TEST_P(Errors, ExhaustedMemoryLosesNothing) {
  const DeviceScope scope(restricted("memory=100000"));
  EXPECT_EQ(default_device().capabilities().memory_bytes, 100'000);
  const Array x = counting({10'000});
  Array ballast = counting({10'000});
  const Array pending = x + 1;
  EXPECT_THAT([&] { pending.eval(); }, ThrowsWith<OutOfMemory>("40000", "memory=100000"));
  EXPECT_THROW(x.assign(0), OutOfMemory);  // `pending` needs the old values
  ballast = Array();
  EXPECT_THAT(pending.eval()(-1), HasElements(10'000));
  EXPECT_THAT(x(-1), HasElements(9'999));
  EXPECT_THROW(empty({std::int64_t{1} << 50}, u8, device(GetParam())).eval(), OutOfMemory);
  EXPECT_THROW(zeros({std::int64_t{1} << 50}).to_vector<float>(), OutOfMemory);
}

}  // namespace
}  // namespace weft::test
