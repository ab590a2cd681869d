#include <atomic>
#include <numeric>
#include <thread>
#include <weft/weft.hpp>

#include "support/devices.hpp"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using Ints = std::vector<std::int32_t>;

Ints ints(const Array& array) { return array.to_vector<std::int32_t>(); }

/// Traces the body, which takes an array of four f32, and runs it where indices are checked.
template <class Body>
auto running(Body body) {
  return [=] {
    const Array a = zeros({4}, f32, device("reference"));
    Kernel("bad", body)({{4}}, a);
    a.device().synchronize();
  };
}

WEFT_SUITE(Kernels);

TEST_P(Kernels, ReadAndWriteTheFieldsOfRecords) {
  constexpr int count = 77;
  for (const auto& [fields, type] : {std::pair(2, i64), std::pair(3, u8), std::pair(3, f32), std::pair(4, i16)}) {
    const Kernel rotate("rotate", [fields = fields](Ref to, Ref from) {
      const Value first = global_id() * fields;
      Values record;
      for (int k = 0; k < fields; ++k) record.push_back(from(first + (k + 1) % fields));
      if_(global_id() != 40, [&] {
        for (int k = 0; k < fields; ++k) to(first + k) = record[k];
      });
    });
    const Array out = full({count * fields + 1}, 101, type);
    rotate({{count}}, out, (arange(count * fields, i32) % 100).astype(type));
    Ints expected(count * fields + 1, 101);
    for (int i = 0; i < count * fields; ++i) {
      if (i / fields != 40) expected[i] = (i - i % fields + (i + 1) % fields) % 100;
    }
    EXPECT_EQ(ints(out), expected) << fields << " of " << type;
  }
}

TEST_P(Kernels, RunEveryItemOfAxesThatTheyDoNotAskAbout) {
  const Array counts = zeros({100}, i32);
  Kernel("count", [](Ref to) { atomic_add(to(global_id()), 1); })({{100, 70, 3}}, counts);
  EXPECT_THAT(ints(counts), Each(210));
}

TEST_P(Kernels, IndexAnyViewByItsOwnShape) {
  const Kernel copy("copy", [](Ref to, Ref from, Value shift) {
    const Value i = global_id(1), j = global_id(0);
    to(i, j) = from(i, j) * from.extent(-1) + shift;
  });
  const Array out = zeros({2, 6}, i32), x = arange(6, i32).reshape({3, 2});
  copy({{3, 2}}, out(all(), slice(none, none, -2)), x.T(), 1);
  EXPECT_THAT(ints(out), ElementsAre(0, 13, 0, 7, 0, 1, 0, 16, 0, 10, 0, 4));
  copy({{3, 2}}, out(all(), slice(0, 3)), broadcast_to(x(1, 1), {2, 3}), -9);
  EXPECT_THAT(ints(out), ElementsAre(0, 0, 0, 7, 0, 1, 0, 0, 0, 10, 0, 4));
}

