// A group holds a few lines in local memory, and its items share each phase's butterflies. The first phase reads global
// memory and the last writes it, with neighbouring items on neighbouring elements, whether those are of one line or of
// several. See Govindaraju and others, "High performance discrete Fourier transforms on graphics processors" (2008).
#include "ops/fft/pass.hpp"

namespace weft::ops::fourier {
namespace {

/// The bytes in one row of the banks of local memory.
constexpr std::int64_t bank_row_bytes = 128;

/// Local memory beyond this keeps too few groups in flight.
std::int64_t local_budget(const Target& target) {
  return std::min({target.local_bytes - 256, target.usual_local_bytes() + 1024, std::int64_t{40} << 10});
}

/// A line in local memory, which skips a number after each row of banks so that strides of 2^k meet them all.
class SkewedLine : public Line {
 public:
  SkewedLine(trace::Memory memory, const Value& start) : memory_(memory), start_(start) {}

  static std::int64_t pitch(std::int64_t reals, DType real) { return (reals + reals / row(real)) | 1; }

  Complex load(const Value& j, const Value& wanted) const override {
    const Value at = position(j * 2);
    return {memory_.load(at, wanted), memory_.load(at + 1, wanted)};
  }
  void store(const Value& j, const Complex& z, const Value& wanted) const override {
    const Value at = position(j * 2);
    memory_.store(at, z.re, wanted);
    memory_.store(at + 1, z.im, wanted);
  }
  Value load_real(const Value& r) const override { return memory_.load(position(r)); }
  void store_real(const Value& r, const Value& x) const override { memory_.store(position(r), x); }

 private:
  static std::int64_t row(DType real) { return bank_row_bytes / itemsize(real); }
  Value position(const Value& r) const { return start_ + r + (r.astype(u32) / row(memory_.dtype())).astype(i32); }

  trace::Memory memory_;
  Value start_;
};

struct Schedule {
  std::int64_t lines, items, pitch, buffers;
  /// Whether neighbouring items take neighbouring lines as they read, and as they write.
  std::int32_t across_in, across_out;
};

/// Along a short line too few items would be neighbours, so it is copied in or out by a phase of its own.
std::vector<Phase> coalesced_phases(const Plan& plan, bool across_in, bool across_out) {
  constexpr std::int64_t least_run = 8;
  std::vector<Phase> phases = phases_of(plan);
  const auto needs_copy = [&](const Phase& phase, std::int64_t reals) {
    return phase.step.rounds() < least_run && reals % 2 == 0 && reals > least_run;
  };
  const auto copy = [](std::int64_t reals) { return Phase{std::nullopt, {Step::Form::copy, 0, reals / 2}}; };
  const std::int64_t inputs = plan.transform.inputs(), outputs = plan.transform.outputs();
  if (!across_in && needs_copy(phases.front(), inputs)) phases.insert(phases.begin(), copy(inputs));
  if (!across_out && needs_copy(phases.back(), outputs)) phases.push_back(copy(outputs));
  return phases;
}

Schedule choose(const Lines& lines, const Axis& axis, const Plan& plan, const std::vector<Phase>& phases,
                bool across_in, bool across_out) {
  const Target& target = lines.device->target;
  const std::int64_t pitch = SkewedLine::pitch(plan.longest, lines.real);
  std::int64_t buffers = phases.size() > 1 ? 1 : 0;
  for (std::size_t k = 2; k < phases.size(); ++k) {
    if (buffer_before(phases, k) != buffer_before(phases, 1)) buffers = 2;
  }
  std::int64_t rounds = plan.longest;
  for (const Phase& phase : phases) rounds = std::min(rounds, phase.step.rounds());
  constexpr std::int64_t good_group = 128;
  const std::int64_t wanted =
      std::max(good_group / rounds, across_in || across_out ? bank_row_bytes / 2 / itemsize(lines.real) : 1);
  const std::int64_t room = local_budget(target) / std::max<std::int64_t>(buffers * pitch * itemsize(lines.real), 1);
  const std::int64_t count = floor_power_of_two(std::min({wanted, room, 2 * axis.extent - 1}));
  const std::int64_t items = std::min(round_up(count * rounds, 32), group_size(target, 2 * good_group));
  // Where a warp takes a few lines and a few neighbours in each, lines that start 9 banks apart leave room for those.
  const std::int64_t spread = pitch + ((9 - pitch) & 31);
  const bool spreads = (across_in || across_out) && count > 2 && count < 16 &&
                       buffers * count * spread * itemsize(lines.real) <= target.local_bytes - 256;
  return {count, items, spreads ? spread : pitch, buffers, across_in ? 1 : 0, across_out ? 1 : 0};
}

void compute(const PassCode& code, const Schedule& schedule, const std::vector<Phase>& phases, DType real) {
  const PassCode::Row row = code.row();
  const Value first = group_id(0, code.index) * schedule.lines;
  const std::int64_t half = schedule.lines * schedule.pitch;
  const trace::Memory held = trace::Memory::local(std::max<std::int64_t>(schedule.buffers * half, 1), real);
  for (std::size_t k = 0; k < phases.size(); ++k) {
    const bool reads = k == 0, writes = k + 1 == phases.size();
    const bool across = (reads && schedule.across_in != 0) || (writes && schedule.across_out != 0);
    const std::int64_t rounds = phases[k].step.rounds(), inner = across ? schedule.lines : rounds;
    if (!reads) trace::group_barrier();
    loop(local_id(), trace::constant(schedule.lines * rounds, i32), schedule.items, [&](const Value& task) {
      const Value fast = (task.astype(u32) % inner).astype(i32), slow = (task.astype(u32) / inner).astype(i32);
      const Value &within = across ? fast : slow, &round = across ? slow : fast, line = first + within;
      if_(line < row.count, [&] {
        const StridedLine in(row.in.moved(line * row.in_step)), out(row.out.moved(line * row.out_step));
        const auto local = [&](std::size_t phase) {
          return SkewedLine(held,
                            within * schedule.pitch + (buffer_before(phases, phase) ^ buffer_before(phases, 1)) * half);
        };
        const SkewedLine before = local(k), after = local(k + 1);
        phases[k].run_round({row.tables, row.turn + line * row.turn_step}, round, either(reads, in, before),
                            either(writes, out, after));
      });
    });
  }
}

}  // namespace

std::int64_t gpu_capacity(const Target& target, DType real) {
  const std::int64_t with_skew = local_budget(target) / 2 / itemsize(real) - 1;
  return with_skew - with_skew * itemsize(real) / bank_row_bytes - 1;
}

void pass_on_gpu(const Lines& lines, const Plan& plan) {
  Launch launch(*lines.device, "fft");
  const std::size_t chosen = group_axis(lines, 8);
  const Axis& axis = lines.axes[chosen];
  const bool across_in = axis.extent > 1 && std::abs(axis.in) < std::abs(lines.in.pair),
             across_out = axis.extent > 1 && std::abs(axis.out) < std::abs(lines.out.pair);
  const std::vector<Phase> phases = coalesced_phases(plan, across_in, across_out);
  const Schedule schedule = choose(lines, axis, plan, phases, across_in, across_out);
  launch.depends_on(schedule, plan.transform.inputs(), plan.transform.outputs());
  for (const Step& step : plan.steps) launch.depends_on(step);
  const PassCode code(launch, lines, chosen, plan);
  launch.run(code.extent(ceil_div(axis.extent, schedule.lines), schedule.items),
             [&] { compute(code, schedule, phases, lines.real); });
}

}  // namespace weft::ops::fourier
