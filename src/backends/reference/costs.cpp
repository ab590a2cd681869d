// The model follows the CUDA C++ Programming Guide, "Global Memory" and "Shared Memory". Accesses to one array with no
// branch between them count together, since a compiler joins neighbours into wide ones and a cache serves the rest.
#include "backends/reference/costs.hpp"

#include <algorithm>
#include <set>

#include "trace/tracer.hpp"

namespace weft::backends {
namespace {

using ir::Op;
using Kind = LineCost::Kind;

constinit thread_local CostCounter* innermost = nullptr;

constexpr std::int64_t banks = 32, bank_bytes = 4, widest_access = 16;
/// An item's first events after a barrier stand for the rest.
constexpr int most_events = 4096;

/// Calls `visit` with each run of elements that have the same `key`.
template <class T, class Key, class Visit>
void for_each_run(std::span<T> all, Key key, Visit visit) {
  for (auto first = all.begin(); first != all.end();) {
    const auto end = std::find_if(first, all.end(), [&](const auto& each) { return key(each) != key(*first); });
    visit(std::span<T>(first, end));
    first = end;
  }
}

}  // namespace

CostCounter::CostCounter(const Target& target, std::int64_t most_items)
    : totals_{target.name, target.max_subgroup, target.sector_bytes, banks},
      most_items_(most_items),
      outer_(std::exchange(innermost, this)) {}

CostCounter::~CostCounter() { innermost = outer_; }

CostCounter* CostCounter::current() { return innermost; }

KernelAnalysis CostCounter::analysis() const {
  KernelAnalysis all = totals_;
  for (const auto& [key, cost] : costs_) all.lines.push_back(cost);
  return all;
}

void CostCounter::start_launch(const ir::Kernel& kernel) {
  kernel_ = &kernel;
  launch_items_ = 0;
  events_.clear();
  runs_.clear();
  ends_loop_.clear();
  known_.assign(kernel.main.size(), nullptr);
  const ir::Structure structure(kernel.main);
  for (ir::Id id = 0, run = 0; id < kernel.main.size(); ++id) {
    const Op op = kernel.main[id].op;
    runs_.push_back(run);
    ends_loop_.push_back(op == Op::end && kernel.main[structure.parent[id]].op == Op::loop);
    if (ir::class_of(op) == ir::OpClass::control) ++run;
  }
}

bool CostCounter::start_group() {
  if (launch_items_ >= most_items_) return false;
  launch_items_ += kernel_->group_items();
  totals_.items += kernel_->group_items();
  items_.assign(static_cast<std::size_t>(kernel_->group_items()), {});
  return true;
}

void CostCounter::note(std::size_t item, ir::Id id, const Bits* registers) {
  const ir::Inst& inst = kernel_->main[id];
  Item& own = items_[item];
  const auto add = [&](std::int64_t value) {
    if (inst.site == ir::hidden_site || ++own.events > most_events) return;
    const auto warp = static_cast<std::size_t>(totals_.warp);
    const std::uint64_t path = hash_bytes(own.rounds.data(), own.rounds.size() * sizeof(std::uint64_t)).low;
    events_.push_back(
        {static_cast<std::uint32_t>(item / warp), runs_[id], path, id, static_cast<std::uint32_t>(item % warp), value});
  };
  if (inst.op == Op::loop) own.rounds.push_back(0);
  if (ends_loop_[id]) ++own.rounds.back();
  if (inst.op == Op::if_ || inst.op == Op::test) add(static_cast<std::int64_t>(registers[inst.args[0]]));
  if (inst.op == Op::test && registers[inst.args[0]] == 0) own.rounds.pop_back();
  const bool accesses = inst.op == Op::load || ir::writes_memory(inst.op);
  if (!accesses || kernel_->memories[inst.memory].space == ir::Space::private_) return;
  if (inst.condition() == ir::no_id || registers[inst.condition()] != 0)
    add(sign_extend(registers[inst.args[0]], kernel_->main[inst.args[0]].type) * itemsize(inst.type));
}

void CostCounter::settle() {
  std::ranges::sort(events_);
  std::vector<Request> requests;
  const auto place = [](const Event& event) { return std::tuple(event.warp, event.run, event.path); };
  for_each_run(Request(events_), place, [&](Request run) {
    requests.clear();
    for_each_run(run, std::mem_fn(&Event::id), [&](Request request) { requests.push_back(request); });
    count_run(requests);
  });
  events_.clear();
  for (Item& item : items_) item.events = 0;
}

LineCost& CostCounter::cost_of(Request request) {
  LineCost*& known = known_[request[0].id];
  if (known != nullptr) return *known;
  const ir::Inst& inst = inst_of(request);
  Kind kind = Kind::branch;
  if (ir::class_of(inst.op) == ir::OpClass::memory) {
    const bool is_local = kernel_->memories[inst.memory].space == ir::Space::local;
    kind = inst.op == Op::load ? (is_local ? Kind::local_load : Kind::global_load)
                               : (is_local ? Kind::local_store : Kind::global_store);
  }
  std::string line = trace::describe(inst.site), file = line.substr(0, line.rfind(':'));
  const int number = line.empty() ? 0 : std::stoi(line.substr(file.size() + 1));
  if (line.empty()) file = line = kind == Kind::branch ? kernel_->name : cat(kernel_->name, " @", inst.memory);
  known = &costs_.try_emplace({file, number, kind}, LineCost{line, kind}).first->second;
  return *known;
}

void CostCounter::count_run(std::vector<Request>& requests) {
  for (const Request request : requests) {
    LineCost& cost = cost_of(request);
    ++cost.requests;
    const auto differs = [&](const Event& each) { return each.value != request[0].value; };
    if (cost.kind == Kind::branch && std::ranges::any_of(request, differs)) ++cost.divergent;
  }
  std::erase_if(requests, [&](Request request) { return cost_of(request).kind == Kind::branch; });
  const auto stream = [&](Request request) { return std::pair(inst_of(request).memory, cost_of(request).kind); };
  std::ranges::stable_sort(requests, {}, stream);
  for_each_run(std::span(requests), stream, [&](std::span<Request> alike) {
    kernel_->memories[inst_of(alike[0]).memory].space == ir::Space::local ? count_conflicts(alike)
                                                                          : count_sectors(alike);
  });
}

// A sector goes to the account of the first access that touches it.
void CostCounter::count_sectors(std::span<const Request> requests) {
  struct Sector {
    LineCost* payer;
    std::uint64_t used_bytes = 0;  // a bit for each
  };
  std::map<std::int64_t, Sector> sectors;
  for (const Request request : requests) {
    for (const Event& each : request) {
      Sector& sector = sectors.try_emplace(each.value / totals_.sector_bytes, Sector{&cost_of(request)}).first->second;
      sector.used_bytes |= ((std::uint64_t{1} << itemsize(inst_of(request).type)) - 1)
                           << each.value % totals_.sector_bytes;
    }
  }
  std::map<LineCost*, std::int64_t> bytes;
  for (const auto& [number, sector] : sectors) {
    ++sector.payer->sectors_fetched;
    bytes[sector.payer] += std::popcount(sector.used_bytes);
  }
  for (const auto& [payer, used] : bytes) payer->sectors_used += ceil_div(used, totals_.sector_bytes);
}

void CostCounter::count_conflicts(std::span<Request> requests) {
  std::ranges::sort(requests, {}, [](Request request) { return request[0].value; });
  for (std::size_t i = 0, joined = 1; i < requests.size(); i += joined) {
    const Request request = requests[i];
    const std::int64_t size = itemsize(inst_of(request).type);
    const auto is_one_access = [&](std::size_t count) {
      const std::int64_t bytes = size * static_cast<std::int64_t>(count);
      if (i + count > requests.size() || bytes > widest_access) return false;
      for (std::size_t k = 0; k < count; ++k) {
        const auto follows = [&](const Event& first, const Event& later) {
          return first.lane == later.lane && first.value % bytes == 0 &&
                 later.value == first.value + size * static_cast<std::int64_t>(k);
        };
        if (!std::ranges::equal(request, requests[i + k], follows)) return false;
      }
      return true;
    };
    for (joined = 1; is_one_access(2 * joined);) joined *= 2;
    // The banks serve as many lanes at once as would fill them.
    const std::int64_t words = ceil_div(size * static_cast<std::int64_t>(joined), bank_bytes);
    std::int64_t& worst = cost_of(request).conflict_ways;
    for_each_run(
        request, [&](const Event& each) { return each.lane / (banks / words); },
        [&](Request together) {
          std::set<std::int64_t> wanted;
          std::array<std::int64_t, banks> queued{};
          for (const Event& each : together) {
            for (std::int64_t word = each.value / bank_bytes; word < each.value / bank_bytes + words; ++word) {
              if (wanted.insert(word).second)
                worst = std::max(worst, ++queued[static_cast<std::size_t>(word & (banks - 1))]);
            }
          }
        });
  }
}

}  // namespace weft::backends
