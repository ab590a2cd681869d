#include "schedule/sweep.hpp"

#include "schedule/fused_rows.hpp"
#include "schedule/short_rows.hpp"

namespace weft::ops {
namespace {

using Style = Sweep::Style;
using Point = FusedCode::Point;

/// Whether a run's elements each get a copy of the fusion's code, and not a loop.
bool unrolls_runs(const Fusion& fusion) { return !fusion.is_costly() && fusion.steps().size() <= 12; }

Values read(Point& point, const SmallVector<Fusion::Use, 3>& uses) {
  Values values;
  for (const Fusion::Use& use : uses) values.push_back(point[use]);
  return values;
}

void fold_short_rows(Launch& launch, const Fusion& fusion, const Fold& fold, Combine follow) {
  const FusedCode code(launch, fusion);
  ShortRows rows(launch, code);
  rows.for_each([&](std::span<Point> columns) {
    const auto state = [&](Point& column) { return read(column, fold.state); };
    fold.store(columns[0], rows.fold(columns, read(columns[0], fold.neutral), state, follow, fold.reducer));
  });
}

/// One member of the team stores the row's total, if the row is the team's own.
void fold_row(RowSweep& row, const Value& is_own, const Values& neutral, const Fold& fold, Combine follow, Point at) {
  const Values total = row.fold(neutral, [&](Point& point) { return read(point, fold.state); }, follow, fold.reducer);
  if_(row.member() == 0 && is_own, [&] { fold.store(at, total); });
}

void fold_fused_rows(Launch& launch, const Fusion& fusion, const RowTeam& team, const Fold& fold, Combine follow) {
  const FusedCode code(launch, fusion);
  FusedRows(launch, code, team).run([&](RowSweep& row, const Value& is_own) {
    Point start = row.start();
    const Values neutral = read(start, fold.neutral);
    fold_row(row, is_own, neutral, fold, follow, start);
  });
}

/// How a CPU reads a strip. Neither choice changes the order of a sum.
struct Reading {
  static Reading choose(const Fusion& fusion, const Sweep& sweep) {
    if (sweep.style != Style::strips) return {};
    constexpr std::int64_t page_bytes = 4096, least_for_pairs = 1 << 20;
    int streams = 0;
    bool has_long_rows = true;
    for (const Fusion::Step& step : fusion.steps()) {
      if (step.form != Fusion::Step::Form::load) continue;
      const Fusion::Stream& stream = fusion.streams()[step.index];
      if (stream.walk.strides[sweep.axis] == 0 || stream.walk.strides[fusion.rank() - 1] == 0) continue;
      ++streams;
      has_long_rows = has_long_rows && fusion.shape().back() * itemsize(stream.type) >= page_bytes;
    }
    if (!has_long_rows) return {};
    return {false, streams == 1 && element_count(fusion.shape()) >= least_for_pairs};
  }

  /// The processor's own prefetcher does better, unless several rows share a page.
  bool prefetches = true;
  /// It follows about eight rows best, and the runs of one operand have only four.
  bool pairs_runs = false;
};

/// How many rows ahead a strip is prefetched: one run, or as many short rows as it takes to cover memory's latency.
std::int64_t rows_ahead(const Fusion& fusion, const Sweep& sweep) {
  constexpr std::int64_t elements_ahead = 3072;
  return std::max(sweep.run, elements_ahead / fusion.shape().back());
}

/// Gives a line's total after some more runs.
using Run = FunctionRef<Values(const Point& line, const Values& total)>;

/// In a kernel's body: a share, cut into runs. The elements that are left over are runs of one.
struct Runs {
  /// Calls `add` for each run, or each pair of them, with its first position.
  void for_each(FunctionRef<void(const Value& first, Run run)> add) const {
    const Value whole_end = share.end - ((share.end - share.begin) & (sweep.run - 1));
    if (unrolls || sweep.run == 1) {
      const auto add_all = [&](const Value& begin, const Value& end, std::int64_t count, std::int64_t runs) {
        loop(begin, end, runs * count, [&](const Value& first) {
          add(first, [&](const Point& line, const Values& before) {
            Values total = before;
            for (std::int64_t k = 0; k < runs; ++k) total = follow(total, unrolled(line, first + k * count, count));
            return total;
          });
        });
      };
      const Value pairs_end = pairs ? share.end - ((share.end - share.begin) & (2 * sweep.run - 1)) : share.begin;
      if (pairs) add_all(share.begin, pairs_end, sweep.run, 2);
      add_all(pairs_end, whole_end, sweep.run, 1);
      if (sweep.run > 1) add_all(whole_end, share.end, 1, 1);
      return;
    }
    Value first = share.begin;
    while_([&] { return first < share.end; },
           [&] {
             const Value from = first, to = from + where(from < whole_end, sweep.run, 1);
             add(from, [&](const Point& line, const Values& total) { return follow(total, looped(line, from, to)); });
             first = to;
           });
  }

