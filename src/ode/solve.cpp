// The host's side of a solve: arguments, results and batches.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <weft/process.hpp>

#include "ode/refuse.hpp"
#include "ode/trajectory.hpp"

namespace weft::ode {
namespace {

constexpr std::int64_t largest_i32 = std::numeric_limits<std::int32_t>::max();

/// Rounded on the host, so that an f32 problem brings no f64 to its device.
Array upload(const std::vector<double>& values, const Shape& shape, DType type, Device where) {
  if (type == f64) return asarray(values, shape, where);
  return asarray(std::vector<float>(values.begin(), values.end()), shape, where);
}

/// The arrays of a solution that have a row for each trajectory.
constexpr std::array row_fields{&Solution::t,       &Solution::u,       &Solution::status, &Solution::steps,
                                &Solution::t_final, &Solution::u_final, &Solution::reduced};

class Ensemble {
 public:
  explicit Ensemble(const Plan& plan)
      : plan_(plan),
        options_(plan.options),
        device_(plan.problem.u0.device()),
        home_(options_.results_on.value_or(device_)),
        kernel_(make_kernel(plan, device_.spec())),
        spans_(spans()) {
    std::vector<std::int32_t> slots(plan.save_times.size());
    std::iota(slots.begin(), slots.end(), 0);
    std::ranges::stable_sort(slots, {}, [&](std::int32_t slot) { return plan.save_times[slot]; });
    shared_ = {settings(), schedule(plan.save_times), schedule(options_.tstops), asarray(slots, device_)};
    for (const TablePoints& table : plan.tables)
      tables_.push_back(upload(*table, {2, table->size() / 2}, plan.type, device_));
  }

  Solution solve() const {
    const std::int64_t total = plan_.trajectories, saves = save_count();
    Solution solution = allocate(total, saves, home_);
    std::int64_t done = 0, batch = first_batch(saves);
    for (bool going = true; going && done < total;) {
      const auto start = std::chrono::steady_clock::now();
      const std::int64_t count = std::min(batch, total - done);
      run_batch(solution, done, count, saves);
      if (done + count < total || options_.progress) device_.synchronize();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      // The first batch's time may be mostly the compiler's.
      if (options_.batch == 0 && done > 0) batch = std::min(next_batch(count, taken.count()), largest_batch(saves));
      done += count;
      going = !options_.progress || options_.progress(done, total);
    }
    if (done < total) cancel(rows_of(solution, done, total - done));
    if (plan_.saves != Saves::every) solution.t = save_times();
    return solution;
  }

  KernelReport inspect(std::string_view target) const {
    const std::int64_t rows = std::min<std::int64_t>(plan_.trajectories, 2);
    const std::vector<Array> given = arrays(allocate(rows, save_count(), device_), 0, rows);
    return make_kernel(plan_, target).inspect(target, {{rows}}, given, tables_, numbers(0));
  }

 private:
  /// Adaptive trajectories differ in length, and a CPU's lanes would all wait for the longest.
  static bool takes_turns(const Plan& plan, std::string_view target) {
    return plan.adaptive && target.starts_with("cpu");
  }

  /// As many turns as leave every core several groups. Beyond a few dozen, lanes are seldom idle anyway.
  std::int64_t items_for(std::int64_t count) const {
    if (!takes_turns(plan_, device_.spec())) return count;
    static const std::int64_t cores = cpu_threads();
    const std::int64_t turns = std::clamp<std::int64_t>(count / (256 * cores), 1, 32);
    return (count + turns - 1) / turns;
  }

  static Kernel make_kernel(const Plan& plan, std::string_view target) {
    return {"ode", [&plan, in_turns = takes_turns(plan, target)](const std::vector<Ref>& a,
                                                                 const std::vector<Ref>& tables, const Values& x) {
              const TableScope scope(plan.tables, tables);
              trace_trajectory(plan, {a[0],  a[1],  a[2],  a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
                                      a[11], a[12], a[13], x[0], x[1], x[2], x[3], x[4], x[5], x[6]},
                               in_turns);
            }};
  }

  /// With `numbers`, these are the kernel's Arguments, in their order.
  std::vector<Array> arrays(const Solution& out, std::int64_t first, std::int64_t count) const {
    const auto rows = [&](const Array& array) {
      if (array.ndim() == 2) return array(slice(first, first + count)).to(device_);
      return broadcast_to(array.to(device_), {count, array.size()});
    };
    const Problem& problem = plan_.problem;
    std::vector<Array> all{rows(problem.u0), rows(problem.p.has_value() ? problem.p : shared_[0](slice(0, 0))),
                           rows(spans_)};
    all.insert(all.end(), shared_.begin(), shared_.end());
    for (const auto field : row_fields) all.push_back(out.*field);
    return all;
  }

