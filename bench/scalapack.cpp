// tiled_solve with ScaLAPACK's psgesv, on a row of ranks. It works in place, so each call first copies its operands.
#include <mpi.h>

#include "harness.hpp"
#include "shared_clock.hpp"

// NOLINTBEGIN(readability-identifier-naming): the library's names
extern "C" {
void Cblacs_get(int context, int what, int* value);
void Cblacs_gridinit(int* context, const char* order, int rows, int columns);
void psgesv_(const int* n, const int* columns, float* a, const int* a_row, const int* a_column, const int* a_layout,
             int* pivots, float* b, const int* b_row, const int* b_column, const int* b_layout, int* info);
}
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr int n = 4096, sides = 16, block = 128, one = 1;

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0, context = 0, info = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Cblacs_get(0, 0, &context);
  Cblacs_gridinit(&context, "R", 1, ranks);

  // Columns are dense, and their blocks go round the ranks. The first rank has all of the right-hand side.
  std::vector<float> own, right(n * sides);
  for (int j = 0; j < n; ++j) {
    for (int i = 0; i < n && j / block % ranks == rank; ++i)
      own.push_back(2 * uniform(1, i * n + j) - 1 + ((i + 1000) % n == j ? 128.0F : 0.0F));
  }
  for (int i = 0; i < n * sides; ++i) right[i % sides * n + i / sides] = 2 * uniform(2, i) - 1;
  const int a_layout[]{1, context, n, n, block, block, 0, 0, n},
      b_layout[]{1, context, n, sides, block, block, 0, 0, n};
  std::vector<float> a, b;
  std::vector<int> pivots(n + block);
  const double seconds = median_seconds(
      [&] {
        a = own;
        b = right;
        psgesv_(&n, &sides, a.data(), &one, &one, a_layout, pivots.data(), b.data(), &one, &one, b_layout, &info);
      },
      shared_clock);

  const Buffer<float> x(n * sides);
  for (int i = 0; i < n * sides; ++i) x[i] = b[i % sides * n + i / sides];
  if (rank == 0) report("tiled_solve", "scalapack", seconds, x);
  MPI_Finalize();
  return info == 0 ? 0 : 1;
}
