// What every back end must do with lowered IR, tested beneath the array layer. The reference device is the oracle.
#include <numeric>
#include <random>

#include "runtime/launch.hpp"
#include "support/devices.hpp"

namespace weft {
namespace {

using ir::Op;
using runtime::Extent;
using runtime::Launch;
using testing::ElementsAreArray;
using trace::emit;
using trace::Memory;
using trace::position;

WEFT_SUITE(Lowered);

/// Runs `schedule` with one buffer that starts as `data`, and gives back what it then holds.
template <class T, class Schedule>
std::vector<T> run_on(Device device, std::string_view name, std::vector<T> data, Schedule schedule) {
  runtime::DeviceState& state = runtime::state_of(device);
  const runtime::Lock lock = state.lock();
  const runtime::Buffer buffer(state, std::ssize(data) * std::int64_t{sizeof(T)}, "test");
  buffer.write(0, data.data(), buffer.bytes());
  Launch launch(state, name);
  schedule(launch, buffer.block());
  buffer.read(data.data(), 0, buffer.bytes());
  return data;
}

template <class T, class Body>
// NOLINTNEXTLINE(performance-unnecessary-value-param): the data is moved
std::vector<T> run_body(Device device, std::string_view name, std::vector<T> data, const Extent& extent, Body body) {
  return run_on(device, name, std::move(data), [&](Launch& launch, const runtime::Block& block) {
    const runtime::BufferSlot slot = launch.buffer(block, dtype_of<T>);
    launch.run(extent, [&] { body(*slot); });
  });
}

Value as_bits(const Value& x) {
  if (x.dtype() == boolean) return x.astype(u64);
  const Value bits = emit(Op::bitcast, unsigned_type(itemsize(x.dtype())), {x}).astype(u64);
  return is_float(x.dtype()) ? where(x != x, trace::constant(1, u64), bits) : bits;  // a NaN's payload may vary
}

Values integer_results(const Value& x, const Value& y) {
  const DType type = x.dtype();
  const Value count = y & (bit_width(type) - 1), divisor = where(y == 0 || ~y == 0, trace::constant(7, type), y);
  Values out;
  for (const Op op : {Op::add, Op::sub, Op::mul, Op::bit_and, Op::bit_or, Op::bit_xor})
    out.push_back(emit(op, type, {x, y}));
  for (const Op op : {Op::div, Op::rem}) out.push_back(emit(op, type, {x, divisor}));
  for (const Op op : {Op::shl, Op::shr}) out.push_back(emit(op, type, {x, count}));
  for (const Op op : {Op::neg, Op::clz, Op::popcount}) out.push_back(emit(op, type, {x}));
  if (type == u32) out.push_back(emit(Op::mul_high, type, {x, y}));
  out.push_back(x + 1 > x);  // which a C compiler takes to be true
  out.push_back(x ^ trace::constant_bits(sign_bit(type), type));
  return out;
}

Values float_results(const Value& x, const Value& y) {
  const DType type = x.dtype();
  Values out;
  for (const Op op : {Op::add, Op::sub, Op::mul}) out.push_back(emit(op, type, {x, y}));
  for (const Op op : {Op::neg, Op::abs, Op::floor, Op::ceil, Op::trunc, Op::rint}) out.push_back(emit(op, type, {x}));
  out.push_back(out[2] - x);  // the product has another use, so this rounds twice
  out.push_back(emit(Op::fma, type, {x, y, -out[2]}));
  out.push_back(x * trace::constant(-0.0, type));
  out.push_back(x + trace::constant(0.1, type));
  return out;
}

TEST_P(Lowered, ComputesEachOperationAsTheReferenceDoes) {
  constexpr std::int64_t items = 256, rows = 300;
  std::vector<std::uint64_t> data(items * rows);
  std::mt19937_64 random(1);
  const std::uint64_t edges[] = {0,      1,          ~0ULL,      0x7F,      0x80,      0x7FFF,
                                 0x8000, 0x7FFFFFFF, 0x80000000, ~0ULL / 2, 1ULL << 63};
  for (std::size_t i = 0; i < items; ++i) {
    data[i] = i < 121 ? edges[i % 11] : random() >> random() % 64;
    data[items + i] = i < 121 ? edges[i / 11] : random();
  }
  const auto body = [&](const Memory& memory) {
    const Value i = position(Op::global_id), a = memory.load(i), b = memory.load(i + items);
    std::int64_t row = 2;
    for (const DType type : {i8, u8, i16, u16, i32, u32, i64, u64, f32, f64}) {
      const auto operand = [&](const Value& bits) {
        return is_float(type) ? bits.astype(i32).astype(type) * 0.25 : bits.astype(type);
      };
      const Value x = operand(a), y = operand(b);
      Values results = is_float(type) ? float_results(x, y) : integer_results(x, y);
      for (const Op op : {Op::eq, Op::ne, Op::lt, Op::le}) results.push_back(emit(op, boolean, {x, y}));
      for (const DType to : {i8, u16, i32, u64, f32, f64}) results.push_back(x.astype(to));
      for (const Value& result : results) memory.store(i + items * row++, as_bits(result));
    }
    ASSERT_LE(row, rows);
  };
  const Extent extent{{items, 1, 1}, {16, 1, 1}};
  const auto expected = run_body(device("reference"), "operations", data, extent, body);
  const auto got = run_body(default_device(), "operations", data, extent, body);
  for (std::size_t i = 0; i < got.size(); ++i)
    ASSERT_EQ(got[i], expected[i]) << "row " << i / items << ", item " << i % items;
}

TEST_P(Lowered, SeesAStoreThroughAnyTypeAndEitherBindingOfABuffer) {
  const auto got =
      run_on<std::uint32_t>(default_device(), "*/ aliases \"\n#error", {0, 0, 0, 0}, [](Launch& launch, auto block) {
        launch.buffer(block, i8);  // a slot that the kernel leaves unused
        const runtime::BufferSlot words = launch.buffer(block, u32), floats = launch.buffer(block, f32);
        const runtime::NumberSlot zero = launch.integer(0, i32);
        launch.run({}, [&] {
          (*words).store(0, 5);
          (*floats).store(*zero, 1.0);
          (*words).store(1, (*words).load(0));
          Memory((*words).id(), u16).store(*zero + 2, 7);
          (*words).store(2, (*words).load(1));
          (*words).store(3, (*words).load(*zero + (1 << 30), *zero != 0) + 9);
          (*words).store(*zero - (1 << 30), 1, *zero != 0);
        });
      });
  EXPECT_THAT(got, testing::ElementsAre(0x3F800000, 0x3F800007, 0x3F800007, 9));
}

TEST_P(Lowered, TakesMoreNumbersThanFitAmongTheParameters) {
  constexpr int count = 200;
  const auto got = run_on<std::int64_t>(default_device(), "numbers", {0}, [](Launch& launch, auto block) {
    const runtime::BufferSlot out = launch.buffer(block, i64);
    std::vector<runtime::NumberSlot> numbers;
    for (int i = 1; i <= count; ++i)
      numbers.push_back(launch.integer(-(i % 100), std::array{i8, i16, i32, i64}[i % 4]));
    launch.run({}, [&] {
      Value sum = trace::constant(0, i64);
      for (const runtime::NumberSlot& number : numbers) sum += (*number).astype(i64);
      (*out).store(0, sum);
    });
  });
  EXPECT_EQ(got[0], -9900);
}

TEST_P(Lowered, RunsGridsAndGroupsPastAGpusAxisLimits) {
  const auto number_items = [](std::string_view name, const Extent& extent) {
    const auto [x, y, z] = extent.items;
    std::vector<int> expected(static_cast<std::size_t>(x * y * z));
    const auto got = run_body(default_device(), name, expected, extent, [](const Memory& memory) {
      const auto id = [](int axis) { return position(Op::global_id, axis); };
      const Value i = (id(2) * position(Op::global_size, 1) + id(1)) * position(Op::global_size, 0) + id(0);
      memory.store(i, memory.load(i) + i);
    });
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_TRUE(got == expected) << x << " by " << y << " by " << z;
  };
  number_items("long", {{1, 70000, 2}});
  number_items("long", {{2, 1, 70000}});
  if (default_device().capabilities().max_group >= 256) number_items("deep", {{3, 2, 200}, {2, 1, 128}});
}

TEST_P(Lowered, SharesValuesWithinAGroup) {
  const std::int64_t group = std::min<std::int64_t>(64, default_device().capabilities().max_group);
  std::vector<std::int64_t> data(static_cast<std::size_t>(2 * group)), expected;
  std::iota(data.begin(), data.end(), 0);
  for (std::int64_t& each : data) each *= -0x100000001;
  for (std::int64_t i = 0; i < 2 * group; ++i)
    expected.push_back(data[(i ^ (group - 1)) ^ (group > 1 ? 1 : 0)] + 3 * (i % 4));
  const auto got =
      run_body(default_device(), "share", data, Extent::of_groups({2, 1, 1}, group, 0), [&](const Memory& memory) {
        const Value i = position(Op::global_id), item = position(Op::local_id);
        const Memory shared = Memory::local(group, i64), own = Memory::private_(4, i16);
        for_(0, 4, [&](const Value& k) { own.store(k, 3 * k); });
        shared.store(item, memory.load(i));
        trace::group_barrier();
        const Value lane = (item ^ 1) & (position(Op::subgroup_size) - 1);
        memory.store(i, trace::shuffle(shared.load(group - 1 - item), lane) + own.load(i & 3));
      });
  EXPECT_THAT(got, ElementsAreArray(expected));
}

template <class T>
void expect_atomics() {
  constexpr int items = 96;
  constexpr T big = T{1} << (8 * sizeof(T) - 2);
  const std::int64_t group = std::min<std::int64_t>(32, default_device().capabilities().max_group);
  const auto got = run_body<T>(
      default_device(), "atomics", {big, 5, 5, 0, 0, 0, 0}, {{items, 1, 1}, {group, 1, 1}, true},
      [](const Memory& memory) {
        const Value i = position(Op::global_id).astype(dtype_of<T>);
        memory.atomic(ir::Atomic::add, 0, i);
        memory.atomic(ir::Atomic::min, 1, i - 1);
        memory.atomic(ir::Atomic::max, 2, i - 1);
        memory.atomic(ir::Atomic::add, 4, memory.atomic(ir::Atomic::exchange, 3, i + 1));
        memory.atomic(ir::Atomic::add, 6, (memory.compare_exchange(5, i * 0, i * 0 + big) == 0).astype(dtype_of<T>));
      });
  EXPECT_EQ(got[0], big + items * (items - 1) / 2);
  EXPECT_EQ(got[1], std::is_signed_v<T> ? T(-1) : T{0});
  EXPECT_EQ(got[2], std::is_signed_v<T> ? T{items - 2} : T(-1));
  EXPECT_EQ(got[3] + got[4], T{items * (items + 1) / 2});
  EXPECT_EQ(got[5], big);
  EXPECT_EQ(got[6], T{1});
}

TEST_P(Lowered, HasAllFiveAtomics) {
  expect_atomics<std::int32_t>();
  expect_atomics<std::uint32_t>();
  if (!runtime::state_of(default_device()).target.atomics_64) return;
  expect_atomics<std::int64_t>();
  expect_atomics<std::uint64_t>();
}

TEST_P(Lowered, CallsFunctionsWithSeveralResults) {
  const auto body = [](const Memory& memory) {
    const Value i = position(Op::global_id);
    Values pair{memory.load(i), i.astype(u32)};
    for (int call = 0; call < 12; ++call) {
      pair = trace::call("mix up", pair, [](Values x) {
        for (int round = 1; round <= 100; ++round) x = {x[1] * 3 + round, x[0] ^ x[1]};
        return x;
      });
    }
    memory.store(i, pair[0] + pair[1]);
  };
  const std::vector<std::uint32_t> data{1, 20, 300, 4000};
  EXPECT_EQ(run_body(default_device(), "calls", data, {{4, 1, 1}}, body),
            run_body(device("reference"), "calls", data, {{4, 1, 1}}, body));
}

}  // namespace
}  // namespace weft
