// What is derived from a kernel's costs, and their table.
#include <algorithm>
#include <array>
#include <ostream>
#include <weft/analysis.hpp>

#include "base/text.hpp"

namespace weft {
namespace {

std::string finding(const LineCost& cost) {
  if (cost.kind == LineCost::Kind::branch) return cat("diverges in ", cost.divergent, " of ", cost.requests, " runs");
  if (cost.kind == LineCost::Kind::local_load || cost.kind == LineCost::Kind::local_store)
    return cost.conflict_ways > 1 ? cat(cost.conflict_ways, "-way bank conflict") : "no bank conflict";
  if (cost.sectors_fetched == 0) return "shares the sectors of an earlier line";
  return cat("uses ", cost.sectors_used, " of ", cost.sectors_fetched, " sectors (",
             100 * cost.sectors_used / cost.sectors_fetched, "%)");
}

}  // namespace

double KernelAnalysis::sector_efficiency() const {
  std::int64_t used = 0, fetched = 0;
  for (const LineCost& cost : lines) {
    used += cost.sectors_used;
    fetched += cost.sectors_fetched;
  }
  return fetched == 0 ? 1 : static_cast<double>(used) / static_cast<double>(fetched);
}

std::int64_t KernelAnalysis::worst_conflict() const {
  std::int64_t worst = 1;
  for (const LineCost& cost : lines) worst = std::max(worst, cost.conflict_ways);
  return worst;
}

std::ostream& operator<<(std::ostream& out, const KernelAnalysis& analysis) {
  constexpr std::array kinds{"global load ", "global store", "local load  ", "local store ", "branch      "};
  std::size_t width = 0;
  for (const LineCost& cost : analysis.lines) width = std::max(width, cost.line.size());
  out << cat(analysis.items, " items on ", analysis.target, ": warps of ", analysis.warp, ", sectors of ",
             analysis.sector_bytes, " bytes, ", analysis.banks, " banks\n");
  for (const LineCost& cost : analysis.lines) {
    out << cat(cost.line, std::string(width - cost.line.size() + 2, ' '), kinds.at(static_cast<std::size_t>(cost.kind)),
               "  ", finding(cost), '\n');
  }
  return out;
}

}  // namespace weft
