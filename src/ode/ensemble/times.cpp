#include "ode/ensemble/times.hpp"

namespace weft::ode {
namespace {

class Timetable {
 public:
  Timetable(const Problem& problem, const Options& options, std::int64_t trajectories, Device home)
      : t0_(problem.t0),
        t1_(problem.t1),
        options_(options),
        trajectories_(trajectories),
        type_(problem.u0.dtype()),
        home_(home),
        device_(problem.u0.device()),
        has_own_spans_(t0_.values || t1_.values) {
    // Where some times are only known as f32, or the span needs no more, all are rounded, so that equal ones stay
    // equal.
    keeps_digits_ =
        type_ == f32 && (has_own_spans_ || std::max(abs(t0_.value), abs(t1_.value)) > 2 * abs(t1_.value - t0_.value));
    for (const Array& each :
         {t0_.values.value_or(Array()), t1_.values.value_or(Array()), options.saveat_each, options.tstops_each})
      keeps_digits_ = keeps_digits_ && (!each.has_value() || each.dtype() == f64);
  }

  Times all(bool stops_at_saves) const {
    Times out;
    out.has_low_parts = keeps_digits_;
    out.span = has_own_spans_ ? in_two_parts(stack({column(t0_), column(t1_)}, 1)) : listed({t0_.value, t1_.value});
    const std::vector<double> shared =
        has_own_spans_ ? options_.saveat : save_times(options_, t0_.value, t1_.value, type_);
    Array own;
    if (options_.saveat_each.has_value()) {
      own = converted(options_.saveat_each);
    } else if (has_own_spans_ && options_.save_every > 0) {
      own = every();
    }
    out.is_shuffled = own.has_value() || !std::ranges::is_sorted(shared);
    if (own.has_value()) {
      out.order = argsort(own, -1, i32);
      out.saves = in_two_parts(take_along_axis(own, out.order));
      out.shown = own.astype(type_);
    } else if (!shared.empty()) {
      out.order = asarray(order_of(shared), device_);
      out.saves = listed(sorted(shared));
      out.shown = upload(shared, {shared.size()}, type_, home_);
      if (has_own_spans_) out.shown = broadcast_to(out.shown, {trajectories_, shared.size()});
    } else {
      out.shown = has_own_spans_ ? expand_dims(column(t1_).astype(type_), 1) : upload({t1_.value}, {1}, type_, home_);
    }
    out.stops = stops(stops_at_saves ? shared : std::vector<double>(), stops_at_saves ? own : Array());
    return out;
  }

 private:
  static std::vector<double> sorted(std::vector<double> times) {
    std::ranges::sort(times);
    return times;
  }

  DType working_type() const { return keeps_digits_ ? f64 : type_; }
  Array converted(const Array& times) const { return times.astype(working_type()).to(home_); }

  Array column(const Time& time) const {
    return broadcast_to(time.values ? converted(*time.values) : full({}, time.value, working_type(), home_),
                        {trajectories_});
  }

  Array listed(const std::vector<double>& times) const {
    std::vector<double> parts;
    parts.reserve(2 * times.size());
    for (const double time : times)
      parts.insert(parts.end(), {time, keeps_digits_ ? time - static_cast<float>(time) : 0});
    return upload(parts, {times.size(), 2}, type_, device_);
  }

  Array in_two_parts(const Array& times) const {
    const Array rounded = times.astype(type_);
    return stack(
        {rounded, keeps_digits_ ? where(isfinite(rounded), times - rounded, 0).astype(type_) : zeros_like(rounded)},
        -1);
  }

  /// `t0`, `t0 + save_every`, ... and `t1` of each trajectory, and then NaN.
  Array every() const {
    const Array from = expand_dims(column(t0_), 1), to = expand_dims(column(t1_), 1), length = abs(to - from);
    const double longest = trajectories_ == 0 ? 0 : max(where(isfinite(length), length, 0)).item<double>();
    const int most = intervals_in(options_, longest, type_);
    const Array k = arange(most + 1, working_type(), home_);
    const Array intervals = minimum(ceil(length / options_.save_every * (1 - save_slack(type_))), most);
    const Array between = from + stop_gradient(sign(to - from) * minimum(k * options_.save_every, length));
    return where(k < intervals, between, where(k == intervals, to, not_a_number));
  }

  Array stops(const std::vector<double>& shared_saves, const Array& own_saves) const {
    std::vector<double> shared = options_.tstops;
    std::vector<Array> own;
    if (options_.tstops_each.has_value()) own.push_back(converted(options_.tstops_each));
    const auto rows = [&](const std::vector<double>& times) {
      return broadcast_to(upload(times, {times.size()}, working_type(), home_), {trajectories_, times.size()});
    };
    if (own_saves.has_value() || (has_own_spans_ && !shared_saves.empty())) {
      const Array saves = own_saves.has_value() ? own_saves : rows(shared_saves);
      own.push_back(where(saves == expand_dims(column(t0_), 1), not_a_number, saves));
    } else {
      std::ranges::remove_copy(shared_saves, std::back_inserter(shared), t0_.value);
    }
    if (own.empty()) return shared.empty() ? Array() : listed(sorted(shared));
    if (!shared.empty()) own.push_back(rows(shared));
    return in_two_parts(sort(own.size() == 1 ? own[0] : concat(own, 1)));
  }

  const Time &t0_, &t1_;
  const Options& options_;
  std::int64_t trajectories_;
  DType type_;
  Device home_, device_;
  bool has_own_spans_, keeps_digits_;
};

}  // namespace

Times times_of(const Problem& problem, const Options& options, std::int64_t trajectories, bool stops_at_saves,
               Device home) {
  return Timetable(problem, options, trajectories, home).all(stops_at_saves);
}

}  // namespace weft::ode
