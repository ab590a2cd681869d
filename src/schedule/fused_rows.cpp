#include "schedule/fused_rows.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

constexpr std::int64_t most_block_elements = 1024;

/// Whether a CPU's lanes run along the rows.
bool is_packet(const Target& target, const RowTeam& team) { return target.is_cpu && team.per_group == 1; }

/// As many as stay in the first cache, with their other operands, from one sweep to the next. Long rows have enough to
/// do by themselves, and get 0.
std::int64_t rows_in_block(const Target& target, const RowTeam& team, std::int64_t width) {
  constexpr std::int64_t least_rows = 4;
  const std::int64_t rows = std::min(most_block_elements / round_up(width, team.items), team.items);
  return is_packet(target, team) && target.shuffles && rows >= least_rows ? rows : 0;
}

RowTeam for_whole_row(const Target& target, RowTeam team, std::int64_t width) {
  if (width <= longest_row(target)) return team;
  const std::int64_t chunks = ceil_div(width, team.items * longest_run);
  team.items_for_chunks = std::min(RowTeam::for_rounding(target, chunks).items, team.items);
  return team;
}

}  // namespace

class FusedRows::Body {
 public:
  Body(const FusedRows& kernel, std::span<const std::size_t> written)
      : kernel_(kernel),
        fusion_(kernel.code_.fusion()),
        steps_(fusion_.steps()),
        written_(written),
        first_(takes_blocks() ? kernel.grid_.line() * *kernel.block_ : kernel.grid_.line()),
        count_(takes_blocks() ? minimum(*kernel.rows_ - first_, *kernel.block_) : Value(1)),
        // Spare items repeat the last row, so that no formula meets totals that no row has.
        own_(start_of(takes_blocks() ? first_ + minimum(item(), count_ - 1) : first_)) {
    for (const Fusion::Step& step : steps_) {
      bool moves = step.has_stream() && fusion_.moves_along(step.index, fusion_.rank() - 1);
      int before = 0;
      for (const Fusion::Use& use : fusion_.operands(step)) {
        moves = moves || varies_[use.step];
        before = std::max(before, sweeps_[use.step]);
      }
      varies_.push_back(step.form != Form::row && moves);
      sweeps_.push_back(before + (step.form == Form::row ? 1 : 0));
    }
  }

  void run(Finish finish) {
    for (compute_row_steps(); done_ < std::ranges::max(sweeps_); compute_row_steps()) fold_next_sweep();
    for_each_row([&](RowSweep& row, const Value& /*number*/) { finish(row, kernel_.grid_.has_line()); });
  }

 private:
  bool takes_blocks() const { return kernel_.block_rows_ > 0; }
  Value item() const { return local_id(kernel_.code_.index()); }

  Point start_of(const Value& row) const {
    Point start(kernel_.code_);
    kernel_.outer_.unravel(row, start.coordinates);
    return start;
  }

  /// Where a row of the block starts in the memory of a step that is kept.
  Value kept_offset(const Value& number) const {
    const std::int64_t items = kernel_.team_.items;
    return number * ((*kernel_.width_ + (items - 1)) & -items);
  }

