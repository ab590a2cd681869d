#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <weft/weft.hpp>

#include "support/devices.hpp"

namespace weft::test {
namespace {

WEFT_SUITE(Sorting);

// Each length lies at an edge of a vector, a tile or a schedule.
TEST_P(Sorting, KeepsZerosAndNansInTheirOrderAtEveryLength) {
  std::mt19937 random(5);
  const std::vector<std::uint32_t> special{0x80000000, 0,          0x7FC00001, 0xFFC00002,
                                           0x7F800000, 0xFF800000, 1,          0x3F800000};
  for (const std::size_t length : {2, 16, 17, 33, 97, 257, 1025, 3000, 32'768, 32'769, 70'001}) {
    if (length > 3000 && GetParam() != "cpu") continue;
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

}  // namespace
}  // namespace weft::test