  std::vector<Scalar> numbers(std::int64_t first) const {
    // As i32, whatever their size, so that none changes the kernel's signature.
    const auto word = [](std::uint64_t bits, int shift) { return static_cast<std::int32_t>(bits >> shift); };
    const std::uint64_t seed = plan_.noise.seed, row = static_cast<std::uint64_t>(first);
    return {options_.dt,  options_.save_every, std::min(options_.max_steps, largest_i32), word(seed, 0), word(seed, 32),
            word(row, 0), word(row, 32)};
  }

  Array settings() const {
    const std::vector<double>&absolute = options_.abstol.values, &relative = options_.reltol.values;
    std::vector<double> values(2 * plan_.states);
    for (int i = 0; i < plan_.states; ++i) {
      // A state of 0 under a purely relative tolerance must not divide 0 by 0.
      values[i] = std::max(absolute[i % absolute.size()], least_normal(plan_.type));
      values[plan_.states + i] = relative[i % relative.size()];
    }
    values.insert(values.end(), plan_.problem.mass.begin(), plan_.problem.mass.end());
    if (options_.reduce) values.insert(values.end(), options_.reduce->initial.begin(), options_.reduce->initial.end());
    return upload(values, {values.size()}, plan_.type, device_);
  }

  Array schedule(std::vector<double> times) const {
    std::ranges::sort(times);
    std::vector<double> rows;
    for (const double time : times)
      rows.insert(rows.end(), {plan_.own_spans() ? time : time - plan_.problem.t0.value, time});
    return upload(rows, {times.size(), 2}, plan_.type, device_);
  }

  Array spans() const {
    const Time &t0 = plan_.problem.t0, &t1 = plan_.problem.t1;
    if (!plan_.own_spans()) return upload({t0.value, t1.value, t1.value - t0.value}, {3}, plan_.type, device_);
    const auto column = [&](const Time& time) {
      return broadcast_to(
          time.values ? time.values->astype(plan_.type).to(home_) : full({}, time.value, plan_.type, home_),
          {plan_.trajectories});
    };
    const Array from = column(t0), to = column(t1);
    return stack({from, to, to - from}, 1);
  }

  std::int64_t save_count() const {
    if (plan_.saves != Saves::every) return std::max<std::int64_t>(std::ssize(plan_.save_times), 1);
    if (plan_.trajectories == 0) return 1;
    const Array lengths = abs(spans_(all(), 2));
    return intervals_in(plan_, max(where(isfinite(lengths), lengths, 0)).item<double>()) + 1;
  }

  Array save_times() const {
    if (plan_.saves == Saves::at_end)
      return plan_.own_spans() ? spans_(all(), slice(1, 2)).copy()
                               : upload({plan_.problem.t1.value}, {1}, plan_.type, home_);
    const Array times = upload(plan_.save_times, {plan_.save_times.size()}, plan_.type, home_);
    return plan_.own_spans() ? broadcast_to(times, {plan_.trajectories, times.size()}) : times;
  }

  Solution allocate(std::int64_t rows, std::int64_t saves, Device where) const {
    const auto reals = [&](const Shape& shape) { return empty(shape, plan_.type, where); };
    return {.t = reals({rows, plan_.saves == Saves::every ? saves : 0}),
            .u = reals({rows, options_.reduce ? 0 : saves, plan_.states}),
            .status = empty({rows}, i32, where),
            .steps = empty({rows}, i32, where),
            .t_final = reals({rows}),
            .u_final = reals({rows, plan_.states}),
            .reduced = reals({rows, options_.reduce ? options_.reduce->initial.size() : 0})};
  }

  static Solution rows_of(Solution solution, std::int64_t first, std::int64_t count) {
    for (const auto field : row_fields) solution.*field = (solution.*field)(slice(first, first + count));
    return solution;
  }

  void run_batch(const Solution& solution, std::int64_t first, std::int64_t count, std::int64_t saves) const {
    const Solution target = rows_of(solution, first, count);
    const Solution out = home_ == device_ ? target : allocate(count, saves, device_);
    kernel_({{items_for(count)}}, arrays(out, first, count), tables_, numbers(first));
    if (home_ == device_) return;
    for (const auto field : row_fields) (target.*field).assign((out.*field).to(home_));
  }

