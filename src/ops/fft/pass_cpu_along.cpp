// A packet takes one line, and its lanes take neighbouring rounds. The line stays in the cache, with its real and
// imaginary parts apart. Each stage then reads and writes whole vectors, but for the first, whose results are
// transposed in registers.
#include "ops/fft/pass.hpp"
#include "schedule/subgroup.hpp"

namespace weft::ops::fourier {
namespace {

using Form = Step::Form;

struct Schedule {
  std::uint8_t lanes;
  bool prefetches;

  static Schedule choose(const Lines& lines, const Axis& axis, const Plan& plan) {
    const Step& first = *std::ranges::find(plan.steps, Form::butterflies, &Step::form);
    const std::int64_t lanes =
        std::min(register_lanes(lines.device->target, lines.real), floor_power_of_two(2 * first.radix - 1));
    return {static_cast<std::uint8_t>(lanes), axis.extent > 1 && (lines.in.far || lines.out.far)};
  }
};

/// The body of the kernel.
class Along {
 public:
  Along(const PassCode& code, const Schedule& schedule, const Plan& plan, DType real)
      : schedule_(schedule),
        transform_(plan.transform),
        phases_(phases_of(plan)),
        index_(code.index),
        lanes_(schedule.lanes),
        plane_(plane_for(plan, lanes_)),
        row_(code.row()),
        in_(row_.in.moved(group_id(0, index_) * row_.in_step)),
        out_(row_.out.moved(group_id(0, index_) * row_.out_step)),
        held_(trace::Memory::local(4 * plane_, real)),
        lane_(local_id(index_)) {}

  void compute() const {
    for (std::size_t k = 0; k < phases_.size(); ++k) {
      const Step& step = phases_[k].step;
      if (k > 0) trace::group_barrier();
      if (step.form != Form::butterflies) {
        each_packet(k, step.rounds(), [&](const Value& first) {
          if_(exists(first, step.rounds()),
              [&] { phases_[k].run_round({row_.tables}, first + lane_, line(k), line(k + 1)); });
        });
      } else if (step.span == 1 && step.rounds() > 1) {
        first_stage(k);
      } else {
        later_stage(k);
      }
    }
  }

 private:
  /// It has room for what a first stage writes past the line's end, and is an odd number of vectors.
  static std::int64_t plane_for(const Plan& plan, std::int64_t lanes) {
    const std::int64_t spare = std::ranges::max(plan.steps, {}, &Step::radix).radix + 1;
    return ((ceil_div(plan.longest, 2 * lanes) + spare) | 1) * lanes;
  }

  Value constant(std::int64_t value) const { return trace::constant(value, index_); }

  Value exists(const Value& first, std::int64_t count) const {
    return count % lanes_ == 0 ? Value(true) : first + lane_ < count;
  }

  /// Where the line lies before phase `k`.
  Place place(std::size_t k) const {
    if (k == 0 || k == phases_.size()) return k == 0 ? in_ : out_;
    const Form written = phases_[k - 1].step.form, read = phases_[k].before.value_or(phases_[k].step).form;
    const bool is_real = written == Form::narrow || written == Form::mix || read == Form::widen || read == Form::mix;
    return {held_, constant(static_cast<std::int64_t>(k % 2) * 2 * plane_), constant(is_real ? 2 : 1),
            constant(is_real ? 1 : plane_)};
  }
  StridedLine line(std::size_t k) const { return StridedLine(place(k)); }

  void each_packet(std::size_t k, std::int64_t count, FunctionRef<void(const Value& first)> body) const {
    loop(0, constant(count), lanes_, [&](const Value& first) {
      prefetch(k, first);
      body(first);
    });
  }

