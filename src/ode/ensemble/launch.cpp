#include "ode/ensemble/launch.hpp"

#include <bit>
#include <chrono>
#include <future>
#include <numeric>

namespace weft::ode {
namespace {

using weft::detail::Like;
using Slots = BySlot<Array>;

constexpr std::int64_t largest_batch_of_all = std::int64_t{1} << 28;

Slot slot_at(std::size_t position) { return static_cast<Slot>(position % slot_count); }
Slot output_slot(std::size_t output) { return slot_at(input_count + output); }

bool has_rows(std::size_t position, const Array& array) {
  return array.has_value() && slot_at(position) < Slot::settings && array.ndim() > rank_of(slot_at(position));
}

bool is_written(Mode mode, std::size_t position) {
  const bool is_input = slot_at(position) < Slot::u;
  return slot_at(position) < Slot::settings && (mode == Mode::reverse ? is_input && position >= slot_count : !is_input);
}

bool is_cpu(std::string_view spec) { return spec.starts_with("cpu"); }

/// So many trajectories run side by side, and fewer would take no less time.
std::int64_t wave(const Device& device) { return 256 * device.capabilities().cores; }

/// It is traced once for each program, mode and choice of arrays.
std::shared_ptr<const Kernel> kernel_for(const Job& job, Mode mode, const Slots& arrays) {
  std::uint64_t present = 0;
  for (std::size_t i = 0; i < arrays.all.size(); ++i) present |= std::uint64_t{arrays.all[i].has_value()} << i;
  std::vector<std::uint64_t> key = job.words;
  key.insert(key.end(), {present, static_cast<std::uint64_t>(mode)});
  return std::static_pointer_cast<const Kernel>(weft::detail::remembered(key, [&] {
    return std::make_shared<const Kernel>(
        "ode", [program = job.program, mode, present](const std::vector<Ref>& refs, const std::vector<Ref>& tables,
                                                      const Values& x) {
          Arguments arguments{{}, mode, tables, x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10]};
          for (std::size_t i = 0, next = 0; i < arguments.all.size(); ++i) {
            if ((present >> i & 1) != 0) arguments.all[i].emplace(refs[next++]);
          }
          trace_solver(program, arguments);
        });
  }));
}

Arrays listed(const Slots& arrays) {
  Arrays list;
  list.reserve(16);
  std::ranges::copy_if(arrays.all, std::back_inserter(list), &Array::has_value);
  return list;
}

std::vector<Scalar> numbers_of(const Job& job, const Rows& rows, std::int64_t first, std::int64_t count) {
  // As i32, whatever their size, so that none changes the kernel's signature.
  const auto word = [](std::uint64_t bits, int shift) { return static_cast<std::int32_t>(bits >> shift); };
  const auto row = static_cast<std::uint64_t>(first);
  return {job.dt,
          job.max_dt,
          job.max_steps,
          word(job.seed, 0),
          word(job.seed, 32),
          word(row, 0),
          word(row, 32),
          word(static_cast<std::uint64_t>(rows.period), 0),
          job.has_low_parts,
          job.is_shuffled,
          static_cast<std::int32_t>(count)};
}

/// Adaptive trajectories differ in length, and a CPU's lanes would all wait for the longest.
Mode mode_on(std::string_view spec, const Job& job, Mode mode) {
  return mode == Mode::values && job.program.adaptive && is_cpu(spec) ? Mode::in_turns : mode;
}

class Launcher {
 public:
  /// In reverse mode no trajectory has taken more than `steps`.
  Launcher(const Job& job, Mode mode, const Rows& rows, Slots& arrays, std::int64_t steps = 0)
      : job_(job),
        mode_(mode),
        rows_(rows),
        arrays_(arrays),
        steps_(steps),
        reports_(job.progress && (mode == Mode::values || mode == Mode::sensitivities)) {
    arrays[Slot::settings] = job.settings;
  }

