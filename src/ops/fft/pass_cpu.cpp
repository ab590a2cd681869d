// Each lane of a vector has a line of its own, so a butterfly needs no shuffle and its twiddle factors are scalars. A
// packet of lines stays in cache from its first phase to its last. Lines that lie side by side are read by the first
// phase and written by the last, several packets at a time so that memory sees long runs. Dense lines are transposed in
// registers on their way in and out.
#include "ops/fft/packet.hpp"
#include "ops/fft/pass.hpp"

namespace weft::ops::fourier {
namespace {

struct Schedule {
  Reach in, out;
  std::uint8_t packets;  // of a group
  bool lanes_turn;       // each lane's turn is one more than its neighbour's

  static Schedule choose(const Lines& lines, const Axis& axis, const Plan& plan) {
    using Family = Transform::Family;
    const Target& target = lines.device->target;
    const std::int64_t lanes = std::min(register_lanes(target, lines.real), floor_power_of_two(2 * axis.extent - 1));
    const std::int64_t vector = lanes * itemsize(lines.real), packet = plan.longest * vector;
    const Family family = plan.transform.family;
    const Reach in = Reach::choose(lines.in, axis.in, axis.extent,
                                   family == Family::complex || family == Family::to_real, lanes),
                out = Reach::choose(lines.out, axis.out, axis.extent, family <= Family::from_real, lanes);
    std::int64_t packets = 1;
    if ((in.is_direct() && in.prefetches) || (out.is_direct() && lines.out.far)) {
      constexpr std::int64_t long_run = 1024;  // bytes
      const std::int64_t buffers = plan.steps.size() > 3 ? 2 : 1;
      packets = floor_power_of_two(std::min({long_run / (2 * vector), 2 * ceil_div(axis.extent, lanes) - 1,
                                             target.cache_bytes[1] / 2 / (buffers * packet)}));
    }
    return {in, out, static_cast<std::uint8_t>(packets), axis.turn != 0};
  }
};

/// The body of the kernel.
class Tile {
 public:
  Tile(const PassCode& code, const Schedule& schedule, const Plan& plan, DType real)
      : schedule_(schedule),
        transform_(plan.transform),
        phases_(phases_of(plan)),
        begin_(schedule.in.is_direct() ? 1 : 0),
        end_(phases_.size() - (schedule.out.is_direct() ? 1 : 0)),
        index_(code.index),
        lanes_(schedule.in.lanes),
        pitch_((plan.longest | 1) * lanes_),  // so that like elements of two buffers fall in different sets
        row_(code.row()),
        held_(trace::Memory::local(2 * pitch_ * schedule.packets, real)),
        lane_(local_id(index_)),
        first_(group_id(0, index_) * (lanes_ * schedule.packets)) {}

  void compute() const {
    if (begin_ > 0) sweep(0);
    if (begin_ > end_) return;
    each_packet([&](const Value& line) {
      if (!schedule_.in.is_direct()) input(line).fetch(transform_.inputs(), held_, start(0, line));
      for (std::size_t k = begin_; k < end_; ++k) run_phase(k, line);
      if (!schedule_.out.is_direct()) output(line).deliver(transform_.outputs(), held_, start(phases_.size(), line));
    });
    if (end_ < phases_.size()) sweep(end_);
  }

 private:
  Value constant(std::int64_t value) const { return trace::constant(value, index_); }

  // A packet is named by its first line.
  Packet input(const Value& line) const { return {schedule_.in, row_.in, row_.in_step, line, row_.count}; }
  Packet output(const Value& line) const { return {schedule_.out, row_.out, row_.out_step, line, row_.count}; }
  StridedLine local(std::size_t phase, const Value& line) const {
    return StridedLine({held_, start(phase, line) + lane_, 2 * lanes_, lanes_});
  }
  Context context(const Value& line) const {
    return schedule_.lanes_turn ? Context{row_.tables, line, lane_} : Context{row_.tables, row_.turn};
  }

  /// Where a packet lies before a phase.
  Value start(std::size_t phase, const Value& line) const {
    const std::int64_t buffer = buffer_before(phases_, phase) * pitch_ * schedule_.packets;
    return schedule_.packets == 1 ? constant(buffer) : (line - first_) * (pitch_ / lanes_) + buffer;
  }

  void each_packet(FunctionRef<void(const Value&)> body) const {
    if (schedule_.packets == 1) {
      body(first_);
    } else {
      loop(first_, minimum(first_ + lanes_ * schedule_.packets, row_.count), lanes_, body);
    }
  }

  /// A phase that reads or writes global memory, for all the packets.
  void sweep(std::size_t k) const {
    loop(0, constant(phases_[k].step.rounds()), 1, [&](const Value& round) {
      each_packet([&](const Value& line) {
        phases_[k].run_round(context(line), round, either(k < begin_, input(line), local(k, line)),
                             either(k >= end_, output(line), local(k + 1, line)));
      });
    });
  }

  /// A phase within local memory. Global memory would be idle meanwhile, so each round asks for its share of the next
  /// packet's input and of this one's output.
  void run_phase(std::size_t k, const Value& line) const {
    const std::int64_t rounds = phases_[k].step.rounds(), shares = static_cast<std::int64_t>(end_ - begin_) * rounds;
    const Packet next = input(line + lanes_), out = output(line);
    loop(0, constant(rounds), 1, [&](const Value& round) {
      const Value share = round + static_cast<std::int64_t>(k - begin_) * rounds;
      next.prefetch_share(transform_.inputs(), share, shares);
      out.prefetch_share(transform_.outputs(), share, shares);
      phases_[k].run_round(context(line), round, local(k, line), local(k + 1, line));
    });
  }

  Schedule schedule_;
  Transform transform_;
  std::vector<Phase> phases_;
  std::size_t begin_, end_;  // of the phases that are done a packet at a time
  DType index_;
  std::int64_t lanes_, pitch_;
  PassCode::Row row_;
  trace::Memory held_;
  Value lane_, first_;
};

}  // namespace

std::int64_t cpu_capacity(const Target& target) { return planned_cache(target) * 9 / 16 / target.vector_bytes; }

void pass_on_cpu(const Lines& lines, const Plan& plan) {
  Launch launch(*lines.device, "fft");
  const std::size_t chosen = group_axis(lines, register_lanes(launch.target(), lines.real));
  const Axis& axis = lines.axes[chosen];
  const Schedule schedule = Schedule::choose(lines, axis, plan);
  launch.depends_on(schedule, plan.transform.inputs(), plan.transform.outputs());
  for (const Step& step : plan.steps) launch.depends_on(step);
  const PassCode code(launch, lines, chosen, plan);
  const std::int64_t lanes = schedule.in.lanes;
  launch.run(code.extent(ceil_div(axis.extent, lanes * schedule.packets), lanes),
             [&] { Tile(code, schedule, plan, lines.real).compute(); });
}

}  // namespace weft::ops::fourier
