// Atomics of every type, where many items meet on neighbouring elements.
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/columns.hpp"
#include "support/devices.hpp"

namespace weft::test {
namespace {

using ir::Atomic;
using ir::Op;
using trace::Memory;

constexpr int group = 32, items = 3 * group, bins = 3;

Bits element(const Column& column, DType type, int index) {
  Bits bits = 0;
  std::memcpy(&bits, reinterpret_cast<const char*>(column.data()) + index * itemsize(type), itemsize(type));
  return bits;
}

double number(const Column& column, DType type, int index) {
  return decode_float(convert(element(column, type, index), type, f64), f64);
}

/// The elements from `first` on: `bins` each for add, min, max, exchange and compare_exchange, and one to stay as it
/// is.
constexpr int elements = 5 * bins + 1;

/// Item i works on bin i % bins with the number i / bins + 1. It reports what add, exchange and compare_exchange saw.
Values contend(const Memory& memory, const Value& i) {
  const Value bin = i % bins, mine = i / bins + 1;
  memory.atomic(Atomic::min, bins + bin, is_unsigned(memory.dtype()) ? mine : -mine);
  memory.atomic(Atomic::max, 2 * bins + bin, mine);
  return {memory.atomic(Atomic::add, bin, 1), memory.atomic(Atomic::exchange, 3 * bins + bin, mine),
          memory.compare_exchange(4 * bins + bin, 0, mine)};
}

void expect_outcome(const Column& memory, const Column& seen, DType type, int count) {
  const int rounds = count / bins;
  for (int bin = 0; bin < bins; ++bin) {
    const auto at = [&](int operation) { return number(memory, type, operation * bins + bin); };
    std::vector<double> added{at(0)}, exchanged{at(3)}, compared, wanted(rounds + 1);
    for (int i = bin; i < count; i += bins) {
      added.push_back(number(seen, i32, 3 * i));
      exchanged.push_back(number(seen, i32, 3 * i + 1));
      compared.push_back(number(seen, i32, 3 * i + 2));
    }
    std::iota(wanted.begin(), wanted.end(), 0);
    std::ranges::sort(added);
    std::ranges::sort(exchanged);
    EXPECT_EQ(added, wanted);
    EXPECT_EQ(exchanged, wanted);
    EXPECT_EQ(at(1), is_unsigned(type) ? 0 : -rounds);
    EXPECT_EQ(at(2), rounds);
    EXPECT_EQ(std::ranges::count(compared, 0), 1);
    EXPECT_EQ(std::ranges::count(compared, at(4)), rounds - 1);
  }
  EXPECT_EQ(element(memory, type, elements - 1), 0);
}

class Atomics : public OnEveryDevice {
 protected:
  /// Each type has two buffers: its elements, and what the items saw.
  static void check(const Device& device, const std::vector<DType>& types, bool local) {
    const int count = local ? group - group % bins : items;
    const auto body = [&] {
      const Value i = trace::position(Op::global_id);
      for (std::uint32_t k = 0; k < types.size(); ++k) {
        const Memory global = Memory::buffer(2 * k, types[k]), seen = Memory::buffer(2 * k + 1, i32);
        const Memory memory = local ? Memory::local(elements, types[k]) : global;
        if (local) memory.store(i, 0, i < elements);
        if (local) trace::group_barrier();
        const Values old = contend(memory, i);
        for (int j = 0; j < 3; ++j) seen.store(3 * i + j, old[j]);
        if (local) trace::group_barrier();
        if (local) global.store(i, memory.load(i, i < elements), i < elements);
      }
    };
    const Columns after =
        run_on_columns(device, {{count, 1, 1}, {group, 1, 1}}, Columns(2 * types.size(), Column(2 * items)), body);
    for (std::size_t k = 0; k < types.size(); ++k) {
      SCOPED_TRACE(testing::Message() << types[k] << (local ? " in local memory on " : " on ") << device);
      expect_outcome(after[2 * k], after[2 * k + 1], types[k], count);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(On, Atomics, testing::ValuesIn(device_specs()), name_of_spec);

TEST_P(Atomics, WorkOnEveryType) {
  check(default_device(), {i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64}, false);
  check(default_device(), {i8, f16, f32, f64}, true);
}

TEST_P(Atomics, WorkWithout64BitTypes) {
  check(restricted("no-i64"), {i64, f64}, true);
  check(restricted("no-f64"), {f64}, false);
  for (const bool local : {false, true}) check(restricted("no-i64,no-f64"), {u64, f64}, local);
}

TEST_P(Atomics, LoseNothingAmongManyGroups) {
  constexpr std::uint64_t count = 20'000, step = 0xC000'0001;
  const Columns after =
      run_on_columns(restricted("no-i64"), {{count, 1, 1}, {group, 1, 1}}, {{0, 0}, {0}, {0}, {0}}, [] {
        const Value i = trace::position(Op::global_id);
        Memory::buffer(0, i64).atomic(Atomic::add, 0, step);  // which carries, and needs no lock
        Memory::buffer(0, i64).atomic(Atomic::add, 1, -i);
        Memory::buffer(1, f64).atomic(Atomic::add, 0, 0.5);
        Memory::buffer(2, u16).atomic(Atomic::add, i % 4, 1);
        Memory::buffer(3, c64).atomic(Atomic::add, 0, make_complex(1.0, -2.0));
      });
  EXPECT_THAT(after[0], testing::ElementsAre(count * step, -(count * (count - 1) / 2)));
  EXPECT_EQ(number(after[1], f64, 0), count / 2);
  EXPECT_EQ(after[2][0], count / 4 * 0x0001'0001'0001'0001);
  EXPECT_EQ(number(after[3], f32, 0), count);
  EXPECT_EQ(number(after[3], f32, 1), -2.0 * count);
}

TEST_P(Atomics, PassNaNThroughMinAndMax) {
  const Columns after = run_on_columns(default_device(), {{items, 1, 1}, {group, 1, 1}}, {{0}}, [] {
    const Value i = trace::position(Op::global_id), x = where(i == 40, std::nan(""), i.astype(f32));
    Memory::buffer(0, f32).atomic(Atomic::min, 0, x);
    Memory::buffer(0, f32).atomic(Atomic::max, 1, x);
  });
  EXPECT_TRUE(std::isnan(number(after[0], f32, 0)) && std::isnan(number(after[0], f32, 1)));
}

TEST_P(Atomics, OnlyAddComplexNumbers) {
  const auto body = [] { Memory::buffer(0, c64).atomic(Atomic::exchange, 0, 1); };
  EXPECT_THAT([&] { run_on_columns(default_device(), {}, {{0}}, body); }, ThrowsWith<Unsupported>("c64", "add"));
}

}  // namespace
}  // namespace weft::test