  /// Gives how many trajectories are done, which is all unless `progress` cancels the rest.
  std::int64_t run() const {
    const std::vector<Device>& devices = job_.devices;
    std::vector<std::int64_t> batches;
    batches.reserve(devices.size());
    for (const Device& device : devices) batches.push_back(first_batch(device));
    std::int64_t done = 0;
    for (bool is_first = true; done < rows_.count; is_first = false) {
      // The first batch's time may be mostly the compiler's.
      const auto run_and_adapt = [&](std::size_t which, std::int64_t first, std::int64_t count) {
        const double seconds = run_batch(devices[which], first, count);
        if (job_.batch == 0)
          batches[which] = std::max(next_batch(devices[which], count, seconds), is_first ? count : 1);
      };
      // What is left is shared out by the devices' speeds, as far as they are known.
      const double share = std::min(1.0, static_cast<double>(rows_.count - done) /
                                             static_cast<double>(std::reduce(batches.begin(), batches.end())));
      std::vector<std::future<void>> others;
      for (std::size_t which = 0; which < devices.size() && done < rows_.count; ++which) {
        const std::int64_t count = std::min(
            static_cast<std::int64_t>(std::ceil(static_cast<double>(batches[which]) * share)), rows_.count - done);
        const std::int64_t first = std::exchange(done, done + count);
        if (which + 1 == devices.size()) {
          run_and_adapt(which, first, count);
        } else {
          others.push_back(std::async(std::launch::async, run_and_adapt, which, first, count));
        }
      }
      for (std::future<void>& other : others) other.get();
      if (job_.check_interrupt) job_.check_interrupt();
      if (reports_ && !job_.progress(done, rows_.count)) break;
    }
    return done;
  }

 private:
  /// The entries of the tape, and the checkpoints.
  std::pair<std::int64_t, std::int64_t> tape_for(const Device& device, std::int64_t count) const {
    const std::int64_t entry_bytes = std::int64_t{tape_width(job_.program)} * itemsize(job_.program.type) * count;
    const auto at_least = [](std::int64_t n) {
      return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
    };
    const std::int64_t balanced = at_least(static_cast<std::int64_t>(2 * std::sqrt(steps_)) + 2),
                       whole = at_least(steps_ + 2);
    const std::int64_t entries = whole * entry_bytes <= tape_bytes(device) ? whole : balanced;
    return {entries, (2 * steps_ + 64) / (entries - 1) + 1};
  }

  /// A tape of all the steps saves one solve in six, and is kept if it takes no more than this.
  static std::int64_t tape_bytes(const Device& device) {
    const Capabilities has = device.capabilities();
    return std::min(has.cores << 23, has.memory_bytes / 16);
  }

  /// How many work items may have a tape. A CPU's cores need only a few groups, which then take many trajectories each.
  std::int64_t most_tapes(const Device& device) const {
    const Program& program = job_.program;
    const auto bytes_for = [&](std::int64_t count) {
      const auto [entries, checkpoints] = tape_for(device, count);
      return (entries * tape_width(program) + checkpoints * checkpoint_width(program) + job_.saves * program.folded) *
             itemsize(program.type);
    };
    const std::int64_t wanted =
        is_cpu(device.spec()) ? wave(device) / 4 : std::max(tape_bytes(device) / bytes_for(1), wave(device));
    return std::max<std::int64_t>(std::min(wanted, device.capabilities().memory_bytes / 4 / bytes_for(wave(device))),
                                  1);
  }

