// The derivatives of a solve are those of its legs, each of which is taken again as array code.
#include "ode/integrate/run.hpp"
#include "ode/refuse.hpp"

namespace weft::ode::large {
namespace {

/// The places of what a leg gives. Its saves follow.
enum : std::uint8_t { state, delay, first_save };

Arrays tail(const Arrays& all) { return {all.begin() + 1, all.end()}; }

void add_to(Array& total, const Array& part) {
  if (part.has_value()) total = total.has_value() ? (total + part).eval() : part;
}

class Replay {
 public:
  Replay(const Request& request, const Path& path, const Arrays& inputs)
      : dynamics(request.setting, tail(inputs)), path_(path), setting_(*request.setting) {}

  /// From the state before a leg, and what the dynamics capture. The delay is 0, with the derivative of its events'
  /// time.
  Arrays operator()(std::size_t index, const Arrays& inputs) const {
    const Leg& leg = path_.legs[index];
    const Dynamics moving = dynamics.with(tail(inputs));
    Arrays out{inputs[0], dynamics.number(0)};
    out.resize(first_save + leg.saves.size(), inputs[0]);
    if (index > 0) travel(leg, moving, out);
    for (const std::size_t event : leg.fired) {
      if (const Routine& affect = setting_.handlers[event].affect)
        out[state] = affect({out[state], moving.time(leg.event_time) + out[delay]}, moving.captured)[0];
    }
    if (leg.crossing && index + 1 < path_.legs.size()) {
      // The next leg starts at a fixed time, by which the state has moved with its new slope.
      const Array t = dynamics.number(origin(path_.legs[index + 1], dynamics, {}).time(0));
      out[state] = out[state] - dynamics.slope(stop_gradient(out[state]), t) * out[delay];
    }
    return out;
  }

  static Origin origin(const Leg& leg, const Dynamics& dynamics, const Array& u) {
    return {dynamics, u, {}, leg.stride, leg.stages};
  }

  const Dynamics dynamics;

 private:
  void travel(const Leg& leg, const Dynamics& moving, Arrays& out) const {
    Origin from = origin(leg, moving, out[state]);
    if (moving.tableau().reuses_slope()) from.slope = moving.slope(from.u, moving.number(from.time(0)));
    const Step step = take_step(from, Scrutiny::none);
    if (step.error != 0) refuse<ValueError>("a stiff step does not converge again for its derivative; give a max_dt");
    const Dense dense(from, step);
    for (std::size_t i = 0; i < leg.saves.size(); ++i) out[first_save + i] = dense.at(leg.saves[i]);
    out[state] = dense.at(leg.fraction);
    if (!leg.crossing) return;

    // The time of a crossing moves so that its condition stays 0.
    const Routine& condition = setting_.handlers[*leg.crossing].condition;
    const Array t = moving.time(leg.event_time), velocity = stop_gradient(dense.velocity(leg.fraction));
    const Array rate = jvp([&](const Arrays& at) { return condition(at, dynamics.captured); },
                           Arrays{stop_gradient(out[state]), t}, {velocity, ones_like(t)})
                           .second[0];
    const Array value = condition({out[state], t}, moving.captured)[0];
    out[delay] = (stop_gradient(value) - value) / rate;
    out[state] = out[state] + velocity * out[delay];
  }

  const Path& path_;
  const Setting& setting_;
};

/// How many of a leg's events have their times among the results.
std::int64_t recorded_in(const Leg& leg, const Request& request) {
  return std::clamp<std::int64_t>(request.recorded_events - leg.first_event, 0, std::ssize(leg.fired));
}

class Adjoint {
 public:
  Adjoint(const Request& request, const Path& path, const Arrays& inputs, const Arrays& cotangents,
          const std::vector<bool>& wanted)
      : request_(request), path_(path), replay_(request, path, inputs), inputs_(inputs), gradients_(inputs.size()) {
    for (const Array& each : cotangents) cotangents_.push_back(each.has_value() ? each.to(inputs[0].device()) : each);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i > 0 && !wanted[i]) continue;
      places_.push_back(i);
      gradients_[i] = zeros_like(inputs[i]);
    }
    add_to(gradients_[0], cotangents_[result::u_final]);
    if (tableau_.family != Family::explicit_) return;
    reversible_.emplace(replay_.dynamics, std::vector(wanted.begin() + 1, wanted.end()));
    slope_ = zeros_like(inputs[0]);
    no_saves_ = zeros({tableau_.stages + 2, inputs[0].size()}, inputs[0].dtype(), inputs[0].device());
  }

  Arrays run() {
    for (std::size_t part = path_.checkpoints.size(); part-- > 0;) {
      const std::size_t first = part * path_.interval, end = std::min(first + path_.interval, path_.legs.size());
      Arrays states{path_.checkpoints[part]};
      for (std::size_t leg = first; leg + 1 < end; ++leg)
        states.push_back(replay_(leg, replaced(inputs_, {0}, {states.back()}))[state].eval());
      for (std::size_t leg = end; leg-- > first; states.pop_back()) {
        if (request_.check_interrupt) request_.check_interrupt();
        is_plain(leg) ? pull_plain(leg, states.back()) : pull_any(leg, states.back());
      }
    }
    return gradients_;
  }

 private:
  bool has_saves(const Leg& leg) const { return cotangents_[result::u].has_value() && !leg.saves.empty(); }

  /// An explicit step with no event, whose saves need no further stages.
  bool is_plain(std::size_t index) const {
    const Leg& leg = path_.legs[index];
    const bool is_interpolated = has_saves(leg) && leg.saves.front() < 1;
    return reversible_ && index > 0 && leg.fired.empty() &&
           (!is_interpolated || tableau_.dense.size() == tableau_.stages);
  }

