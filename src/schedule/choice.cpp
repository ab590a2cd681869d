#include "schedule/choice.hpp"

#include <utility>

namespace weft::ops {
namespace {

constinit thread_local ForcedSchedule* forced = nullptr;

}  // namespace

Schedule choose(std::initializer_list<Candidate> candidates) {
  for (const Candidate& each : candidates) {
    if (forced == nullptr || each.schedule != forced->schedule_ || !each.is_legal) continue;
    ++forced->uses_;
    return each.schedule;
  }
  for (const Candidate& each : candidates) {
    if (each.is_legal && each.pays) return each.schedule;
  }
  return (candidates.end() - 1)->schedule;
}

ForcedSchedule::ForcedSchedule(Schedule schedule) : schedule_(schedule), outer_(std::exchange(forced, this)) {}

ForcedSchedule::~ForcedSchedule() { forced = outer_; }

}  // namespace weft::ops
