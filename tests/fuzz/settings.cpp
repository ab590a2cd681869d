// Each line of the input sets one variable: its first byte says which, and the rest is the value.
#include "base/settings.hpp"

#include <array>
#include <sstream>
#include <weft/process.hpp>

#include "fuzz.hpp"

void weft::test::fuzz(const std::string& input) {
  constexpr std::array names{"WEFT_THREADS",
                             "WEFT_CHECK",
                             "WEFT_PROFILE",
                             "WEFT_TF32",
                             "WEFT_DISABLE",
                             "WEFT_DUMP",
                             "WEFT_CACHE_BYTES",
                             "WEFT_CACHE_DIR",
                             "MPI_LOCALRANKID",
                             "MPI_LOCALNRANKS",
                             "SLURM_LOCALID",
                             "SLURM_NODEID",
                             "SLURM_STEP_TASKS_PER_NODE"};
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread
  std::array<std::string, names.size()> entries;  // putenv, since setenv never frees
  std::istringstream lines(input);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    const std::size_t which = static_cast<std::uint8_t>(line[0]) % names.size();
    entries[which] = names[which] + ('=' + line.substr(1));
  }
  for (std::string& entry : entries) {
    if (!entry.empty()) putenv(entry.data());
  }
  accepts<ValueError>([] {
    const Settings read = read_settings();
    require(read.threads >= 0 && read.threads <= 4096 && read.cache_bytes >= 0, "the numbers are in range");
  });
  const std::optional<LocalRank> place = local_rank();
  require(!place || (place->rank >= 0 && place->rank < place->ranks), "a rank is one of the ranks");
  for (const char* name : names) unsetenv(name);
  // NOLINTEND(concurrency-mt-unsafe)
}
