// Chooses among the passes, and runs the lines that need several.
#include "ops/fft/lines.hpp"

#include <limits>

#include "ops/fft/cache.hpp"
#include "ops/fft/pass.hpp"
#include "ops/fft/vendor.hpp"
#include "schedule/choice.hpp"

namespace weft::ops::fourier {
namespace {

using Family = Transform::Family;

/// Emulated arithmetic gains nothing from a kernel of its own, and a small job would not repay its compilation.
bool is_general(const Lines& lines, const Transform& transform, Use use) {
  const Target& target = lines.device->target;
  if (lines.real == f64 && !target.f64) return true;
  // A loop over single lines is likely to use long ones, or a power of two.
  if (target.is_cpu && use == Use::often && (transform.n >= 256 || transform.n == 128)) return false;
  return lines.count() * transform.n < (target.is_cpu && use == Use::often ? 1 << 10 : 1 << 15);
}

std::int64_t capacity(const Lines& lines, bool general) {
  const Target& target = lines.device->target;
  if (general) return general_capacity(target, lines.real);
  return target.is_cpu ? cpu_capacity(target) : gpu_capacity(target, lines.real);
}

void one_pass(const Lines& lines, const Transform& transform, bool general) {
  const std::shared_ptr<const Plan> plan = cached_plan(*lines.device, lines.real, transform, {general});
  if (general) {
    general_pass(lines, *plan);
  } else {
    (lines.device->target.is_cpu ? pass_on_cpu : pass_on_gpu)(lines, *plan);
  }
}

/// The lines from their input to `middle`, whose steps are given, and from there to their output.
std::pair<Lines, Lines> cut_at(const Lines& lines, const Side& middle, const Shape& steps) {
  std::pair halves(lines, lines);
  auto& [first, second] = halves;
  first.out = second.in = middle;
  for (std::size_t i = 0; i < steps.size(); ++i) first.axes[i].out = second.axes[i].in = steps[i];
  first.in_place = second.in_place = first.conjugate_out = second.conjugate_in = false;
  first.scale = 1;
  return halves;
}

Shape output_steps(const Lines& lines) {
  Shape steps;
  for (const Axis& axis : lines.axes) steps.push_back(axis.out);
  return steps;
}

/// For lines that Weft's own kernels would go over more than once, so that a pass for the scale is no loss.
bool by_vendor_and_scale(const Lines& lines, const Transform& transform) {
  if (!transform_by_vendor(lines, transform, std::numeric_limits<std::int64_t>::max())) return false;
  if (lines.scale == 1) return true;
  Lines written = cut_at(lines, lines.out, output_steps(lines)).second;
  written.conjugate_out = false;
  const auto nothing = cached_plan(*lines.device, lines.real, {Family::complex, 1}, {true});
  spread_pass(written, *nothing, {Step::Form::copy, 0, transform.outputs() / 2});
  return true;
}

bool runs_across(const Lines& lines) {
  const Axis& inner = lines.axes.back();
  return inner.extent >= 8 && std::abs(inner.out) < std::abs(lines.out.pair);
}

/// Lines that are done in several passes, a batch at a time so that their workspaces stay small and in cache.
class LongLines {
 public:
  LongLines(const Lines& lines, const Transform& transform, bool general)
      : plan_(cached_plan(*lines.device, lines.real, transform, {general, true})),
        general_(general),
        across_(runs_across(lines)),
        line_bytes_(round_up(plan_->longest * itemsize(lines.real), 64)) {
    const Target& target = lines.device->target;
    const std::int64_t bytes = target.is_cpu
                                   ? target.cores * target.cache_bytes[1] / 2
                                   : std::clamp<std::int64_t>(lines.count() * line_bytes_ / 4, 1 << 20, 1 << 25);
    batch_ = std::max<std::int64_t>(bytes / line_bytes_, 1);
    if (across_) batch_ = round_up(batch_, 32);
  }