TEST_P(Kernels, AreTracedOnceForEachTypeAndLayout) {
  std::atomic<int> traces = 0;
  const Kernel scale("scale\"; */ \n", [&](const auto& a, const auto& factor) {
    ++traces;
    a(global_id()) *= factor;
  });
  std::vector<std::thread> threads;
  for (int n = 1; n <= 4; ++n) {
    threads.emplace_back([&, n, where = default_device()] {
      const Array a = ones({100 * n}, i32, where);
      scale({{100 * n}}, a, n);
      EXPECT_THAT(ints(a), Each(n));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(traces, 1);
  scale({{0}}, ones({0}, f32), 2);
  EXPECT_EQ(traces, 2);
}

TEST_P(Kernels, ReadOverlappingInputsAsTheyWereAndAreOrderedWithArrays) {
  const Kernel add("add", [](Ref to, Ref from) { to(global_id()) += from(global_id()); });
  const Array x = arange(1, 101, 1, i32), before = x * 1;
  add({{99}}, x(slice(1, none)), x(slice(none, -1)));
  Ints odd(100);
  for (int i = 0; i < 100; ++i) odd[i] = 2 * i + 1;
  EXPECT_EQ(ints(x), odd);
  EXPECT_EQ(ints(before).back(), 100);

  const Kernel both("both", [](Ref a, Ref b) {
    a(0) = 1;
    b(0) += 2;
    a(1) = a(0);
  });
  both({{1}}, x, x.reinterpret(u32));
  EXPECT_THAT(ints(x(slice(0, 2))), ElementsAre(3, 3));
  EXPECT_THAT([&] { add({{1}}, x.read_only(), x); }, ThrowsWith<ValueError>("add", "argument 0", "read-only"));
}

TEST_P(Kernels, TakeMoreArraysThanTheDeviceHasBuffers) {
  const Kernel fan("fan", [](const std::vector<Ref>& to, const std::vector<Ref>& from, const Values& weights) {
    for (std::size_t k = 0; k < to.size(); ++k) to[k](global_id()) += from[k](global_id()) * weights[k];
  });
  const Device few = restricted("max-buffers=4");
  std::vector<Array> to, from;
  for (int k = 0; k < 4; ++k) {
    to.push_back(asarray(Ints{1, 2}, few));
    from.push_back(asarray(Ints{k, 10 * k}, few));
  }
  fan({{2}}, to, from, Ints{5, 6, 7, 8});
  for (int k = 0; k < 4; ++k) EXPECT_THAT(ints(to[k]), ElementsAre(1 + k * (5 + k), 2 + 10 * k * (5 + k)));
}

TEST_P(Kernels, RunEachItemOfALongThinGridOnce) {
  const Kernel mark("mark", [](Ref a) { a(global_id(2), global_id(1), global_id(0)) += global_size(1); });
  const Array a = zeros({2, 70'000, 3}, i32);
  mark({{3, 70'000, 2}}, a);
  EXPECT_THAT(ints(a), Each(70'000));
}

TEST_P(Kernels, AssignWholeListsOfValuesInLoopsAndIndexPrivateArrays) {
  const Kernel fibonacci("fibonacci", [](Ref out) {
    const Ref table = private_array({2, 5}, i32);
    Values pair{0, 1};
    for_(0, 10, [&](Value k) {
      table(k / 5, k % 5) = pair[0];
      pair = Values{pair[1], pair[0] + pair[1]};
    });
    out(global_id()) = table(1, global_id());
  });
  const Array out = zeros({5}, i32);
  fibonacci({{5}}, out);
  EXPECT_THAT(ints(out), ElementsAre(5, 8, 13, 21, 34));
}

TEST_P(Kernels, UpdateElementsAtomically) {
  const Kernel update("update", [](Ref a, Ref seen) {
    const Value i = global_id();
    seen(atomic_add(a(0), 1).astype(i32)) = 1;
    atomic_min(a(1), 7 - i);
    atomic_max(a(2), i);
    atomic_add(a(4), atomic_exchange(a(3), 2));
    if_(atomic_compare_exchange(a(5), 0, 9) == 0, [&] { atomic_add(a(6), 1); });
  });
  for (const DType type : {i32, f32, i64}) {
    const Array a = zeros({7}, type), seen = zeros({1000}, i32);
    update({{1000}}, a, seen);
    EXPECT_THAT(ints(a), ElementsAre(1000, -992, 999, 2, 1998, 9, 1)) << type;
    EXPECT_THAT(ints(seen), Each(1));
  }
}

TEST_P(Kernels, PrintInTheOrderOfTheirItems) {
  const Kernel talk("talk", [](Ref x) {
    const Value i = global_id();
    if_(i != 1, [&] { print("{{{}}} %s {} {} {}", i, x(i), -x(i).astype(i64) << 33, i == 0); });
    if_(i == 0, [&] { print("{}", make_complex(0.1, -2)); });
  });
  const Array x = asarray<double>({1.1, 0, -3}, restricted("no-f64,no-i64"));
  testing::internal::CaptureStdout();
  talk({{3}}, x);
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "{0} %s 1.1 -8589934592 true\n(0.1-2j)\n{2} %s -3 25769803776 false\n");
}

TEST_P(Kernels, AreInspectedWithoutRunning) {
  const Kernel twice("twice", [](Ref a) { a(global_id()) *= 2; });
  const Array a = ones({4}, f64, device("reference"));
  const KernelReport report = twice.inspect(GetParam() + ",no-f64,max-group=32", {{4}}, a);
  EXPECT_THAT(report.emulated, ElementsAre(f64));
  EXPECT_EQ(report.max_group, 32);
  EXPECT_GT(report.live_values, 1);
  EXPECT_THAT(report.source, testing::HasSubstr("twice"));
  EXPECT_THAT(ints(a), Each(1));
  EXPECT_THAT([&] { twice.inspect(GetParam() + ",no-f64,strict", {{4}}, a); },
              ThrowsWith<Unsupported>("twice", "f64", "kernel_test.cpp:"));
}

WEFT_SUITE(Groups);

TEST_P(Groups, APartialOneReachesEveryBarrier) {
  const Kernel totals("totals", [](Ref out, Ref x) {
    const Ref partial = local_array({64}, x.dtype());
    partial(local_id()) = x(global_id());
    for_(5, -1, -1, [&](Value step) {
      barrier();
      if_(local_id() < 1 << step, [&] { partial(local_id()) += partial(local_id() + (1 << step)); });
    });
    if_(local_id() == 0, [&] { out(group_id()) = partial(0) * group_count(); });
  });
  const Array out = zeros({2}, i32);
  totals({{100}, {64}}, out, arange(100, i32));
  EXPECT_THAT(ints(out), ElementsAre(4032, 5868));
}

TEST_P(Groups, TheMissingItemsOfAPartialOneCallNoFunction) {
  // From the 0 that a missing item loads, it would never return.
  const DeviceFunction collatz("collatz", [](const Values& in) {
    Value x = in[0], steps = 0;
    while_([&] { return x != 1; }, [&] { x = where(x % 2 == 0, x / 2, 3 * x + 1), steps += 1; });
    for (int i = 0; i < 30; ++i) steps = (steps ^ x) * x;  // too long to be inlined
    return Values{steps};
  });
  const Kernel total("total", [&](Ref out, Ref starts) {
    Value steps(0, i32);
    if_(global_id() > 0, [&] { steps = collatz({starts(0)})[0] + collatz({starts(1)})[0]; });
    out(global_id()) = group_reduce(steps);
  });
  const Array out = zeros({3}, i32);
  total({{3}, {8}}, out, full({2}, 6, i32));
  EXPECT_THAT(ints(out), ElementsAre(32, 32, 32));
}

TEST_P(Groups, OfAnyShapeReduceAndScanTheItemsThatExist) {
  const auto input = [](const auto& x, const auto& y) { return (x * 37 + y * 11) % 23 + 1; };
  const Kernel collect("collect", [&](Ref out) {
    const Value x = input(global_id(0), global_id(1));
    const Values results{subgroup_size(),
                         group_reduce(x, Combine::min),
                         group_inclusive_scan(x.astype(f32)),
                         group_exclusive_scan(x),
                         subgroup_reduce(x),
                         subgroup_exclusive_scan(x.astype(u8), Combine::max)};
    for (std::size_t k = 0; k < results.size(); ++k) out(global_id(1), global_id(0), k) = results[k];
  });
  for (const Grid& grid : {Grid{{150, 1}, {128, 1}}, Grid{{10, 7}, {7, 5}}, Grid{{13, 3}, {8, 2}}}) {
    const std::int64_t width = grid.global[0], height = grid.global[1];
    const Array out = zeros({height, width, 6}, i32);
    collect(grid, out);
    const Ints got = ints(out);
    const int lanes = got[0];
    Ints expected;
    for (std::int64_t me = 0; me < width * height; ++me) {
      std::int64_t least = 99, before = 0, run = 0, most = 0;
      for (std::int64_t other = 0; other < width * height; ++other) {
        const auto shares = [&](std::int64_t across, std::int64_t down) {
          return me % width / across == other % width / across && me / width / down == other / width / down;
        };
        const std::int64_t x = input(other % width, other / width);
        if (shares(grid.group[0], grid.group[1])) least = std::min(least, x), before += other < me ? x : 0;
        if (shares(lanes, 1)) run += x, most = std::max(most, other < me ? x : 0);
      }
      for (const std::int64_t each :
           {std::int64_t{lanes}, least, before + input(me % width, me / width), before, run, most}) {
        expected.push_back(static_cast<int>(each));
      }
    }
    EXPECT_EQ(got, expected) << grid.group;
  }
}

TEST_P(Groups, ShuffleWithinSubgroups) {
  const Kernel pass("pass", [](Ref out) {
    const Value i = global_id();
    const Values results{subgroup_size(), shuffle(i, -1), shuffle_xor(i.astype(f64), 1), shuffle_up(i, 1),
                         shuffle_down(i, 2)};
    for (std::size_t k = 0; k < results.size(); ++k) out(i, k) = results[k];
  });
  const Array out = zeros({64, 5}, i32);
  pass({{64}, {64}}, out);
  const int lanes = out(0, 0).item<int>();
  for (int i = 0; i < 64; ++i) {
    EXPECT_THAT(ints(out(i)), ElementsAre(lanes, i | (lanes - 1), i ^ 1, i % lanes < 1 ? i : i - 1,
                                          i % lanes + 2 < lanes ? i + 2 : i));
  }
}

TEST(KernelMisuse, ABadIndexIsSkippedAndReportedOnce) {
  const Array whole = zeros({2, 4}, i32, device("reference"));
  Kernel("spill", [](Ref a) {
    a(0, global_id() + 1) = 7;
    return_();
  })({{2}}, whole(all(), slice(0, 2)));
  EXPECT_THAT([&] { ints(whole); },
              ThrowsWith<IndexError>("spill", "kernel_test.cpp:", "axis 1 of argument 0", "index 2", "item (1)"));
  EXPECT_THAT(ints(whole), ElementsAre(0, 7, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(running([](Ref a) { atomic_add(a(-1), 1); }), ThrowsWith<IndexError>("index -1"));
  EXPECT_THAT(running([](Ref a) { a(0) = a(std::int64_t{1} << 32); }), ThrowsWith<IndexError>("index 4294967296"));
  EXPECT_THAT(running([](Ref) { local_array({3}, f32)(local_id()) = 0; }), ThrowsWith<IndexError>("local array"));
}

TEST(KernelMisuse, ABadBodyIsRefusedWhenTraced) {
  static_assert(!std::is_assignable_v<Ref::Element&, Value> && !std::is_constructible_v<bool, Value>);
  EXPECT_THAT(running([](Ref a) { a(0, 0) = 1; }), ThrowsWith<IndexError>("bad", "rank 1", "2 indices"));
  EXPECT_THAT(running([](Ref a) { a(0.5) = 1; }), ThrowsWith<TypeError>("integer"));
  EXPECT_THAT(running([](const auto& a) { a(0) = a + 1; }), ThrowsWith<TypeError>("array", "number"));
  EXPECT_THAT(running([](Ref a) { a(global_id(3)) = 1; }), ThrowsWith<IndexError>("global_id", "3"));
  EXPECT_THAT(running([](Ref) { local_array({1}, i32)(0) += 0.5; }), ThrowsWith<TypeError>("astype"));
  EXPECT_THAT(running([](Ref) { local_array({1 << 20}, f32)(0) = 0; }), ThrowsWith<Unsupported>("local memory"));
  EXPECT_THAT(running([](Ref a) { print("{} {}", a(0)); }), ThrowsWith<ValueError>("2 places"));
  EXPECT_THAT(running([](Ref) { if_(local_id() == 0, barrier); }), ThrowsWith<ValueError>("barrier", "divergent"));
  EXPECT_THAT(running([](Ref) { while_({}, {}); }), ThrowsWith<ValueError>("while_", "empty"));
  EXPECT_THAT(running([](Ref) { for_(0, 1, {}); }), ThrowsWith<ValueError>("for_", "empty"));
  const auto leaves_early = [](Ref a) {
    if_(global_id() > 1, [] { return_(); });
    a(0) = group_reduce(a(1));
  };
  EXPECT_THAT(running(leaves_early), ThrowsWith<ValueError>("divergent"));

  std::optional<Ref> ref;
  Value value;
  running([&](Ref a) { ref = a, value = a(0); })();
  EXPECT_THAT([&] { (*ref)(0); }, ThrowsWith<ValueError>("outside"));
  EXPECT_THAT(running([&](Ref) { (*ref)(0) = 1; }), ThrowsWith<ValueError>("outside"));
  EXPECT_THAT(running([&](Ref a) { a(0) = value; }), ThrowsWith<ValueError>("outside"));
}

TEST(KernelMisuse, ABadLaunchIsRefusedAndTheKernelWorksOn) {
  bool fails = true;
  const Kernel fill("fill", [&](Ref a, Value x) {
    if_(global_id() < a.extent(0), [&] {
      if (std::exchange(fails, false)) throw std::runtime_error("the user's");
      a(global_id()) = x;
    });
  });
  const Array a = zeros({2}, u8, device("reference"));
  EXPECT_THAT([&] { fill({{2}}, a, 1); }, ThrowsWith<std::runtime_error>("the user's"));
  EXPECT_THAT([&] { fill({{2}}, a); }, ThrowsWith<ValueError>("fill", "takes 2", "given 1"));
  EXPECT_THAT([&] { fill({{2}}, a, a); }, ThrowsWith<TypeError>("argument 1 is an array"));
  EXPECT_THAT([&] { fill({{2}}, Array(), 1); }, ThrowsWith<ValueError>("argument 0"));
  EXPECT_THAT([&] { fill({{2}}, a, 300); }, ThrowsWith<ValueError>("argument 1", "300", "u8"));
  for (const Grid& grid :
       {Grid{}, Grid{{1, 1, 1, 1}}, Grid{{-1}}, Grid{{2}, {0}}, Grid{{2}, {1, 1}}, Grid{{1 << 30, 1 << 30, 1 << 30}}}) {
    EXPECT_THROW(fill(grid, a, 1), ShapeError) << grid.global;
  }
  EXPECT_THAT([&] { fill({{2}, {1 << 20}}, a, 1); }, ThrowsWith<Unsupported>("allows 1024"));
  EXPECT_THAT([&] { fill({{std::int64_t{1} << 31}}, a, 1); }, ThrowsWith<ValueError>("global_id(0, i64)"));
  const Kernel pair("pair", [](Ref x, Ref y) { x(0) = y.extent(0); });
  EXPECT_THAT([&] { pair({{1}}, a, broadcast_to(a(0), {std::int64_t{1} << 31})); },
              ThrowsWith<ValueError>("extent(0, i64)"));
  EXPECT_THAT([&] { pair({{1}}, a, a.to(device("reference,no-f64"))); },
              ThrowsWith<DeviceError>("argument 1", "no-f64"));
  fill({{5}}, a, 3);
  EXPECT_THAT(ints(a), ElementsAre(3, 3));
}

}  // namespace
}  // namespace weft::test
