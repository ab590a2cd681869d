#include "ode/integrate/reversible_step.hpp"

#include <weft/detail/text.hpp>

#include "ode/lists.hpp"

namespace weft::ode::large {
namespace {

/// The state, its slope, the clock and the tolerances come before the captured arrays.
constexpr std::ptrdiff_t own_arguments = 5;

Arrays from_on(const Arrays& all, std::ptrdiff_t first) { return {all.begin() + first, all.end()}; }

Arrays arguments_of(const Origin& from) {
  const Setting& setting = from.dynamics.setting();
  const auto held = from.dynamics.captured.begin();
  return joined<Arrays>({from.u, from.slope, from.clock(), setting.abstol, setting.reltol},
                        {held, held + static_cast<std::ptrdiff_t>(setting.captured_by_f)});
}

std::vector<Like> forms_of(const Arrays& arrays) {
  std::vector<Like> forms;
  for (const Array& each : arrays) forms.push_back({each.shape(), each.dtype(), each.device()});
  return forms;
}

weft::detail::Halves cut_step(const Dynamics& dynamics, const std::vector<std::size_t>& places) {
  const Tableau& tableau = dynamics.tableau();
  const Like& state = dynamics.setting().state;
  const Array u = zeros(state.shape, state.type, state.device);
  const Arrays early = arguments_of({dynamics, u, u, {}, 0});
  const Arrays late = joined<Arrays>({u, u, zeros({tableau.stages + 2, u.size()}, state.type, state.device)},
                                     picked(dynamics.captured, places));
  const ArrayFunction whole = [&](const Arrays& x) {
    const Arrays held = from_on(x, own_arguments), after = from_on(x, std::ssize(early));
    const ArrayFunction step = [&](const Arrays& moving) {
      return explicit_stages(dynamics.setting().f, tableau, {moving[0], moving[1], x[2]},
                             replaced(held, places, from_on(moving, 2)));
    };
    const auto [stages, pullback] = vjp(step, joined<Arrays>({x[0], x[1]}, picked(held, places)));
    const Arrays results = joined(stages, {explicit_error(tableau, x, stages)});

    const auto row = [&](std::size_t i) { return after[2](i).reshape(state.shape); };
    Arrays cotangents{after[0] + row(1)};
    for (std::size_t i = 1; i < tableau.stages; ++i) cotangents.push_back(row(i + 2));
    cotangents.back() = cotangents.back() + after[1];
    Arrays found = pullback(cotangents);
    for (std::size_t i = 0; i < found.size(); ++i) found[i] = found[i] + (i < 2 ? row(2 * i) : after[i + 1]);
    return joined(results, found);
  };
  return weft::detail::cut_in_two("ode::integrate", whole, forms_of(early), forms_of(late), tableau.stages + 1);
}

}  // namespace

Arrays replaced(Arrays all, const std::vector<std::size_t>& places, const Arrays& by) {
  for (std::size_t i = 0; i < places.size(); ++i) all[places[i]] = by[i];
  return all;
}

Arrays picked(const Arrays& all, const std::vector<std::size_t>& places) {
  Arrays some;
  for (const std::size_t place : places) some.push_back(all[place]);
  return some;
}

ReversibleStep::ReversibleStep(const Dynamics& dynamics, const std::vector<bool>& wanted) {
  const Setting& setting = dynamics.setting();
  for (std::size_t i = 0; i < setting.captured_by_f; ++i) {
    if (wanted[i]) places.push_back(i);
    key_ += wanted[i] ? '+' : '-';
  }
  const std::string key = weft::detail::cat("halves ", setting.abstol.ndim(), " ", setting.reltol.ndim(), key_);
  halves_ = std::static_pointer_cast<const weft::detail::Halves>(dynamics.remembered(
      key, [&] { return std::make_shared<const weft::detail::Halves>(cut_step(dynamics, places)); }));
}

Step ReversibleStep::take(const Origin& from, Scrutiny scrutiny) const {
  const Arrays arguments = arguments_of(from), out = halves_->first(arguments);
  const auto error = out.begin() + static_cast<std::ptrdiff_t>(from.dynamics.tableau().stages);
  return {out[0], joined<Arrays>({from.slope}, {out.begin() + 1, error}), from.h(),
          scrutiny == Scrutiny::none ? 0 : from.dynamics.total(*error) / from.dynamics.setting().size,
          joined(arguments, out)};
}

ReversibleStep::Cotangents ReversibleStep::undo(const Arrays& kept, const Cotangents& after,
                                                const Array& spread) const {
  const Arrays found = halves_->second(joined(joined(kept, {after.u, after.slope, spread}), after.gradients));
  return {found[0], found[1], from_on(found, 2)};
}

ReversibleStep::Cotangents ReversibleStep::undo_slope(const Origin& from, const Cotangents& after) const {
  const Dynamics& dynamics = from.dynamics;
  const Routine routine = dynamics.routine("undo slope " + key_, 4 + places.size(), [&] {
    return [f = dynamics.setting().f, places = places](const Arrays& x, const Arrays& held) {
      const ArrayFunction slope = [&](const Arrays& moving) {
        return f({moving[0], x[1]}, replaced(held, places, from_on(moving, 1)));
      };
      Arrays found = vjp(slope, joined<Arrays>({x[0]}, picked(held, places))).second({x[2]});
      for (std::size_t i = 0; i < found.size(); ++i) found[i] = found[i] + x[i + 3];
      return found;
    };
  });
  const Arrays found =
      routine(joined<Arrays>({from.u, dynamics.number(from.time(0)), after.slope, after.u}, after.gradients),
              dynamics.captured);
  return {found[0], zeros_like(found[0]), from_on(found, 1)};
}

}  // namespace weft::ode::large
