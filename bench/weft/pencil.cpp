// fft3d over MPI.
#include <weft/pencil.hpp>

#include "../shared_clock.hpp"
#include "side.hpp"

using namespace weft;
using T = pencil::Transform;

namespace {

void run(int rank) {
  const Shape shape{256, 256, 256};
  const pencil::Plan plan(MPI_COMM_WORLD, shape, {T::fft, T::fft, T::rfft}, f64);
  auto buffers = plan.allocate();
  auto& x = buffers.input;
  x.local().assign(input(1, shape, f64)(x.range(0), x.range(1), x.range(2)));
  const double seconds = median_seconds(
      [&] {
        plan.forward(x, buffers.output);
        plan.inverse(buffers.output, x);
        default_device().synchronize();
      },
      shared_clock);
  const Array unnormalised = x.gather() * count(shape);
  if (rank == 0) report_weft("fft3d", seconds, {unnormalised});
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  run(rank);
  MPI_Finalize();
}
