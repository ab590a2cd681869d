// Kernels on `cpu` in which each work item gathers or scatters several fields of a record of its own.
#include <algorithm>
#include <numeric>
#include <random>

#include "support/arrays.hpp"

namespace weft::test {
namespace {

TEST(Records, GiveEachItemItsFieldsInAnyOrderAndUnderAnyMask) {
  const DeviceScope scope(cpu());
  constexpr int records = 12, items = 77;
  std::mt19937 random(1);
  for (const DType type : {u8, i16, f32, f64}) {
    for (const int width : {3, 4, 5, 7, 10}) {
      std::vector<int> fields(width), chosen(items);
      std::iota(fields.begin(), fields.end(), 0);
      if (width == 10) std::erase(fields, 5);  // which leaves two runs
      std::ranges::shuffle(fields, random);
      // An item that looks nothing up has an index far outside the table.
      for (int& record : chosen) record = random() % 4 == 0 ? -50'000'000 : static_cast<int>(random() % records);
      const Kernel look_up("look_up", [&](Ref found, Ref table, Ref indices) {
        const Value i = global_id(), record = indices(i);
        if_(record >= 0, [&] {
          Values read;
          for (const int field : fields) read.push_back(table(record, field));
          for (std::size_t k = 0; k < fields.size(); ++k) found(i, fields[k]) = read[k];
        });
      });
      const Array found = zeros({items, width}, type);
      look_up({{items}}, found, counting({records, width}, type), asarray(chosen));
      std::vector<double> expected(std::size_t{items} * width);
      for (int i = 0; i < items; ++i) {
        for (const int field : fields) expected[i * width + field] = chosen[i] < 0 ? 0 : chosen[i] * width + field;
      }
      EXPECT_THAT(found, HasElements(expected)) << type << ", " << width << " fields";
    }
  }
}

TEST(Records, TakeEachItemsFieldsUnderAnyMaskAndLeaveTheirNeighboursAlone) {
  const DeviceScope scope(cpu());
  constexpr int items = 77, width = 23;
  std::vector<int> shuffled(items), own(items);
  std::iota(own.begin(), own.end(), 0);
  for (int i = 0; i < items; ++i) shuffled[i] = i % 5 == 3 ? -50'000'000 : i * 10 % items;
  for (const DType type : {u8, f32, f64}) {
    for (const int count : {3, 4, 7, 21}) {
      for (const bool is_shuffled : {false, true}) {
        const Kernel write("write", [&](Ref table, Ref indices) {
          const Value i = global_id(), record = is_shuffled ? Value(indices(i)) : i;
          if_(record >= 0, [&] {
            for (int field = 1; field <= count; ++field) table(record, field) = 2 * i + field;
          });
        });
        const std::vector<int>& records = is_shuffled ? shuffled : own;
        const Array table = zeros({items, width}, type);
        write({{items}}, table, asarray(records));
        std::vector<double> expected(std::size_t{items} * width);
        for (int i = 0; i < items; ++i) {
          for (int field = 1; field <= count && records[i] >= 0; ++field)
            expected[records[i] * width + field] = 2 * i + field;
        }
        EXPECT_THAT(table, HasElements(expected)) << type << ", " << count << " fields, shuffled " << is_shuffled;
      }
    }
  }
}

TEST(Records, AFieldThatIsWrittenBetweenTheLoadsIsReadAfterwards) {
  const DeviceScope scope(cpu());
  const Kernel kernel("kernel", [](Ref found, Ref table, Ref indices) {
    const Value i = global_id(), record = indices(i), first = table(record, 0), second = table(record, 1);
    table(record, indices(i) % 2 + 2) = 100;
    found(i) = first + second + table(record, 2) + table(record, 3);
  });
  const Array found = zeros({4});
  kernel({{4}}, found, counting({4, 4}), array_of({3, 0, 2, 1}, i32));
  EXPECT_THAT(found, HasElements(12 + 13 + 14 + 100, 0 + 1 + 100 + 3, 8 + 9 + 100 + 11, 4 + 5 + 6 + 100));
}

}  // namespace
}  // namespace weft::test
