#include "tiles/world.hpp"

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <sstream>
#include <weft/error.hpp>
#include <weft/process.hpp>

#include "tiles/speeds.hpp"
#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

std::atomic<bool> occupied = false;

void check(int status, const char* call) {
  if (status != MPI_SUCCESS) refuse<Error>("Runtime", call, " failed with the code ", status);
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  check(question(&answer), "a query of MPI's state");
  return answer != 0;
}

/// MPI cannot start twice, so it ends with the process and not with a Runtime. Finalising waits for all ranks: one that
/// exits in the midst of its work must leave without, which makes the launcher end the job.
void end_mpi() {
  int ended = 0;
  if (!occupied && MPI_Finalized(&ended) == MPI_SUCCESS && ended == 0) MPI_Finalize();
}

/// False for a process on its own, which is spared the time that MPI takes to start.
bool start_mpi() {
  if (ask(MPI_Finalized)) refuse<Error>("Runtime", "MPI has been finalised");
  if (ask(MPI_Initialized)) return true;
  if (!local_rank()) return false;
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init_thread");
  std::atexit(end_mpi);
  return true;
}

std::vector<std::string> from_every_rank(const std::string& own) {
  int ranks = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &ranks), "MPI_Comm_size");
  const int own_size = static_cast<int>(own.size());
  std::vector<int> sizes(ranks), starts(ranks);
  check(MPI_Allgather(&own_size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD), "MPI_Allgather");
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::string joined(starts.back() + sizes.back(), '\0');
  check(MPI_Allgatherv(own.data(), own_size, MPI_CHAR, joined.data(), sizes.data(), starts.data(), MPI_CHAR,
                       MPI_COMM_WORLD),
        "MPI_Allgatherv");
  std::vector<std::string> texts(ranks);
  for (int rank = 0; rank < ranks; ++rank) texts[rank] = joined.substr(starts[rank], sizes[rank]);
  return texts;
}

std::vector<std::string> checked_specs(const std::string& lines, std::size_t rank) {
  std::vector<std::string> specs;
  std::istringstream in(lines);
  for (std::string spec; std::getline(in, spec);) {
    if (std::ranges::count(specs, spec) > 0) refuse<ValueError>("Runtime", "rank ", rank, " lists ", spec, " twice");
    specs.push_back(spec);
  }
  if (specs.empty() || specs.size() > most_devices)
    refuse<ValueError>("Runtime", "rank ", rank, " lists ", specs.size(), " devices; give 1 to ", most_devices);
  return specs;
}

}  // namespace

World::Occupancy::Occupancy() {
  if (occupied.exchange(true)) refuse<Error>("Runtime", "this process has one already");
}

World::Occupancy::~Occupancy() { occupied = false; }

World::World(std::vector<Device> own_devices) : devices(std::move(own_devices)) {
  std::vector<std::string> lists(1);
  for (const Device& device : devices) lists[0] += device.spec() + '\n';
  const bool has_mpi = start_mpi();
  if (has_mpi) {
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank), "MPI_Comm_rank");
    lists = from_every_rank(lists[0]);
  }
  for (const std::string& list : lists) specs.push_back(checked_specs(list, specs.size()));

  // Every rank deals every tile, and so must see the same speeds.
  const std::vector<double> own = measured_speeds(devices);
  lists = {std::string(reinterpret_cast<const char*>(own.data()), own.size() * sizeof(double))};
  for (const std::string& bytes : has_mpi ? from_every_rank(lists[0]) : lists)
    std::memcpy(speeds.emplace_back(bytes.size() / sizeof(double)).data(), bytes.data(), bytes.size());
}

}  // namespace weft::tiles::detail