  double run_batch(const Device& device, std::int64_t first, std::int64_t count) const {
    const bool is_timed = count < rows_.count || reports_;
    const auto start = is_timed ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
    const Program& program = job_.program;
    Slots given;
    std::vector<std::pair<Array, Array>> results;  // that must be brought home
    for (std::size_t i = 0; i < given.all.size(); ++i) {
      const Array& whole = arrays_.all[i];
      if (!whole.has_value()) continue;
      const Array part = count < rows_.count && has_rows(i, whole) ? whole(slice(first, first + count)) : whole;
      // Only these are written in full.
      const bool needs_no_copy = mode_ == Mode::values && is_written(mode_, i) && slot_at(i) != Slot::event_times &&
                                 slot_at(i) != Slot::event_indices;
      given.all[i] = part.device() == device ? part
                     : needs_no_copy         ? empty(part.shape(), part.dtype(), device)
                                             : part.to(device);
      if (part.device() != device && is_written(mode_, i)) results.emplace_back(part, given.all[i]);
    }
    const std::int64_t items = mode_ == Mode::reverse ? std::min(count, most_tapes(device)) : count;
    if (mode_ == Mode::reverse) {
      const auto [entries, checkpoints] = tape_for(device, items);
      // A GPU's neighbouring items want neighbouring addresses. A CPU's lanes are at different steps, and each goes
      // through its own entry.
      const auto scratch = [&](std::int64_t length, std::int64_t width) {
        return is_cpu(device.spec()) ? empty({items, length, width}, program.type, device).permute({1, 0, 2})
                                     : empty({length, width, items}, program.type, device).permute({0, 2, 1});
      };
      given[Slot::tape] = scratch(entries, tape_width(program));
      given[Slot::checkpoints] = scratch(checkpoints, checkpoint_width(program));
      if (program.reduce) given[Slot::folds] = empty({job_.saves, program.folded, items}, program.type, device);
    }
    const std::string spec = device.spec();
    // A lone trajectory would pay for all of a CPU's lanes.
    const bool is_alone = rows_.count == 1 && is_cpu(spec);
    const Mode mode = is_alone ? mode_ : mode_on(spec, job_, mode_);
    Grid grid{{items}, is_alone ? Shape{1} : Shape{}};
    if (mode == Mode::in_turns) {
      // As many turns as leave every core several groups. Beyond a few dozen, lanes are seldom idle anyway.
      const std::int64_t turns = std::clamp<std::int64_t>(count / wave(device), 1, 32);
      grid.global[0] = (count + turns - 1) / turns;
    }
    (*kernel_for(job_, mode, given))(grid, listed(given), to(job_.tables, device),
                                     numbers_of(job_, rows_, first, count));
    for (const auto& [target, result] : results) target.assign(result.to(target.device()));
    if (!is_timed) return 0;
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// One whose rows take at most half of the device's memory, if they are not all there anyway, and a 32-bit index.
  std::int64_t largest_batch(const Device& device) const {
    std::int64_t most = largest_batch_of_all, row_bytes = 0;
    for (std::size_t i = 0; i < arrays_.all.size(); ++i) {
      const Array& each = arrays_.all[i];
      if (has_rows(i, each) && each.device() != device) row_bytes += each.size() / rows_.count * itemsize(each.dtype());
    }
    if (row_bytes > 0) most = device.capabilities().memory_bytes / 2 / row_bytes;
    if (mode_ == Mode::reverse && !is_cpu(device.spec())) most = std::min(most, most_tapes(device));
    if (reports_) most = std::min(most, rows_.count / 16);
    return std::clamp<std::int64_t>(most, 1, largest_batch_of_all);
  }

  /// Enough to fill a GPU if the system is small, and fewer as a step costs more.
  std::int64_t first_batch(const Device& device) const {
    if (rows_.count <= 1) return 1;
    if (job_.batch > 0)
      return std::min(job_.batch, mode_ == Mode::reverse ? largest_batch(device) : largest_batch_of_all);
    if (!is_paced(device)) return largest_batch(device);
    if (is_cpu(device.spec())) return std::min(wave(device), largest_batch(device));  // its launches cost little
    const std::int64_t n = job_.program.states, cost = job_.program.tableau->is_implicit() ? n * n : n;
    return std::min(std::max((1 << 19) / cost, wave(device)), largest_batch(device));
  }

  bool is_paced(const Device& device) const {
    return reports_ || job_.check_interrupt || job_.devices.size() > 1 || device.capabilities().has_watchdog;
  }

  /// A watchdog ends a kernel after about two seconds.
  std::int64_t next_batch(const Device& device, std::int64_t count, double seconds) const {
    if (!is_paced(device)) return largest_batch(device);
    // An untimed batch took 0 seconds, and the caller's thread may trap a division by that.
    const double growth = std::min(0.25 / std::max(seconds, 1e-9), is_cpu(device.spec()) ? 256.0 : 8.0);
    return std::min(std::max(static_cast<std::int64_t>(static_cast<double>(count) * growth), wave(device)),
                    largest_batch(device));
  }

  const Job& job_;
  Mode mode_;
  Rows rows_;
  const Slots& arrays_;
  std::int64_t steps_;
  bool reports_;
};

Slots slots_of(const Arrays& inputs) {
  Slots arrays;
  std::ranges::copy(inputs, arrays.all.begin());
  return arrays;
}

/// They hold what a trajectory that records no event leaves in them.
Arrays add_outputs(Slots& arrays, const std::vector<Like>& forms) {
  Arrays outputs;
  outputs.reserve(forms.size());
  for (const auto& [shape, type, device] : forms) {
    const Slot slot = output_slot(outputs.size());
    const bool is_padded = slot == Slot::event_times || slot == Slot::event_indices;
    const bool is_needed = std::ranges::count(shape, 0) == 0;
    outputs.push_back(is_padded && is_needed ? full(shape, type == i32 ? -1 : not_a_number, type, device)
                                             : empty(shape, type, device));
    if (is_needed || slot == Slot::status) arrays[slot] = outputs.back();
  }
  return outputs;
}

void cancel(const Arrays& outputs, std::int64_t done) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Slot slot = output_slot(i);
    const Scalar value = slot == Slot::status          ? Scalar(static_cast<int>(Status::cancelled))
                         : slot == Slot::event_indices ? Scalar(-1)
                         : slot > Slot::status         ? Scalar(0)
                                                       : Scalar(not_a_number);
    outputs[i](slice(done, none)).assign(value);
  }
}

}  // namespace

