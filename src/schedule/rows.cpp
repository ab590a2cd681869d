#include "schedule/rows.hpp"

#include "base/types.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

/// Rows longer than this would leave a CPU's caches between sweeps, and leave a GPU with too few groups.
constexpr std::int64_t longest_fused_row = 8192;

}  // namespace

RowTeam RowTeam::choose(const Target& target, const Fusion& fusion, std::int64_t length, bool rounds) {
  rounds = rounds || std::ranges::any_of(fusion.steps(), [](const Fusion::Step& step) {
             return step.form == Form::row && step.reducer->depends_on_order(step.type);
           });
  return rounds ? for_rounding(target, length)
                : for_speed(target, length, fusion_lanes(target, fusion), fusion.is_costly() ? 2 : 4);
}

RowTeam RowTeam::for_rounding(const Target& target, std::int64_t length) {
  return for_speed(target, length, register_lanes(target, f32), 2);
}

RowTeam RowTeam::for_speed(const Target& target, std::int64_t length, std::int64_t lanes, std::int64_t registers) {
  if (target.is_cpu) {
    if (length < 8) return {1, lanes};
    // Several registers at once hide the latency of the running totals.
    return {group_size(target, length >= 4 * registers * lanes ? registers * lanes : lanes)};
  }
  const std::int64_t group = group_size(target, 256);
  if (length >= 2048) return {group};
  if (length < (target.shuffles ? 8 : 32)) return {1, group};
  if (!target.shuffles) return {group_size(target, target.max_subgroup)};
  const std::int64_t items = std::min({floor_power_of_two(length / 2), target.max_subgroup, group});
  return {items, group / items};
}

Values fold_team(const Target& target, const RowTeam& team, const array::Reducer& reducer, const Values& state) {
  const auto fold = [&](const Values& parts, Combine combine) {
    return team.per_group == 1 ? fold_group(target, team.items, parts, combine)
                               : fold_segments(target, team.items, team.items * team.per_group, parts, combine);
  };
  if (!reducer.indexed || !target.is_cpu || team.items == 1)
    return fold(state, [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); });
  // Finding the extreme, and then the first place that has it, takes far fewer operations than comparing pairs.
  const Value &value = state[0], &place = state[1];
  const Value best = fold({value}, [&](const Values& a, const Values& b) {
    return Values{reducer.follow({a[0], place}, {b[0], place})[0]};
  })[0];
  const Value candidate = where(value == best || isnan(value), place, highest_integer(place.dtype()));
  return {best, fold({candidate}, [](const Values& a, const Values& b) { return Values{minimum(a[0], b[0])}; })[0]};
}

RowTeamGrid::RowTeamGrid(Launch& launch, const RowTeam& team, std::int64_t lines, DType index)
    : team_(team), lines_(lines), index_(index) {
  launch.depends_on(team.items);
  if (has_spare_teams()) last_line_ = launch.integer(lines - 1, index);
}

Extent RowTeamGrid::extent(std::int64_t elements) const {
  if (team_.items == 1) return {{lines_, 1, 1}, {team_.per_group, 1, 1}, false, elements};
  return Extent::of_groups({ceil_div(lines_, team_.per_group), 1, 1}, team_.items * team_.per_group, elements);
}

Value RowTeamGrid::team_number() const {
  if (team_.items == 1) return global_id(index_);
  if (team_.per_group == 1) return group_id(0, index_);
  return group_id(0, index_) * team_.per_group +
         (local_id(index_) >> std::countr_zero(static_cast<std::uint64_t>(team_.items)));
}

Value RowTeamGrid::line() const { return has_spare_teams() ? minimum(team_number(), *last_line_) : team_number(); }
Value RowTeamGrid::has_line() const { return has_spare_teams() ? team_number() <= *last_line_ : Value(true); }

std::int64_t longest_row(const Target& target) {
  return std::min(longest_fused_row, 4 * longest_run * std::min(target.max_group, target.vector_bytes));
}

bool rows_may_fuse(const Target& target, const Shape& shape) {
  return !shape.empty() && shape.back() >= 2 && shape.back() <= longest_row(target);
}

RowSweep::RowSweep(const Target& target, const FusedCode& code, const Point& start, std::size_t axis,
                   const RowTeam& team, const Value& begin, const Value& end)
    : target_(target),
      code_(code),
      start_(start),
      axis_(axis),
      team_(team),
      begin_(begin.astype(code.index())),
      end_(end) {}

RowSweep::Point RowSweep::at(const Value& position) const {
  Point point = start_.moved(axis_, position);
  for (const auto& [step, memory] : kept_) point.set(step, memory.load(position));
  return point;
}

Value RowSweep::member() const {
  if (team_.items == 1) return trace::constant(0, code_.index());
  return team_.per_group == 1 ? local_id(code_.index()) : local_id(code_.index()) & (team_.items - 1);
}

void RowSweep::for_each(FunctionRef<void(Point&)> body) {
  const Value lane = member(), whole_end = end_ - ((end_ - begin_) & (team_.items - 1));
  const auto visit = [&](const Value& position) {
    Point point = at(position);
    body(point);
  };
  if (!target_.is_cpu || team_.items == 1) {
    loop(begin_ + lane, end_, team_.items, visit);
    return;
  }
  loop(begin_, whole_end, team_.items, [&](const Value& first) {
    const Point packet = start_.moved(axis_, first);
    packet.prefetch(team_.items);
    for (const std::size_t output : outputs_) packet.prefetch_packet(output, team_.items);
    visit(first + lane);
  });
  if_(whole_end + lane < end_, [&] { visit(whole_end + lane); });
}

