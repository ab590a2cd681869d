// The jobs of scripts/check-network, for four ranks.
//   traffic      times three workloads, and holds their bytes against the manual's formulas
//   save PATH    saves ever newer arrays of equal elements, as tiles and as pencils by turns, until it is stopped
//   whole PATH   succeeds if the file is one such array; it runs alone
#include <chrono>
#include <cstdio>
#include <weft/tiles/pencil.hpp>

using namespace weft;

namespace {

/// `work` gives the bytes that this rank has sent. Whether all ranks' are within `slack` of the formula's.
bool measure(const char* name, double formula, double slack, const std::function<std::int64_t()>& work) {
  work();  // compiles
  const auto start = std::chrono::steady_clock::now();
  auto bytes = static_cast<double>(work());
  MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0)
    std::printf("%-8s %6.2f s  %7.2f MB sent  %7.2f MB by the formula\n", name, seconds.count(), bytes / 1e6,
                formula / 1e6);
  return std::abs(bytes - formula) <= slack * formula;
}

bool traffic(const tiles::Runtime& runtime) {
  constexpr std::int64_t n = 2048;
  constexpr double matrix = 4.0 * n * n;
  Rng rng(1);
  const auto a = tiles::normal(rng, {n, n}, f32, {128, 128}), b = tiles::ones({n}, f32, {128});
  const auto sent_by = [&](const std::function<tiles::TiledArray()>& work) {
    return [&, work] {
      runtime.wait();
      const std::int64_t before = runtime.progress().bytes_sent;
      work();
      runtime.wait();
      return runtime.progress().bytes_sent - before;
    };
  };
  const bool product = measure("matmul", 2 * matrix, 0, sent_by([&] { return matmul(a, a); }));
  const bool solved = measure("solve", 3.25 * matrix, 0.15, sent_by([&] { return solve(a, b); }));
  using T = pencil::Transform;
  const pencil::Plan plan(MPI_COMM_WORLD, {128, 128, 128}, {T::fft, T::fft, T::rfft}, f64, cpu(), {{4}});
  const bool transformed = measure("fft", 0.75 * 16 * 128 * 128 * 65, 0, [&] {
    plan.reset_report();
    plan.forward(ones(plan.input_decomposition().local_shape(), f64));
    std::int64_t bytes = 0;
    for (const pencil::StageReport& stage : plan.report().forward) bytes += stage.bytes_sent;
    return bytes;
  });
  return product && solved && transformed;
}

[[noreturn]] void save_for_ever(const tiles::Runtime& runtime, const char* path) {
  const Shape shape{1024, 1024};
  const pencil::Decomposition rows(MPI_COMM_WORLD, shape, {0});
  for (int round = 1;; ++round) {
    const tiles::TiledArray x = tiles::full(shape, round, f32, {256, 256});
    round % 2 == 0 ? tiles::save(path, x) : pencil::save(path, tiles::to_pencil(x, rows));
    if (runtime.rank() == 0) std::printf("saved %d\n", round);
    std::fflush(stdout);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string job = argc > 1 ? argv[1] : "";
  if (job == "whole" && argc > 2) {
    const Array x = load(argv[2]);
    return (min(x) == max(x) && min(x) > 0).item<bool>() ? 0 : 1;
  }
  const tiles::Runtime runtime;
  if (job == "save" && argc > 2) save_for_ever(runtime, argv[2]);
  return job == "traffic" && runtime.ranks() == 4 && traffic(runtime) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
