#include "ode/integrate/run.hpp"

#include "ode/chebyshev.hpp"
#include "ode/solver.hpp"

namespace weft::ode::large {
namespace {

class Times {
 public:
  explicit Times(const std::vector<double>& times) : times_(times) {}

  Instant<double> due() const { return {passed < std::ssize(times_) ? times_[passed] : infinity, 0}; }
  void advance() { ++passed; }

  std::int64_t passed = 0;

 private:
  const std::vector<double>& times_;
};

/// The Model of Solver for a state that is an array.
class ArrayModel {
 public:
  using Numbers = OnHost;

  ArrayModel(const Request& request, const Dynamics& dynamics, Array u0, Path* path)
      : scheme(request.setting->scheme),
        bounds(request.bounds),
        saves(request.saves),
        stops(request.stops),
        request_(request),
        dynamics_(dynamics),
        path_(path),
        u_(std::move(u0)) {}

  void load() {
    const Like like = request_.results()[result::u];
    saved_ = empty(like.shape, like.type, like.device);
    begin_leg({bounds.t0, bounds.t0, 0, bounds.t0.high, bounds.t0.high, 0, 0, 0, 0});
  }

  bool is_finite() const { return dynamics_.is_finite(u_); }
  bool is_finite(const Step& step) const { return dynamics_.is_finite(step.next) && !isnan(step.error); }
  static void settle(const Stride<OnHost>& /*here*/) {}

  bool refresh(const Stride<OnHost>& here) {
    slope_ = dynamics_.slope(u_, dynamics_.number(origin(here).time(0)));
    return dynamics_.is_finite(slope_);
  }

  std::pair<double, double> norms() const {
    if (!scheme.adaptive || bounds.dt > 0) return {0, 0};
    return {dynamics_.error_norm(u_, u_, u_), dynamics_.error_norm(slope_, u_, u_)};
  }

  double longest_step(const Stride<OnHost>& here) {
    estimate_radius(dynamics_.number(origin(here).time(0)));
    return Chebyshev<OnHost>::reach(Chebyshev<OnHost>::most_stages(scheme)) / radius_;
  }

  Step attempt(const Stride<OnHost>& stride, bool is_interpolated) const {
    constexpr std::int64_t most_kept_bytes = 8 << 20;
    const Scrutiny scrutiny = !scheme.adaptive  ? Scrutiny::none
                              : is_interpolated ? Scrutiny::throughout
                                                : Scrutiny::at_end;
    if (path_ != nullptr && path_->reversible &&
        std::ssize(path_->legs) * path_->reversible->bytes() <= most_kept_bytes)
      return path_->reversible->take(origin(stride), scrutiny);
    return take_step(origin(stride), scrutiny);
  }

  void interpolate(const Stride<OnHost>& stride, const Step& step, const auto& use) const {
    const Origin from = origin(stride);
    use(Dense(from, step));
  }

  void save(const Dense& dense, double fraction) {
    store(dense.at(fraction));
    if (path_ != nullptr) fractions_.push_back(fraction);
  }

  void save_here() {
    store(u_);
    if (path_ != nullptr) path_->legs.back().saves.push_back(1);
  }

  void miss() {
    saved_(saves.passed) = not_a_number;
    saves.advance();
  }

  std::vector<double> conditions(const Stride<OnHost>& stride, const Dense& dense, double fraction) const {
    const Array state = dense.at(fraction).eval();
    std::vector<double> all;
    for (std::size_t i = 0; i < scheme.events.size(); ++i) {
      if (!scheme.events[i].is_discrete) all.push_back(condition_of(i, state, stride.at(fraction).high));
    }
    return all;
  }

  /// Only its sign and rough size count, so a difference does, and `condition` needs no derivative.
  double rate(std::size_t event, const Stride<OnHost>& stride, const Dense& dense) const {
    const double nudge = std::sqrt(scheme.epsilon());
    const Array ahead = u_ + nudge * dense.from.h() * dense.velocity(0);
    return (condition_of(event, ahead, stride.at(nudge).high) - condition(event, stride.start.high)) / nudge;
  }

  double condition(std::size_t event, double time) const { return condition_of(event, u_, time); }
  bool holds(std::size_t event, double time) const { return condition(event, time) != 0; }

  void apply(std::size_t event, double time) {
    if (const Routine& affect = request_.setting->handlers[event].affect)
      u_ = affect({u_, dynamics_.time(time)}, dynamics_.captured)[0].eval();
    if (events_fired_++ < request_.recorded_events) {
      event_times_.push_back(request_.setting->direction * time);
      event_indices_.push_back(static_cast<std::int32_t>(event));
    }
    if (path_ == nullptr) return;
    path_->legs.back().fired.push_back(event);
    path_->legs.back().event_time = time;
  }

  void take(const Stride<OnHost>& stride, const Step& step) {
    begin_leg(stride);
    if (path_ != nullptr) path_->legs.back().kept = step.kept;
    u_ = step.next;
    if (scheme.tableau->reuses_slope()) slope_ = step.k.back();
  }

  void take(const Stride<OnHost>& stride, const Step& step, const Dense& dense,
            const Crossings<OnHost>::Search& search) {
    take(stride, step);
    if (!search.found) return;
    u_ = dense.at(search.fraction).eval();
    if (path_ == nullptr) return;
    path_->legs.back().fraction = search.fraction;
    path_->legs.back().crossing = std::ranges::find(search.watches, true, &Crossings<OnHost>::Watch::crossed)->event;
  }