  Values state_at(const Point& line, const Value& position) const {
    Point point = line.moved(sweep.axis, position);
    return read(point, fold.state);
  }

  Values unrolled(const Point& line, const Value& first, std::int64_t count) const {
    Values total = state_at(line, first);
    for (std::int64_t k = 1; k < count; ++k) total = follow(total, state_at(line, first + k));
    return total;
  }

  Values looped(const Point& line, const Value& from, const Value& to) const {
    Values total = neutral;
    loop(from, to, 1, [&](const Value& position) {
      const Values next = state_at(line, position), both = follow(total, next);
      for (std::size_t i = 0; i < total.size(); ++i) total[i] = where(position == from, next[i], both[i]);
    });
    return total;
  }

  const Sweep& sweep;
  const SweepCode::Share& share;
  const Fold& fold;
  const Values& neutral;
  Combine follow;
  bool unrolls, pairs;
};

}  // namespace

Sweep Sweep::choose(const Target& target, const Fusion& fusion, std::size_t axis, std::int64_t width, DType state,
                    bool rounds) {
  const std::int64_t packet = fusion_lanes(target, fusion), length = fusion.shape()[axis];
  const std::int64_t lanes = std::min<std::int64_t>(rounds ? register_lanes(target, state) : packet, 16);
  // A CPU's lanes follow a line through rows only if those need no gathers.
  const std::int64_t narrow = target.is_cpu ? std::min<std::int64_t>(lanes / 2, Target::max_interleave + 1) : 8;
  const std::int64_t run = target.is_cpu ? longest_run : longest_run / 2;
  const RowTeam alone{1, target.is_cpu ? packet : group_size(target, 128)};
  const bool is_last = axis + 1 == fusion.rank();
  const std::int64_t least_for_team = target.is_cpu ? lanes : 32, side_by_side = fusion.shape().back();
  const bool follows_lines = is_last || (width < narrow && length >= least_for_team);
  const RowTeam team = RowTeam::choose(target, fusion, length, rounds);
  const std::int64_t chunk =
      is_last && (length <= longest_row(target) || fusion.has_rows()) ? length : team.items * run;
  const bool needs_team = follows_lines && fusion.has_rows();
  // Across lines, the last two fold in the same order.
  switch (ops::choose({{Schedule::sweep_along, true, needs_team || (follows_lines && team.items > 1)},
                       {Schedule::sweep_strips, target.is_cpu && !is_last, !follows_lines && side_by_side >= narrow},
                       {Schedule::sweep_flat, !needs_team, true}})) {
    case Schedule::sweep_along:
      return {Style::along, axis, team, chunk};
    case Schedule::sweep_strips:
      return {Style::strips, axis, {std::min(packet, floor_power_of_two(side_by_side))}, run};
    default:
      return follows_lines ? Sweep{Style::flat, axis, alone, chunk, 1} : Sweep{Style::flat, axis, alone, run};
  }
}

Sweep Sweep::of_last_two_axes(const Target& target, const Fusion& fusion, bool rounds) {
  const std::int64_t width = fusion.shape().back();
  const RowTeam team = RowTeam::choose(target, fusion, width, rounds);
  return {Style::bands, fusion.rank() - 2, team, std::max<std::int64_t>(longest_run / ceil_div(width, team.items), 1)};
}

SweepCode::SweepCode(Launch& launch, const Fusion& fusion, const Sweep& sweep)
    : launch_(launch), code_(launch, fusion), sweep_(sweep) {
  launch.depends_on(sweep.style, sweep.axis);
}

void SweepCode::run(FunctionRef<void(const Share&)> body) {
  const Fusion& fusion = code_.fusion();
  const DType index = code_.index();
  const std::size_t last = fusion.rank() - 1;
  const bool strips = sweep_.style == Style::strips;
  // Shares are numbered in the order of their memory, with chunks for the axis and strips for the last.
  Shape shares = chunked_shape(fusion, sweep_);
  if (strips) shares[last] = ceil_div(shares[last], strip_width);
  const FlatAxes axes(launch_, shares, first_axes(fusion.rank()), index);
  const NumberSlot length = launch_.integer(fusion.shape()[sweep_.axis], index),
                   chunk = launch_.integer(sweep_.chunk, index);
  const NumberSlot width = launch_.integer(fusion.shape()[last], index);
  // Where a line is one chunk, its bounds are the same for all items, and so are its loop and its steps in memory.
  const bool whole = shares[sweep_.axis] == 1;
  launch_.depends_on(whole);

  const RowTeamGrid grid(launch_, sweep_.team, axes.count(), index);
  launch_.run(grid.extent(fusion_work(fusion)), [&] {
    Point start(code_);
    axes.unravel(grid.line(), start.coordinates);
    const Value number = whole ? trace::constant(0, index) : start.coordinates[sweep_.axis], begin = number * *chunk;
    if (strips) start.coordinates[last] *= strip_width;
    body({start, number, begin, begin + minimum(*length - begin, *chunk), *width - start.coordinates[last],
          grid.has_line()});
  });
}

void SweepCode::for_each_line(const Share& share, FunctionRef<void(const Value&, const Point&)> body) const {
  const std::size_t last = code_.fusion().rank() - 1;
  const std::int64_t lanes = sweep_.team.items;
  const Value lane = local_id(code_.index()), lines = minimum(share.lines_left, strip_width), whole = lines & -lanes;
  const auto visit = [&](const Value& place, const Value& line) {
    body(place + lane, share.start.moved(last, share.start.coordinates[last] + line + lane));
  };
  loop(0, whole, lanes, [&](const Value& first) { visit(first, first); });
  if_(whole < lines, [&] { visit(whole, lines - lanes); });
}

void fold_chunks(Launch& launch, const Fusion& fusion, const Sweep& sweep, const Fold& fold) {
  launch.depends_on(fold.reducer.identity(), sweep.run);
  for (const Fusion::Use& use : fold.state) launch.depends_on(use.step, use.type);
  for (const Fusion::Use& use : fold.neutral) launch.depends_on(use.step, use.type);
  const auto combine = [&](const Values& a, const Values& b) { return fold.reducer.combine(fold.reducer, a, b); };
  // Positions grow along the axis, unless they are those that an earlier kernel has chosen.
  const bool in_order =
      fold.reducer.follow != nullptr && fusion.steps()[fold.state.back().step].form == Fusion::Step::Form::position;
  const auto follow = [&](const Values& a, const Values& b) {
    return in_order ? fold.reducer.follow(a, b) : combine(a, b);
  };
  const bool short_rows =
      sweep.axis + 1 == fusion.rank() && is_chosen(ShortRows::candidate(launch.device(), fusion, true));
  launch.depends_on(short_rows);
  if (short_rows) return fold_short_rows(launch, fusion, fold, follow);
  if (fusion.has_rows()) return fold_fused_rows(launch, fusion, sweep.team, fold, follow);

  const Reading reading = Reading::choose(fusion, sweep);
  launch.depends_on(reading);
  SweepCode kernel(launch, fusion, sweep);
  NumberSlot ahead{};
  if (sweep.style == Style::strips) ahead = launch.integer(rows_ahead(fusion, sweep), kernel.code().index());
  kernel.run([&](const SweepCode::Share& share) {
    Point start = share.start;
    const Values neutral = read(start, fold.neutral);
    const auto finish = [&](const Point& line, const Values& total) {
      Point point = line.moved(sweep.axis, share.chunk);
      fold.store(point, total);
    };
    const Runs runs{sweep, share, fold, neutral, follow, unrolls_runs(fusion), reading.pairs_runs};

    if (sweep.style == Style::along) {
      RowSweep row(launch.target(), kernel.code(), share.start, sweep.axis, sweep.team, share.begin, share.end);
      fold_row(row, share.is_own, neutral, fold, follow, share.start.moved(sweep.axis, share.chunk));
    } else if (sweep.style == Style::bands) {
      Values own = neutral;
      loop(share.begin, share.end, 1, [&](const Value& row) {
        RowSweep(launch.target(), kernel.code(), share.start.moved(sweep.axis, row), fusion.rank() - 1, sweep.team, 0,
                 share.lines_left)
            .for_each([&](Point& point) { own = combine(own, read(point, fold.state)); });
      });
      const Values total = fold_team(launch.target(), sweep.team, fold.reducer, own);
      if_(local_id() == 0, [&] { finish(share.start, total); });
    } else if (sweep.style == Style::flat) {
      Values total = neutral;
      runs.for_each([&](const Value& /*first*/, Run run) { total = run(share.start, total); });
      finish(share.start, total);
    } else {
      std::vector<trace::Memory> totals;
      for (const Value& part : neutral) totals.push_back(trace::Memory::local(SweepCode::strip_width, part.dtype()));
      const auto get = [&](const Value& line) {
        Values parts;
        for (const trace::Memory& memory : totals) parts.push_back(memory.load(line));
        return parts;
      };
      const auto put = [&](const Value& line, const Values& parts) {
        for (std::size_t i = 0; i < parts.size(); ++i) totals[i].store(line, parts[i]);
      };
      kernel.for_each_line(share, [&](const Value& line, const Point&) { put(line, neutral); });
      runs.for_each([&](const Value& first, Run run) {
        kernel.for_each_line(share, [&](const Value& line, const Point& point) {
          for (std::int64_t k = 0; k < sweep.run && reading.prefetches; ++k)
            point.moved(sweep.axis, first + k + *ahead).prefetch(sweep.team.items, 0);
          put(line, run(point, get(line)));
        });
      });
      kernel.for_each_line(share, [&](const Value& line, const Point& point) { finish(point, get(line)); });
    }
  });
}

}  // namespace weft::ops
