#include "ode/integrate/dynamics.hpp"

namespace weft::ode::large {
namespace {

Array finite_or_zero(const Array& x) { return where(weft::isfinite(x), x, 0); }

/// `x` starts with a state and a time, and `tangents` are theirs.
Arrays push(const Routine& f, const Arrays& x, const Arrays& captured, const Arrays& tangents) {
  return {
      finite_or_zero(jvp([&](const Arrays& at) { return f(at, captured); }, Arrays{x[0], x[1]}, tangents).second[0])};
}

}  // namespace

Routine compiled(Routine routine, std::size_t arguments) {
  const ArrayFunction whole = compile(ArrayFunction([routine = std::move(routine), arguments](const Arrays& all) {
    const auto rest = all.begin() + static_cast<std::ptrdiff_t>(arguments);
    return routine(Arrays(all.begin(), rest), Arrays(rest, all.end()));
  }));
  return [whole](Arrays all, const Arrays& captured) {
    all.insert(all.end(), captured.begin(), captured.end());
    return whole(all);
  };
}

Array sum_of_squares(const Array& x) {
  constexpr std::int64_t long_row = 64;
  const Array squares = x.dtype() == c64 || x.dtype() == c128 ? square(real(x)) + square(imag(x)) : square(x);
  // An error is fused from many arrays, which are best read in their order. One sum might take several rows at once.
  if (x.ndim() < 2 || x.shape().back() < long_row) return sum(squares);
  // A thread has computed the same rows of each of a few fields, and has them in its cache.
  return sum(x.ndim() > 2 && x.shape()[0] <= 4 ? sum(squares, {0, -1}) : sum(squares, -1));
}

Array tolerance_of(const Array& abstol, const Array& reltol, const Array& a, const Array& b) {
  return abstol + reltol * maximum(weft::abs(a), weft::abs(b));
}

Dynamics Dynamics::frozen() const {
  Arrays constants;
  for (const Array& each : captured)
    constants.push_back(weft::detail::is_transformed({each}) ? stop_gradient(each) : each);
  return with(std::move(constants));
}

std::shared_ptr<const void> Dynamics::remembered(std::string_view key,
                                                 const std::function<std::shared_ptr<const void>()>& make) const {
  const Identity identity = setting_->identity.value_or(Identity{});
  std::vector<std::uint64_t> words{identity[0], identity[1], reinterpret_cast<std::uintptr_t>(&tableau())};
  words.insert(words.end(), key.begin(), key.end());
  return weft::detail::remembered(words, make);
}

Routine Dynamics::routine(std::string_view key, std::size_t arguments, const std::function<Routine()>& make) const {
  if (!setting_->identity) return make();
  return *std::static_pointer_cast<const Routine>(
      remembered(key, [&] { return std::make_shared<const Routine>(compiled(make(), arguments)); }));
}

Array Dynamics::numbers(const std::vector<double>& values) const {
  return upload(values, {std::ssize(values)}, setting_->scheme.type, setting_->state.device);
}

Array Dynamics::slope(const Array& u, const Array& t) const {
  return routine("slope", 2, [&] { return setting_->f; })({u, t}, captured)[0];
}

Array Dynamics::along(const Array& u, const Array& t, const Array& du) const {
  if (setting_->takes_differences) {
    const double size = length(du),
                 nudge = size > 0 ? std::sqrt(setting_->scheme.epsilon()) * (1 + length(u)) / size : 1;
    return finite_or_zero((slope(u + nudge * du, t) - slope(u, t)) / nudge).eval();
  }
  return routine("along", 3, [&] {
    return [f = setting_->f](const Arrays& x, const Arrays& held) { return push(f, x, held, {x[2], Array()}); };
  })({u, t, du}, captured)[0];
}

Array Dynamics::by_time(const Array& u, double t, double h) const {
  const Array now = number(t);
  if (setting_->takes_differences) {
    // Halfway, in digits, between the rounding of a time and the step, over which `f` may change much.
    const double rounding = setting_->scheme.epsilon() * larger(abs(t), abs(h));
    const Array later = number(t + std::copysign(larger(sqrt(rounding) * sqrt(abs(h)), 2 * rounding), h));
    return finite_or_zero((slope(u, later) - slope(u, now)) / (later - now)).eval();
  }
  return routine("by time", 2, [&] {
    return
        [f = setting_->f](const Arrays& x, const Arrays& held) { return push(f, x, held, {Array(), ones_like(x[1])}); };
  })({u, now}, captured)[0];
}

Array Dynamics::against(const Array& u, const Array& t, const Array& cotangent) const {
  return routine("against", 3, [&] {
    return [f = setting_->f](const Arrays& x, const Arrays& held) {
      return Arrays{finite_or_zero(vjp([&](const Array& at) { return f({at, x[1]}, held)[0]; }, x[0]).second(x[2]))};
    };
  })({u, t, cotangent}, captured)[0];
}

std::vector<double> Dynamics::totals(const Array& numbers) const {
  std::vector<double> values = numbers.to_vector<double>();
  if (setting_->sum_over_ranks) setting_->sum_over_ranks(values);
  return values;
}

double Dynamics::length(const Array& x) const { return std::sqrt(total(sum_of_squares(x))); }

bool Dynamics::is_finite(const Array& x) const { return total(any(!weft::isfinite(x)).astype(f32)) == 0; }

Array Dynamics::tolerance(const Array& a, const Array& b) const {
  return tolerance_of(setting_->abstol, setting_->reltol, a, b);
}

double Dynamics::error_norm(const Array& error, const Array& a, const Array& b) const {
  return total(sum_of_squares(error / tolerance(a, b))) / setting_->size;
}

}  // namespace weft::ode::large