  static void cancel(const Solution& rest) {
    for (const Array& reals : {rest.t, rest.u, rest.t_final, rest.u_final, rest.reduced}) reals.assign(std::nan(""));
    rest.status.assign(static_cast<int>(Status::cancelled));
    rest.steps.assign(0);
  }

  /// One whose rows take at most half of the device's memory, if they are not all there anyway, and a 32-bit index.
  std::int64_t largest_batch(std::int64_t saves) const {
    const std::int64_t reduced = options_.reduce ? std::ssize(options_.reduce->initial) : saves * plan_.states;
    const std::int64_t row_bytes = (reduced + saves + plan_.states + plan_.parameters + 6) * itemsize(plan_.type);
    std::int64_t most = std::int64_t{1} << 28;
    if (home_ != device_) most = device_.capabilities().memory_bytes / 2 / row_bytes;
    if (options_.progress) most = std::min(most, plan_.trajectories / 16);
    return std::clamp<std::int64_t>(most, 1, std::int64_t{1} << 28);
  }

  /// Enough to fill a GPU if the system is small, and fewer as a step costs more.
  std::int64_t first_batch(std::int64_t saves) const {
    if (options_.batch > 0) return std::min(options_.batch, std::int64_t{1} << 28);
    if (!options_.progress && !device_.capabilities().has_watchdog) return largest_batch(saves);
    const std::int64_t n = plan_.states, cost = plan_.tableau.is_implicit() ? n * n : n;
    return std::min(std::max((1 << 19) / cost, wave()), largest_batch(saves));
  }

  /// So many trajectories run side by side, and fewer would take no less time.
  std::int64_t wave() const { return 256 * device_.capabilities().cores; }

  /// A watchdog ends a kernel after about two seconds.
  std::int64_t next_batch(std::int64_t count, double seconds) const {
    const double growth = std::min(0.25 / seconds, 8.0);
    return std::max(static_cast<std::int64_t>(static_cast<double>(count) * growth), wave());
  }

  const Plan& plan_;
  const Options& options_;
  Device device_;
  Device home_;  // of the solution
  Kernel kernel_;
  Array spans_;
  std::vector<Array> shared_;
  std::vector<Array> tables_;
};

Problem drift_of(const SdeProblem& problem) { return {problem.f, problem.u0, problem.p, problem.t0, problem.t1}; }

Plan plan_of(const Problem& drift, const SdeProblem& problem, SdeMethod method, const Options& options) {
  constexpr std::int64_t most_entries = 1'000'000;
  if (method != SdeMethod::euler_maruyama && method != SdeMethod::siea)
    refuse<ValueError>("there is no method ", static_cast<int>(method));
  if (!problem.g) refuse<ValueError>("g is empty");
  if (problem.noises < 0 || std::int64_t{problem.noises} * Dimensions(drift).states > most_entries) {
    refuse<ValueError>("noises is ", problem.noises, ", but must not be negative, nor give g more than ", most_entries,
                       " values");
  }
  if (method == SdeMethod::siea && problem.noises != 0)
    refuse<ValueError>("noises must be 0 for siea, which takes diagonal noise only");
  const Tableau tableau{method == SdeMethod::siea ? Family::siea : Family::euler_maruyama};
  return {drift, tableau, options, {problem.g, problem.seed, problem.noises}};
}

}  // namespace

Solution solve(const Problem& problem, Method method, const Options& options) {
  return Ensemble(Plan(problem, tableau_of(method), options)).solve();
}

KernelReport inspect(std::string_view target, const Problem& problem, Method method, const Options& options) {
  return Ensemble(Plan(problem, tableau_of(method), options)).inspect(target);
}

Solution solve(const SdeProblem& problem, SdeMethod method, const Options& options) {
  return Ensemble(plan_of(drift_of(problem), problem, method, options)).solve();
}

KernelReport inspect(std::string_view target, const SdeProblem& problem, SdeMethod method, const Options& options) {
  return Ensemble(plan_of(drift_of(problem), problem, method, options)).inspect(target);
}

Array operator==(const Array& status, Status which) { return status == static_cast<int>(which); }

Array operator!=(const Array& status, Status which) { return status != static_cast<int>(which); }

}  // namespace weft::ode