std::vector<Like> outputs_like(const Job& job, std::int64_t rows) {
  const Program& program = job.program;
  const Device& home = *job.home;
  std::vector<Like> forms{{{rows, program.reduce ? 0 : job.saves, program.states}, program.type, home},
                          {{rows, program.states}, program.type, home},
                          {{rows}, program.type, home},
                          {{rows, program.folded}, program.type, home},
                          {{rows, job.recorded_events}, program.type, home},
                          {{rows}, i32, home},
                          {{rows}, i32, home}};
  if (job.recorded_events > 0)
    forms.insert(forms.end(), {{{rows, job.recorded_events}, i32, home}, {{rows}, i32, home}});
  return forms;
}

Arrays solve_values(const Job& job, const Rows& rows, const Arrays& inputs) {
  Slots arrays = slots_of(inputs);
  Arrays outputs = add_outputs(arrays, outputs_like(job, rows.count));
  if (const std::int64_t done = Launcher(job, Mode::values, rows, arrays).run(); done < rows.count)
    cancel(outputs, done);
  return outputs;
}

std::pair<Arrays, Arrays> solve_forward(const Job& job, Mode mode, const Rows& rows, const Arrays& inputs,
                                        const Arrays& tangents) {
  Slots arrays = slots_of(inputs);
  std::ranges::copy(tangents, arrays.all.begin() + slot_count);
  std::vector<Like> forms = outputs_like(job, rows.count);
  Arrays outputs = mode == Mode::sensitivities ? add_outputs(arrays, forms) : Arrays(), pushed;
  for (std::size_t i = 0; output_slot(i) < Slot::status; ++i) {
    pushed.push_back(zeros(forms[i].shape, forms[i].type, forms[i].device));
    if (pushed.back().size() > 0) arrays.derivative(output_slot(i)) = pushed.back();
  }
  if (const std::int64_t done = Launcher(job, mode, rows, arrays).run(); done < rows.count) cancel(outputs, done);
  return {std::move(outputs), std::move(pushed)};
}

Arrays solve_reverse(const Job& job, const Rows& rows, const Arrays& inputs, const Arrays& cotangents,
                     const std::vector<bool>& wanted, std::int64_t steps) {
  Slots arrays = slots_of(inputs);
  std::ranges::copy(cotangents, arrays.all.begin() + slot_count + input_count);
  Arrays gradients;
  for (std::size_t i = 0; i < input_count; ++i) {
    if (!wanted[i]) continue;
    Shape shape = inputs[i].shape();
    if (!has_rows(i, inputs[i])) shape.insert(shape.begin(), rows.count);
    gradients.push_back(arrays.derivative(slot_at(i)) = zeros(shape, job.program.type, inputs[i].device()));
  }
  Launcher(job, Mode::reverse, rows, arrays, steps).run();
  return gradients;
}

KernelReport inspect_solver(std::string_view target, const Request& request) {
  const Job& job = request.job;
  const Rows rows{std::min<std::int64_t>(request.trajectories, 2)};
  Slots arrays = slots_of(request.inputs);
  add_outputs(arrays, outputs_like(job, rows.count));
  arrays[Slot::settings] = job.settings;
  return kernel_for(job, mode_on(target, job, Mode::values), arrays)
      ->inspect(target, {{rows.count}}, listed(arrays), job.tables, numbers_of(job, rows, 0, rows.count));
}

}  // namespace weft::ode