  Arrays finish(const Solver<ArrayModel>& solver) {
    while (saves.due().high < infinity) miss();
    const Device device = request_.results_on;
    const auto integer = [&](std::int64_t value) { return full({}, value, i32, device); };
    event_times_.resize(request_.recorded_events, not_a_number);
    event_indices_.resize(request_.recorded_events, -1);
    return {saved_,
            u_.to(device).copy(),
            upload({request_.setting->direction * solver.now().high}, {}, scheme.type, device),
            upload(event_times_, {request_.recorded_events}, scheme.type, device),
            integer(solver.status()),
            integer(solver.steps()),
            asarray(event_indices_, device),
            integer(events_fired_)};
  }

  const OnHost numbers{};
  const Scheme& scheme;
  const Bounds<OnHost>& bounds;
  Times saves, stops;

 private:
  Origin origin(const Stride<OnHost>& stride) const {
    return {dynamics_, u_, slope_, stride,
            Chebyshev<OnHost>::stages_for(stride.length * radius_, Chebyshev<OnHost>::most_stages(scheme))};
  }

  /// On several ranks, each gives its own part of the condition.
  double condition_of(std::size_t event, const Array& state, double time) const {
    const Routine& condition = request_.setting->handlers[event].condition;
    return dynamics_.total(condition({state, dynamics_.time(time)}, dynamics_.captured)[0].astype(scheme.type));
  }

  void store(const Array& state) {
    saved_(saves.passed).assign(state.device() == saved_.device() ? state : state.to(saved_.device()));
    saves.advance();
  }

  void begin_leg(const Stride<OnHost>& stride) {
    if (path_ == nullptr) return;
    constexpr std::size_t always_kept = 32;
    Arrays& kept = path_->checkpoints;
    if (path_->legs.size() % path_->interval == 0) kept.push_back(u_);
    if (kept.size() > std::max(always_kept, 2 * path_->interval)) {
      for (std::size_t i = 0; 2 * i < kept.size(); ++i) kept[i] = Array(kept[2 * i]);
      kept.resize((kept.size() + 1) / 2);
      path_->interval *= 2;
    }
    path_->legs.push_back({.stride = stride,
                           .stages = origin(stride).stages,
                           .first_save = saves.passed - std::ssize(fractions_),
                           .saves = std::exchange(fractions_, {}),
                           .first_event = events_fired_});
  }

  /// The power method, which goes on from where it last stopped, with a little of every direction mixed in.
  void estimate_radius(const Array& t) {
    constexpr int most_rounds = 50;
    if (!irregular_.has_value()) {
      const Array noise = Rng(1).normal(u_.shape(), scheme.type, u_.device());
      irregular_ = (noise / std::sqrt(request_.setting->size)).astype(u_.dtype()).eval();
      stiffest_ = irregular_;
    }
    for (int round = 0; round < most_rounds; ++round) {
      const Array x = (stiffest_ + 1e-2 * irregular_).eval(), image = dynamics_.along(u_, t, x);
      const std::vector<double> squares = dynamics_.totals(stack({sum_of_squares(x), sum_of_squares(image)}));
      const double after = std::sqrt(squares[1]);
      const bool is_usable = after > 0 && isfinite(after);
      stiffest_ = is_usable ? image / after : irregular_;
      const double last =
          std::exchange(radius_, is_usable ? Chebyshev<OnHost>::margin * after / std::sqrt(squares[0]) : 0);
      if (abs(radius_ - last) <= 0.01 * radius_) return;
    }
  }

  const Request& request_;
  const Dynamics& dynamics_;
  Path* path_;
  Array u_, slope_, saved_;
  /// Of the saves in the step that is being accepted.
  std::vector<double> fractions_;
  std::int64_t events_fired_ = 0;
  std::vector<double> event_times_;
  std::vector<std::int32_t> event_indices_;
  Array irregular_, stiffest_;
  double radius_ = 0;
};

}  // namespace

std::vector<Like> Request::results() const {
  const Like& state = setting->state;
  const DType real = setting->scheme.type;
  Shape saved{std::ssize(saves)};
  for (const std::int64_t extent : state.shape) saved.push_back(extent);
  const Like integer{{}, i32, results_on};
  return {{saved, state.type, results_on},
          {state.shape, state.type, results_on},
          {{}, real, results_on},
          {{recorded_events}, real, results_on},
          integer,
          integer,
          {{recorded_events}, i32, results_on},
          integer,
          {{}, i64, cpu()}};
}

Arrays run(const Request& request, const Dynamics& dynamics, const Array& u0, Path* path) {
  constexpr std::int64_t whole = 1000;
  ArrayModel model(request, dynamics, u0, path);
  Solver<ArrayModel> solver(model);
  solver.start();
  while (solver.is_running()) {
    const std::int64_t before = solver.steps();
    solver.advance();
    if (request.check_interrupt) request.check_interrupt();
    if (!request.progress || solver.steps() == before) continue;
    const double part = solver.now().since(request.bounds.t0) / request.bounds.t1.since(request.bounds.t0);
    const bool goes_on = request.progress(static_cast<std::int64_t>(part * whole), whole);
    solver.stop_if(dynamics.total(dynamics.number(goes_on ? 0 : 1)) > 0, Status::cancelled);
  }
  return model.finish(solver);
}

}  // namespace weft::ode::large
