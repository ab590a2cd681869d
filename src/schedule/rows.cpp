#include "schedule/rows.hpp"

#include "base/types.hpp"

namespace weft::ops {
namespace {

Values fold_states(const Target& target, const RowTeam& team, const Values& state, Combine combine) {
  return team.per_group == 1 ? fold_group(target, team.items, state, combine)
                             : fold_segments(target, team.items, team.items * team.per_group, state, combine);
}

}  // namespace

RowTeam RowTeam::choose(const Target& target, const Fusion& fusion, std::int64_t length, bool rounds) {
  rounds = rounds || std::ranges::any_of(fusion.steps(), [](const Fusion::Step& step) {
             return step.form == Fusion::Step::Form::row && step.reducer->depends_on_order(step.type);
           });
  return rounds ? for_rounding(target, length)
                : for_speed(target, length, fusion_lanes(target, fusion), fusion.is_costly() ? 2 : 4);
}

RowTeam RowTeam::for_rounding(const Target& target, std::int64_t length) {
  // In a long row, each of fewer totals would take so many terms that its error showed.
  const std::int64_t least_totals = length > 1024 ? 16 : 0, lanes = register_lanes(target, f32);
  return for_speed(target, length, lanes, std::max<std::int64_t>(least_totals / lanes, 2));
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
  const auto fold = [&](const Values& parts, Combine combine) { return fold_states(target, team, parts, combine); };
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
  constexpr std::int64_t longest = 8192;  // longer ones would leave too few groups
  return std::min(longest, 4 * longest_run * std::min(target.max_group, target.vector_bytes));
}

bool rows_may_fuse(const Target& target, const Shape& shape) {
  if (shape.empty() || shape.back() < 2) return false;
  if (shape.back() <= longest_row(target)) return true;
  // A core then takes a whole row, so there must be enough for all, and local memory for the steps that it keeps.
  constexpr std::int64_t rows_per_core = 4, least_local_bytes = 16 << 20;
  return target.is_cpu && target.shuffles && target.local_bytes >= least_local_bytes &&
         shape.back() <= longest_fused_row && element_count(shape) >= rows_per_core * target.cores * shape.back();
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
  for (const auto& [step, memory, offset] : recalled_) point.set(step, memory.load(offset + position));
  return point;
}

Value RowSweep::member() const {
  if (team_.items == 1) return trace::constant(0, code_.index());
  return team_.per_group == 1 ? local_id(code_.index()) : local_id(code_.index()) & (team_.items - 1);
}

void RowSweep::for_each(FunctionRef<void(Point&)> body) { for_each(begin_, end_, body); }

void RowSweep::for_each(const Value& begin, const Value& end, FunctionRef<void(Point&)> body) {
  const Value lane = member(), whole_end = end - ((end - begin) & (team_.items - 1));
  const auto visit = [&](const Value& position) {
    Point point = at(position);
    body(point);
  };
  if (!target_.is_cpu || team_.items == 1) {
    loop(begin + lane, end, team_.items, visit);
    return;
  }
  loop(begin, whole_end, team_.items, [&](const Value& first) {
    const Point packet = start_.moved(axis_, first);
    packet.prefetch_in_order(team_.items);
    for (const std::size_t output : outputs_) packet.prefetch_packet(output, team_.items);
    visit(first + lane);
  });
  if_(whole_end + lane < end, [&] { visit(whole_end + lane); });
}

Values RowSweep::fold(const Values& neutral, State state, Combine step, const array::Reducer& reducer) {
  return fold(
      neutral, state, step, [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); },
      [&](const Values& own) { return fold_team(target_, team_, reducer, own); });
}

Values RowSweep::fold(const Values& neutral, State state, Combine combine) {
  return fold(neutral, state, combine, combine,
              [&](const Values& own) { return fold_states(target_, team_, own, combine); });
}

Values RowSweep::fold(const Values& neutral, State state, Combine step, Combine combine,
                      FunctionRef<Values(const Values&)> fold_items) {
  const auto fold_part = [&](const Value& begin, const Value& end) {
    Values own = neutral;
    for_each(begin, end, [&](Point& point) { own = step(own, state(point)); });
    return fold_items(own);
  };
  const std::int64_t takers = team_.items_for_chunks, chunk = team_.items * longest_run;
  if (takers == 0) return fold_part(begin_, end_);
  Values totals = neutral;
  loop(begin_, end_, chunk, [&](const Value& first) {
    const Values joined = combine(totals, fold_part(first, minimum(first + chunk, end_)));
    const Value takes = ((member() ^ trace::unguarded_quotient(first - begin_, chunk)) & (takers - 1)) == 0;
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] = where(takes, joined[i], totals[i]);
  });
  Values result;
  for (const Value& each : fold_segments(target_, takers, team_.items, totals, combine))
    result.push_back(trace::shuffle(each, 0));
  return result;
}

}  // namespace weft::ops
