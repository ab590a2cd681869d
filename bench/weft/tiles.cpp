// The tiled workloads, in one process. Like Dask's, their times include gathering the result.
#include <weft/tiles.hpp>

#include "side.hpp"

using namespace weft;

int main(int argc, char** argv) {
  const std::string workload = argc > 1 ? argv[1] : "";
  constexpr std::int64_t n = 4096;
  const Shape tile{1024, 1024};
  const tiles::Runtime runtime({default_device()});
  if (workload == "tiled_gemm") {
    const auto b = tiles::distribute(input(1, {n, n}), tile);
    time_weft(workload, [&] { return matmul(b, b.T()).gather(); });
  } else if (workload == "tiled_cholesky") {
    const auto a = tiles::distribute(input(1, {n, n}) + 128 * eye(n), tile);
    time_weft(workload, [&] { return cholesky(a).gather(); });
  } else if (workload == "tiled_solve") {
    const auto a = tiles::distribute(input(1, {n, n}) + 128 * roll(eye(n), 1000, {1}), {512, 512});
    const auto b = tiles::distribute(input(2, {n, 16}), {512, 16});
    time_weft(workload, [&] { return solve(a, b).gather(); });
  } else if (workload == "tasks") {
    using Inputs = std::vector<Array>;
    const tiles::Future first = tiles::spawn("first", [](const Inputs&) { return ones({1}); });
    time_weft(workload, [&] {
      tiles::Future last = first;
      for (int i = 0; i < 1000; ++i) last = tiles::spawn("step", [](const Inputs& in) { return in[0]; }, {last});
      return last.fetch();
    });
  } else {
    return 2;
  }
}