  void pull_any(std::size_t index, const Array& u) {
    const Leg& leg = path_.legs[index];
    Arrays cotangents(first_save + leg.saves.size());
    cotangents[state] = gradients_[0];
    if (index + 1 == path_.legs.size()) cotangents[delay] = cotangents_[result::t_final];
    if (const Array& times = cotangents_[result::event_times]; times.has_value() && recorded_in(leg, request_) > 0)
      add_to(cotangents[delay], sum(times(slice(leg.first_event, leg.first_event + recorded_in(leg, request_)))));
    for (std::int64_t i = 0; cotangents_[result::u].has_value() && i < std::ssize(leg.saves); ++i)
      cotangents[first_save + i] = cotangents_[result::u](leg.first_save + i);
    const Arrays given = replaced(inputs_, {0}, {u});
    const ArrayFunction of = [&](const Arrays& some) { return replay_(index, replaced(given, places_, some)); };
    const Arrays found = vjp(of, picked(given, places_)).second(cotangents);
    gradients_[0] = found[0].eval();
    for (std::size_t i = 1; i < places_.size(); ++i) add_to(gradients_[places_[i]], found[i]);
  }

  /// The cotangents that a leg's saves give to its start, its end and each k, as rows.
  Array spread_saves(const Leg& leg, double h) const {
    const std::int64_t saves = std::ssize(leg.saves), rows = static_cast<std::int64_t>(tableau_.stages) + 2;
    std::vector<double> weights(rows * saves);
    for (std::int64_t i = 0; i < saves; ++i) {
      weights[(leg.saves[i] == 1 ? saves : 0) + i] = 1;
      for (std::size_t j = 0; leg.saves[i] != 1 && j < tableau_.dense.size(); ++j) {
        if (!tableau_.dense[j].empty()) weights[(j + 2) * saves + i] = h * tableau_.dense_weight(j, leg.saves[i]).first;
      }
    }
    const Array own = cotangents_[result::u](slice(leg.first_save, leg.first_save + saves)).reshape({saves, -1});
    return matmul(replay_.dynamics.numbers(weights).reshape({rows, saves}).astype(own.dtype()), own);
  }

  /// The same as `pull_any`, compiled. A step's last slope is the next one's first, unless a stop lies between them.
  void pull_plain(std::size_t index, const Array& u) {
    const Leg& leg = path_.legs[index];
    const ReversibleStep& step = *reversible_;
    Origin from = Replay::origin(leg, replay_.dynamics, u);
    Arrays kept = path_.reversible && path_.reversible->places == step.places ? leg.kept : Arrays();
    if (kept.empty()) {
      from.slope = from.dynamics.slope(u, from.dynamics.number(from.time(0)));
      kept = step.take(from, Scrutiny::none).kept;
    }
    ReversibleStep::Cotangents found = step.undo(kept, {gradients_[0], slope_, picked(tail(gradients_), step.places)},
                                                 has_saves(leg) ? spread_saves(leg, from.h()) : no_saves_);
    if (!is_plain(index - 1) || path_.legs[index - 1].stride.earliest != leg.stride.earliest)
      found = step.undo_slope(from, found);
    gradients_[0] = found.u;
    slope_ = found.slope;
    for (std::size_t i = 0; i < step.places.size(); ++i) gradients_[step.places[i] + 1] = found.gradients[i];
  }

  const Request& request_;
  const Tableau& tableau_ = *request_.setting->scheme.tableau;
  const Path& path_;
  const Replay replay_;
  const Arrays& inputs_;
  Arrays cotangents_;
  /// Of the state, and of the other inputs whose gradients are wanted.
  std::vector<std::size_t> places_;
  /// The first is the cotangent of the state after the leg at hand.
  Arrays gradients_;
  std::optional<ReversibleStep> reversible_;
  /// The cotangent of the slope there, and the `spread` of a leg with no saves.
  Array slope_, no_saves_;
};

}  // namespace

Arrays push(const Request& request, const Path& path, const Arrays& inputs, const Arrays& tangents) {
  const Replay replay(request, path, inputs);
  const std::vector<Like> like = request.results();
  Arrays out, at = inputs, along = tangents;
  for (std::size_t i = 0; i < result::first_constant; ++i)
    out.push_back(zeros(like[i].shape, like[i].type, like[i].device));
  for (std::size_t index = 0; index < path.legs.size(); ++index) {
    const Leg& leg = path.legs[index];
    if (request.check_interrupt) request.check_interrupt();
    const auto [values, slopes] = jvp([&](const Arrays& x) { return replay(index, x); }, at, along);
    at[0] = values[state].eval();
    along[0] = slopes[state].eval();
    const Device there = request.results_on;
    for (std::int64_t i = 0; i < std::ssize(leg.saves); ++i)
      out[result::u](leg.first_save + i).assign(slopes[first_save + i].to(there));
    for (std::int64_t i = 0; i < recorded_in(leg, request); ++i)
      out[result::event_times](leg.first_event + i).assign(slopes[delay].to(there));
    if (index + 1 < path.legs.size()) continue;
    out[result::u_final].assign(along[0].to(there));
    out[result::t_final].assign(slopes[delay].to(there));
  }
  return out;
}

Arrays pull(const Request& request, const Path& path, const Arrays& inputs, const Arrays& cotangents,
            const std::vector<bool>& wanted) {
  return Adjoint(request, path, inputs, cotangents, wanted).run();
}

}  // namespace weft::ode::large