Values RowSweep::fold(const Values& neutral, State state, Combine step, const array::Reducer& reducer) {
  Values total = neutral;
  for_each([&](Point& point) { total = step(total, state(point)); });
  return fold_team(target_, team_, reducer, total);
}

/// The steps that a CPU saves during a sweep, because a later one would spend longer on computing them.
std::vector<Fusion::StepId> RowSweep::worth_keeping(int sweep) const {
  constexpr int least_cost = 3;  // in light operations
  constexpr std::size_t most_kept = 8;
  if (!target_.is_cpu || team_.per_group > 1) return {};
  const Fusion& fusion = code_.fusion();
  const std::span<const Fusion::Step> steps = fusion.steps();
  // Of computing each step from what is at hand.
  std::vector<int> costs(steps.size());
  // Whether this sweep needs each step, and whether a later one does. The last needs those that no step uses.
  std::vector<bool> now(steps.size()), later(steps.size(), true);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const Fusion::Use& use : fusion.operands(steps[i])) later[use.step] = false;
    const bool is_kept = std::ranges::any_of(kept_, [&](const auto& each) { return each.first == i; });
    if (steps[i].form != Form::apply || !varies_[i] || is_kept) continue;
    const Formula& own = steps[i].formula;
    int cost = own.cost == Formula::Cost::large ? least_cost : own.expression == array::identity.expression ? 0 : 1;
    for (const Fusion::Use& use : fusion.operands(steps[i])) cost += costs[use.step];
    costs[i] = std::min(cost, least_cost);
  }
  std::vector<Fusion::StepId> found;
  for (std::size_t i = steps.size(); i-- > 0;) {
    if (steps[i].form == Form::row) {
      const Fusion::StepId source = fusion.operands(steps[i])[0].step;
      if (sweeps_[i] > sweep) later[source] = true;
      if (sweeps_[i] == sweep) now[source] = true;
      continue;
    }
    if (costs[i] == 0) continue;
    const bool keeps = now[i] && later[i] && costs[i] == least_cost && steps[i].type != boolean &&
                       kept_.size() + found.size() < most_kept;
    if (keeps) found.push_back(static_cast<Fusion::StepId>(i));
    for (const Fusion::Use& use : fusion.operands(steps[i])) {
      now[use.step] = now[use.step] || now[i];
      later[use.step] = later[use.step] || (later[i] && !keeps);
    }
  }
  return found;
}

/// One sweep folds all the reductions that wait only for earlier ones. Each has a step for each of its parts.
void RowSweep::fold_together(int sweep) {
  const Fusion& fusion = code_.fusion();
  const std::span<const Fusion::Step> steps = fusion.steps();
  struct Reduction {
    std::size_t first;
    Values totals;
  };
  std::vector<Reduction> reductions;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].form != Form::row || sweeps_[i] != sweep) continue;
    if (steps[i - 1].form != Form::row) reductions.push_back({i, {}});
    reductions.back().totals.push_back(start_[fusion.operands(steps[i])[1]]);
  }
  decltype(kept_) keeping;
  // The spare elements put the rows in different sets of the cache.
  for (const Fusion::StepId step : worth_keeping(sweep))
    keeping.emplace_back(step, trace::Memory::local(longest_fused_row + 64, steps[step].type));
  for_each([&](Point& point) {
    for (const auto& [step, memory] : keeping) memory.store(point.coordinates[axis_], point[step]);
    for (auto& [first, totals] : reductions) {
      Values terms;
      for (const Fusion::Step& row : steps.subspan(first, totals.size()))
        terms.push_back(point[fusion.operands(row)[0]]);
      totals = steps[first].reducer->combine(*steps[first].reducer, totals, terms);
    }
  });
  for (const auto& [step, memory] : keeping) kept_.emplace_back(step, memory);
  for (const auto& [first, totals] : reductions) {
    const Values folded = fold_team(target_, team_, *steps[first].reducer, totals);
    for (std::size_t i = 0; i < folded.size(); ++i) start_.set(static_cast<Fusion::StepId>(first + i), folded[i]);
  }
}

void RowSweep::fold_row_steps() {
  const Fusion& fusion = code_.fusion();
  const std::span<const Fusion::Step> steps = fusion.steps();
  for (const Fusion::Step& step : steps) {
    bool moves = step.has_stream() && fusion.moves_along(step.index, axis_);
    int before = 0;
    for (const Fusion::Use& use : fusion.operands(step)) {
      moves = moves || varies_[use.step];
      before = std::max(before, sweeps_[use.step]);
    }
    varies_.push_back(step.form != Form::row && moves);
    sweeps_.push_back(before + (step.form == Form::row ? 1 : 0));
  }
  for (int sweep = 0; sweep <= std::ranges::max(sweeps_); ++sweep) {
    if (sweep > 0) fold_together(sweep);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (!varies_[i] && sweeps_[i] == sweep) start_[static_cast<Fusion::StepId>(i)];
    }
  }
}

}  // namespace weft::ops
