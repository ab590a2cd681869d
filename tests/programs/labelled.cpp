// A user's program whose profile has regions, and a loop that vmap falls back on.
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

int main() {
  try {
    const Array x = asarray(std::vector{1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}, {3, 2});
    const ArrayFunction step = compile([](const std::vector<Array>& in) {
      const ProfileRegion inner("totals");
      return std::vector{cumulative_sum(in[0], 1)};
    });
    for (int i = 0; i < 4; ++i) {
      const ProfileRegion outer("training");
      step({x});
    }
    const Kernel doubling("doubling", [](Ref row) { row(global_id()) = row(global_id()) * 2; });
    const ArrayFunction each = vmap([&](const std::vector<Array>& in) {
      const Array row = in[0].copy();
      doubling({{2}}, row);
      return std::vector{row};
    });
    std::printf("%g\n", sum(tanh(each({x})[0])).item<double>());
  } catch (const std::exception& error) {
    std::printf("error %s\n", error.what());
    return 1;
  }
}