  void run(const Lines& lines) const {
    if (lines.count() <= batch_) {
      run_steps(lines);
      return;
    }
    const auto outer = static_cast<std::size_t>(
        std::ranges::find_if(lines.axes, [](const Axis& axis) { return axis.extent > 1; }) - lines.axes.begin());
    const Axis& axis = lines.axes[outer];
    const std::int64_t each = std::max<std::int64_t>(batch_ / (lines.count() / axis.extent), 1);
    for (std::int64_t first = 0; first < axis.extent; first += each) {
      Lines piece = lines;
      piece.axes[outer].extent = std::min(each, axis.extent - first);
      piece.in.offset += first * axis.in;
      piece.out.offset += first * axis.out;
      run(piece);
    }
  }

 private:
  /// Cuts the lines' way at a workspace, which `memory` comes to hold.
  std::pair<Lines, Lines> cut_at_workspace(const Lines& lines, Workspace which, Array& memory) const {
    const std::int64_t count = lines.count(), bytes = count * line_bytes_;
    if (!memory.has_value()) memory = workspace(*lines.device, which, bytes);
    Shape steps(lines.axes.size());
    std::int64_t step = across_ ? 1 : line_bytes_ / itemsize(lines.real);
    for (std::size_t i = steps.size(); i-- > 0; step *= lines.axes[i].extent) steps[i] = step;
    const std::int64_t part = across_ ? count : 1;
    const Target& target = lines.device->target;
    return cut_at(lines, {array::for_reading(memory), 0, 2 * part, part, bytes > target.cores * target.cache_bytes[1]},
                  steps);
  }

  void run_steps(Lines rest) const {
    std::array<Array, 2> memories;
    const std::vector<Step>& steps = plan_->steps;
    for (std::size_t k = 0; k < steps.size(); ++k) {
      Lines now = rest;
      if (k + 1 < steps.size()) {
        std::tie(now, rest) =
            cut_at_workspace(now, k % 2 == 0 ? Workspace::even_steps : Workspace::odd_steps, memories[k % 2]);
      }
      if (steps[k].form == Step::Form::transform) {
        if (!by_vendor_and_scale(now.merged(), {Family::complex, steps[k].length})) by_factors(now, steps[k].length);
      } else {
        spread_pass(now.merged(), *plan_, steps[k]);
      }
    }
  }

  // A pass for each factor of the length: Bailey, "FFTs in external or hierarchical memory" (1990). The first puts the
  // digits of each position in reverse order, and the others then work in place.
  void by_factors(const Lines& lines, std::int64_t n) const {
    const std::int64_t side_by_side = general_ ? 1 : 4;
    const Shape factors = balanced_factors(n, capacity(lines, general_) / 2 / side_by_side, 2);
    Array memory;
    auto [first, last] = lines.in_place ? cut_at_workspace(lines, Workspace::even_steps, memory)
                                        : cut_at(lines, lines.out, output_steps(lines));
    const Lines between = cut_at(last, last.in, output_steps(first)).first;

    std::int64_t done = factors[0];
    for (std::size_t i = 1; i < factors.size(); done *= factors[i++])
      first.axes.push_back({factors[i], n / done / factors[i] * first.in.pair, done * first.out.pair});
    first.in.pair *= n / factors[0];
    one_pass(first.merged(), {Family::complex, factors[0]}, general_);

    done = factors[0];
    for (std::size_t i = 1; i < factors.size(); done *= factors[i++]) {
      Lines pass = i + 1 < factors.size() ? between : last;
      const std::int64_t block = done * factors[i];
      pass.axes.push_back({n / block, block * pass.in.pair, block * pass.out.pair});
      pass.axes.push_back({done, pass.in.pair, pass.out.pair, 1});
      pass.in.pair *= done;
      pass.out.pair *= done;
      one_pass(pass.merged(), {.family = Family::complex, .n = factors[i], .turns = done}, general_);
    }
  }

