// The clock of the programs that run on several ranks.
#pragma once

#include <mpi.h>

#include "harness.hpp"

/// The same reading on all ranks, taken once the last of them has arrived.
inline double shared_clock() {
  double time = now();
  MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return time;
}