  /// Those that the last sweep has made known, and that are the same all along a row.
  void compute_row_steps() {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (!varies_[i] && sweeps_[i] == done_) own_[static_cast<Fusion::StepId>(i)];
    }
  }

  /// `visit` is given each row, which knows the results of the sweeps so far, and its number in the block.
  void for_each_row(FunctionRef<void(RowSweep& row, const Value& number)> visit) {
    const auto sweep = [&](const Point& start, const Value& number) {
      RowSweep row(kernel_.launch_.target(), kernel_.code_, start, fusion_.rank() - 1, kernel_.team_, 0,
                   *kernel_.width_);
      for (const std::size_t stream : written_) row.will_write(stream);
      for (const auto& [step, memory] : kept_) row.recall(step, memory, kept_offset(number));
      visit(row, number);
    };
    if (!takes_blocks()) return sweep(own_, 0);
    loop(0, count_, 1, [&](const Value& number) {
      Point start = start_of(first_ + number);
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        const auto step = static_cast<Fusion::StepId>(i);
        if (varies_[i] || sweeps_[i] > done_) continue;
        start.set(step, sweeps_[i] == 0 ? start[step] : trace::shuffle(own_[step], number.astype(i32)));
      }
      sweep(start, number);
    });
  }

  void fold_next_sweep() {
    const int sweep = done_ + 1;
    std::vector<Fusion::StepId> parts;  // of all the reductions, each of which has a step for each
    Values neutral;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (steps_[i].form != Form::row || sweeps_[i] != sweep) continue;
      parts.push_back(static_cast<Fusion::StepId>(i));
      neutral.push_back(own_[fusion_.operands(steps_[i])[1]]);
    }
    decltype(kept_) keeping;
    // The spare elements put the steps in different sets of the cache.
    const std::int64_t room =
        (kernel_.team_.items_for_chunks > 0 ? longest_fused_row
                                            : std::max(longest_row(kernel_.launch_.target()), most_block_elements)) +
        64;
    for (const Fusion::StepId step : worth_keeping(sweep))
      keeping.emplace_back(step, trace::Memory::local(room, steps_[step].type));
    Values totals = neutral;
    for_each_row([&](RowSweep& row, const Value& number) {
      const auto terms_at = [&](Point& point) {
        for (const auto& [step, memory] : keeping)
          memory.store(kept_offset(number) + point.coordinates.back(), point[step]);
        Values terms;
        for (const Fusion::StepId part : parts) terms.push_back(point[fusion_.operands(steps_[part])[0]]);
        return terms;
      };
      const Values folded =
          row.fold(neutral, terms_at, [&](const Values& a, const Values& b) { return combined(parts, a, b); });
      for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] = takes_blocks() ? where(item() >= number, folded[i], totals[i]) : folded[i];
    });
    for (const auto& [step, memory] : keeping) kept_.emplace_back(step, memory);
    for (std::size_t i = 0; i < parts.size(); ++i) own_.set(parts[i], totals[i]);
    done_ = sweep;
  }

  /// A reducer with several parts treats each by itself.
  Values combined(std::span<const Fusion::StepId> parts, const Values& a, const Values& b) const {
    Values both;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Reducer& reducer = *steps_[parts[i]].reducer;
      both.push_back(reducer.combine(reducer, {a[i]}, {b[i]})[0]);
    }
    return both;
  }

  /// The steps that a CPU saves during a sweep, because a later one would spend longer on computing them.
  std::vector<Fusion::StepId> worth_keeping(int sweep) const {
    constexpr int least_cost = 3;  // in light operations
    constexpr std::size_t most_kept = 8;
    if (!is_packet(kernel_.launch_.target(), kernel_.team_)) return {};
    // Of computing each step from what is at hand.
    std::vector<int> costs(steps_.size());
    // Whether this sweep needs each step, and whether a later one does. The last needs those that no step uses.
    std::vector<bool> now(steps_.size()), later(steps_.size(), true);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const Fusion::Use& use : fusion_.operands(steps_[i])) later[use.step] = false;
      const bool is_kept = std::ranges::any_of(kept_, [&](const auto& each) { return each.first == i; });
      if (steps_[i].form != Form::apply || !varies_[i] || is_kept) continue;
      const Formula& own = steps_[i].formula;
      int cost = own.cost == Formula::Cost::large ? least_cost : own.expression == array::identity.expression ? 0 : 1;
      for (const Fusion::Use& use : fusion_.operands(steps_[i])) cost += costs[use.step];
      costs[i] = std::min(cost, least_cost);
    }
    std::vector<Fusion::StepId> found;
    for (std::size_t i = steps_.size(); i-- > 0;) {
      if (steps_[i].form == Form::row) {
        const Fusion::StepId source = fusion_.operands(steps_[i])[0].step;
        if (sweeps_[i] > sweep) later[source] = true;
        if (sweeps_[i] == sweep) now[source] = true;
        continue;
      }
      if (costs[i] == 0) continue;
      const bool keeps = now[i] && later[i] && costs[i] == least_cost && steps_[i].type != boolean &&
                         kept_.size() + found.size() < most_kept;
      if (keeps) found.push_back(static_cast<Fusion::StepId>(i));
      for (const Fusion::Use& use : fusion_.operands(steps_[i])) {
        now[use.step] = now[use.step] || now[i];
        later[use.step] = later[use.step] || (later[i] && !keeps);
      }
    }
    return found;
  }

  const FusedRows& kernel_;
  const Fusion& fusion_;
  std::span<const Fusion::Step> steps_;
  std::span<const std::size_t> written_;
  Value first_, count_;       // of the team's rows
  Point own_;                 // the start of the item's row
  int done_ = 0;              // sweeps
  std::vector<bool> varies_;  // along the row, for each step
  std::vector<int> sweeps_;   // how many must be over before each step is known
  std::vector<std::pair<Fusion::StepId, trace::Memory>> kept_;
};

FusedRows::FusedRows(Launch& launch, const FusedCode& code, const RowTeam& team)
    : launch_(launch),
      code_(code),
      team_(for_whole_row(launch.target(), team, code.fusion().shape().back())),
      outer_(launch, code.fusion().shape(), first_axes(code.fusion().rank() - 1), code.index()),
      block_rows_(rows_in_block(launch.target(), team, code.fusion().shape().back())),
      grid_(launch, team, ceil_div(outer_.count(), std::max<std::int64_t>(block_rows_, 1)), code.index()),
      width_(launch.integer(code.fusion().shape().back(), code.index())) {
  launch.depends_on(block_rows_ > 0, static_cast<std::uint8_t>(team_.items_for_chunks));
  if (block_rows_ == 0) return;
  block_ = launch.integer(block_rows_, code.index());
  rows_ = launch.integer(outer_.count(), code.index());
}

void FusedRows::run(Finish finish, std::span<const std::size_t> written) const {
  launch_.run(grid_.extent(fusion_work(code_.fusion())), [&] { Body(*this, written).run(finish); });
}

}  // namespace weft::ops
