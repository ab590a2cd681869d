// A user's program for tests that need a process of their own. It prints results, and then what they took.
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <weft/weft.hpp>

using namespace weft;

namespace {

/// Destroyed after `main`, and after whatever the library made later.
struct Survivor {
  ~Survivor() {
    if (!stored.has_value()) return;
    try {
      std::printf("at exit %g\n", stored.item<double>());
      std::printf("and then %g\n", pending.item<double>());
    } catch (const std::exception& error) {
      std::printf("refused: %s\n", error.what());
    }
  }
  Array stored, pending;
} survivor;

}  // namespace

int main(int argc, char** argv) {
  try {
    const Array x = Rng(1).uniform({argc > 1 ? std::stoll(argv[1]) : 100}).eval();
    std::printf("results %a %a\n", sum(x * x).item<double>(), cumulative_sum(x, 0)(-1).item<double>());
    std::error_code error;
    const std::filesystem::directory_iterator threads("/proc/self/task", error);
    std::printf("threads %td\n", std::distance(threads, {}));
    std::printf("device %s\n", x.device().spec().c_str());
    std::printf("compiles %s\n", std::to_string(stats().compiles).c_str());
    survivor.stored = asarray<float>({21});
    survivor.pending = survivor.stored + 1;
  } catch (const std::exception& error) {
    std::printf("error %s\n", error.what());
    return 1;
  }
}