  /// Each packet of each phase asks for its share of the next line's input and output.
  void prefetch(std::size_t k, const Value& round) const {
    const auto phases = std::ssize(phases_);
    if (!schedule_.prefetches) return;
    const std::int64_t width = cache_line / itemsize(held_.dtype()),
                       packets = ceil_div(phases_[k].step.rounds(), lanes_);
    const auto ask = [&](const Place& from, std::int64_t reals) {
      const std::int64_t share = ceil_div(ceil_div(reals, width), phases), each = ceil_div(share, packets);
      const Value first = trace::unguarded_quotient(round, lanes_) * each + static_cast<std::int64_t>(k) * share;
      for (std::int64_t i = 0; i < each; ++i) from.memory.prefetch(from.start + (first + i) * width, 2);
    };
    ask(in_.moved(row_.in_step), transform_.inputs());
    ask(out_.moved(row_.out_step), transform_.outputs());
  }

  void later_stage(std::size_t k) const {
    const Step& step = phases_[k].step;
    const StridedLine from = line(k), to = line(k + 1);
    loop(0, constant(step.rounds()), step.span, [&](const Value& block) {
      loop(0, constant(step.span), lanes_, [&](const Value& first) {
        prefetch(k, block + first);
        const Value within = first + lane_;
        if_(exists(first, step.span), [&] {
          phases_[k].run_butterfly({row_.tables}, block + within, within, from, [&](int j, const Complex& z) {
            to.store(block * step.radix + within + step.span * j, z, true);
          });
        });
      });
    });
  }

  /// A lane's results follow one another in the line.
  void first_stage(std::size_t k) const {
    const Step& step = phases_[k].step;
    const Place to = place(k + 1);
    each_packet(k, step.rounds(), [&](const Value& first) {
      const Value zero = trace::constant(0, held_.dtype());
      const auto count = static_cast<std::size_t>(round_up(step.radix, lanes_));
      Values re(count, zero), im(count, zero);
      if_(exists(first, step.rounds()), [&] {
        phases_[k].run_butterfly({row_.tables}, first + lane_, constant(0), line(k), [&](int j, const Complex& z) {
          re[static_cast<std::size_t>(j)] = z.re;
          im[static_cast<std::size_t>(j)] = z.im;
        });
      });
      store_transposed(re, step.radix, to.start + first * step.radix);
      store_transposed(im, step.radix, to.start + to.part + first * step.radix);
    });
  }

  /// Writes the first `radix` of each lane's `results` in a run. What spills over a run's end is written over by the
  /// next.
  void store_transposed(const Values& results, std::int64_t radix, const Value& start) const {
    std::vector<Values> squares;
    for (auto from = results.begin(); from != results.end(); from += lanes_)
      transpose_subgroup(squares.emplace_back(from, from + lanes_));
    for (std::int64_t run = 0; run < lanes_; ++run) {
      for (std::int64_t i = 0; const Values& square : squares)
        held_.store(start + lane_ + (run * radix + lanes_ * i++), square[static_cast<std::size_t>(run)]);
      if (radix % lanes_ != 0) trace::group_barrier();
    }
  }

  Schedule schedule_;
  Transform transform_;
  std::vector<Phase> phases_;
  DType index_;
  std::int64_t lanes_, plane_;
  PassCode::Row row_;
  Place in_, out_;
  trace::Memory held_;
  Value lane_;
};

}  // namespace

std::int64_t along_capacity(const Target& target, DType real) { return planned_cache(target) / 8 / itemsize(real); }

void pass_along_lines(const Lines& lines, const Plan& plan) {
  Launch launch(*lines.device, "fft_along");
  const std::size_t chosen = lines.axes.size() - 1;
  const Schedule schedule = Schedule::choose(lines, lines.axes[chosen], plan);
  launch.depends_on(schedule, plan.transform.inputs(), plan.transform.outputs());
  for (const Step& step : plan.steps) launch.depends_on(step);
  const PassCode code(launch, lines, chosen, plan);
  launch.run(code.extent(lines.axes[chosen].extent, schedule.lanes),
             [&] { Along(code, schedule, plan, lines.real).compute(); });
}

}  // namespace weft::ops::fourier
