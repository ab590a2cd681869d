#include "ops/row_schedule.hpp"

#include "ops/subgroup.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

/// Rows longer than this would leave a CPU's caches between sweeps, and leave a GPU with too few groups.
constexpr std::int64_t longest_fused_row = 8192;

}  // namespace

std::int64_t row_group(const Target& target, const Fusion& fusion, std::int64_t length) {
  if (!target.is_cpu) return group_size(target, length >= 2048 ? 256 : target.max_subgroup);
  // Several registers at once hide the latency of the running totals.
  const std::int64_t lanes = fusion_lanes(target, fusion);
  const std::int64_t registers = fusion.is_costly() ? 2 : 4;
  return group_size(target, length >= 4 * registers * lanes ? registers * lanes : lanes);
}

bool rows_may_fuse(const Target& target, const Shape& shape) {
  if (shape.empty()) return false;
  const std::int64_t longest =
      std::min(longest_fused_row, 4 * longest_run * std::min(target.max_group, target.vector_bytes));
  return shape.back() >= (target.is_cpu ? 8 : 32) && shape.back() <= longest;
}

RowSweep::RowSweep(const Target& target, const FusedCode& code, const Point& start, std::size_t axis,
                   std::int64_t group, const Value& begin, const Value& end)
    : target_(target),
      code_(code),
      start_(start),
      axis_(axis),
      group_(group),
      begin_(begin.astype(code.index())),
      end_(end) {}

RowSweep::Point RowSweep::at(const Value& position) const {
  Point point = start_.moved(axis_, position);
  for (const auto& [step, memory] : kept_) point.set(step, memory.load(position));
  return point;
}

void RowSweep::for_each(FunctionRef<void(Point&)> body) {
  const Value lane = local_id(code_.index()), whole_end = end_ - ((end_ - begin_) & (group_ - 1));
  const auto visit = [&](const Value& position) {
    Point point = at(position);
    body(point);
  };
  if (!target_.is_cpu) {
    loop(begin_ + lane, end_, group_, visit);
    return;
  }
  loop(begin_, whole_end, group_, [&](const Value& first) {
    start_.moved(axis_, first).prefetch(group_);
    visit(first + lane);
  });
  if_(whole_end + lane < end_, [&] { visit(whole_end + lane); });
}

Values RowSweep::fold(const array::Reducer& reducer, const Values& neutral, State state) {
  const auto combine = [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); };
  Values total = neutral;
  for_each([&](Point& point) { total = combine(total, state(point)); });
  return fold_group(target_, group_, total, combine);
}

/// Whether the step is dear, and is used again after the reduction of it.
bool RowSweep::worth_keeping(Fusion::StepId step, std::size_t row_step) const {
  const Fusion& fusion = code_.fusion();
  if (!target_.is_cpu || fusion.steps()[step].formula.cost != array::Formula::Cost::large) return false;
  return std::ranges::any_of(fusion.steps().subspan(row_step + 1), [&](const Fusion::Step& later) {
    return std::ranges::count(fusion.operands(later), step, &Fusion::Use::step) > 0;
  });
}

void RowSweep::fold_row_steps() {
  const Fusion& fusion = code_.fusion();
  std::vector<bool> per_row;
  for (const Fusion::Step& step : fusion.steps()) {
    const auto id = static_cast<Fusion::StepId>(per_row.size());
    const std::span<const Fusion::Use> operands = fusion.operands(step);
    if (step.form == Form::row) {
      const Fusion::StepId source = operands[0].step;
      std::optional<trace::Memory> keep;
      if (worth_keeping(source, id)) keep = trace::Memory::local(longest_fused_row, fusion.steps()[source].type);
      const Values total = fold(*step.reducer, {start_[operands[1]]}, [&](Point& point) {
        if (keep) keep->store(point.coordinates[axis_], point[source]);
        return Values{point[operands[0]]};
      });
      if (keep) kept_.emplace_back(source, *keep);
      start_.set(id, total[0]);
    }
    const bool streams = step.form == Form::load || step.form == Form::position;
    per_row.push_back(streams ? fusion.streams()[step.index].walk.strides[axis_] == 0
                              : step.form == Form::row || std::ranges::all_of(operands, [&](const Fusion::Use& use) {
                                  return per_row[use.step];
                                }));
    if (per_row.back()) start_[id];
  }
}

}  // namespace weft::ops