  std::shared_ptr<const Plan> plan_;
  bool general_, across_;
  std::int64_t line_bytes_, batch_;
};

/// Whether most of a CPU's lanes would be idle if each took a line.
bool are_few(const Lines& lines) {
  const std::int64_t lanes = register_lanes(lines.device->target, lines.real);
  return 2 * lines.axes[group_axis(lines, lanes)].extent < lanes;
}

/// With many lines it pays if every stage fills its vectors, and no step reads a line backwards or through a table.
Candidate along_candidate(const Lines& lines, const Transform& transform, bool general) {
  const Target& target = lines.device->target;
  const std::int64_t length = inner_length(target, transform, false);
  const bool is_legal = target.is_cpu && length > 1 && 2 * length < along_capacity(target, lines.real) &&
                        lines.in.is_dense() && lines.out.is_dense();
  const bool is_regular = transform.family == Family::complex && length == transform.n && length % 128 == 0;
  return {Schedule::fft_along_lines, is_legal,
          is_legal && !general && (are_few(lines) ? length >= 64 : is_regular && length > 128)};
}

void along_lines(const Lines& lines, const Transform& transform) {
  const auto lanes = static_cast<std::uint8_t>(register_lanes(lines.device->target, lines.real));
  pass_along_lines(lines, *cached_plan(*lines.device, lines.real, transform, {.general = false, .lanes = lanes}));
}

/// Whether a line is better cut into short ones than done whole.
bool is_long(const Lines& lines, const Transform& transform, bool general) {
  const Target& target = lines.device->target;
  const std::int64_t length = inner_length(target, transform, general);
  if (2 * length + 2 > capacity(lines, general)) return true;
  if (general) return false;
  if (!target.is_cpu) {
    // So few columns would fit in a group that it would leave part of each sector unused.
    const std::int64_t side_by_side = floor_power_of_two(capacity(lines, general) / (2 * length));
    return transform.family == Family::complex && length == transform.n && length > 256 && !target.loops_over_items &&
           runs_across(lines) &&
           side_by_side * 2 * itemsize(lines.real) < std::min<std::int64_t>(target.sector_bytes, 64);
  }
  return length >= 256 && are_few(lines);
}

}  // namespace

std::int64_t Lines::count() const {
  std::int64_t total = 1;
  for (const Axis& axis : axes) total *= axis.extent;
  return total;
}

Lines Lines::merged() const {
  Lines result = *this;
  SmallVector<Axis, 4> sorted;
  for (Axis axis : axes) {
    if (axis.out < 0 && axis.turn == 0) {  // the order of the lines is free
      result.in.offset += (axis.extent - 1) * axis.in;
      result.out.offset += (axis.extent - 1) * axis.out;
      axis = {axis.extent, -axis.in, -axis.out};
    }
    if (axis.extent > 1) sorted.push_back(axis);
  }
  std::ranges::sort(sorted, std::greater(), [](const Axis& axis) { return std::abs(axis.out); });
  result.axes = {};
  for (const Axis& axis : sorted) {
    Axis* const outer = result.axes.empty() ? nullptr : &result.axes.back();
    if (outer != nullptr && outer->in == axis.in * axis.extent && outer->out == axis.out * axis.extent &&
        outer->turn == 0 && axis.turn == 0) {
      *outer = {outer->extent * axis.extent, axis.in, axis.out};
    } else {
      result.axes.push_back(axis);
    }
  }
  if (result.axes.empty()) result.axes.push_back({1, 0, 0});
  return result;
}

Method Method::choose(const Lines& lines, const Transform& transform, Use use) {
  const bool general = is_general(lines, transform, use);
  if (is_chosen(along_candidate(lines, transform, general))) return {Way::along, false};
  return {is_long(lines, transform, general) ? Way::cut : Way::whole, general};
}

void transform_lines(const Lines& lines, const Transform& transform, Use use, std::optional<Method> method) {
  const Lines merged = lines.merged();
  const auto [way, general] = method ? *method : Method::choose(merged, transform, use);
  if (way == Method::Way::along) {
    along_lines(merged, transform);
  } else if (way == Method::Way::cut) {
    if (!by_vendor_and_scale(merged, transform)) LongLines(merged, transform, general).run(merged);
  } else if (use == Use::once || merged.scale != 1 ||
             !transform_by_vendor(merged, transform, kept_workspace_limit(*lines.device))) {
    one_pass(merged, transform, general);
  }
}

}  // namespace weft::ops::fourier
