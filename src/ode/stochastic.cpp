// The steppers for SDEs, and their noise.
#include <array>
#include <numbers>

#include "ode/step.hpp"

namespace weft::ode {
namespace {

using Words = std::array<Value, 4>;

/// Philox4x32-10: Salmon, Moraes, Dror and Shaw (2011), "Parallel random numbers: as easy as 1, 2, 3".
Words philox(Words x, Value key_low, Value key_high) {
  const Value first(0xD2511F53U, u32), second(0xCD9E8D57U, u32);
  for (int round = 0; round < 10; ++round) {
    x = {multiply_high(second, x[2]) ^ x[1] ^ key_low, second * x[2], multiply_high(first, x[0]) ^ x[3] ^ key_high,
         first * x[0]};
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return x;
}

/// At least `count` increments of Wiener processes. They are drawn in f32, so that both types follow the same path.
Vector increments(const System& system, const Origin& from, int count, bool unrolled) {
  const Arguments& given = system.arguments;
  const int blocks = (count + 3) / 4;
  const Value first = given.first_low.astype(u32), low = first + system.row.astype(u32);
  const Value high = given.first_high.astype(u32) + (low < first).astype(u32), root = sqrt(abs(from.h));
  Vector out(4 * blocks, system.plan.type, unrolled);
  each(unrolled, 0, blocks, [&](const Index& block) {
    const Words bits = philox({low, high, from.count.astype(u32), block.value().astype(u32)},
                              given.seed_low.astype(u32), given.seed_high.astype(u32));
    for (int pair = 0; pair < 4; pair += 2) {  // Box and Muller's transform
      const Value radius = sqrt(-2 * log((bits[pair].astype(f32) + 0.5) * 0x1p-32));
      const Value angle = bits[pair + 1].reinterpret(i32).astype(f32) * (std::numbers::pi * 0x1p-31);
      out.set(block * 4 + pair, root * system.number(radius * cos(angle)));
      out.set(block * 4 + (pair + 1), root * system.number(radius * sin(angle)));
    }
  });
  return out;
}

void euler_maruyama(const System& system, const Origin& from, const Vector& drift, Vector& change) {
  constexpr int most_unrolled = 64;
  const int states = system.plan.states, noises = system.plan.noise.count;
  const bool unrolled = system.unrolled && noises <= most_unrolled;
  const Vector dw = increments(system, from, noises == 0 ? states : noises, unrolled);
  Vector g(states * std::max(noises, 1), system.plan.type, unrolled);
  system.evaluate("g", system.plan.noise.g, from.u, from.t, g);
  change.fill([&](const Index& i) {
    Value sum = drift[i] * from.h;
    if (noises == 0) return sum + g[i] * dw[i];
    each(unrolled, 0, noises, [&](const Index& j) { sum += g[i * noises + j] * dw[j]; });
    return sum;
  });
}

/// Tocino and Vigo-Aguiar (2002), SIAM Journal on Scientific Computing 24(2), 507-523: their improved Euler scheme A.
void siea(const System& system, const Origin& from, const Vector& drift, Vector& change) {
  const Rhs& noise = system.plan.noise.g;
  const Vector dw = increments(system, from, system.plan.states, system.unrolled);
  const Value root = sqrt(abs(from.h)), end = from.t + from.h;
  Vector g = system.vector(), point = system.vector();
  Vector drift_at_end = system.vector(), above = system.vector(), below = system.vector();
  system.evaluate("g", noise, from.u, from.t, g);
  const auto aim = [&](const std::function<Value(const Index&)>& kick) -> const Vector& {
    point.fill([&](const Index& i) { return from.u[i] + drift[i] * from.h + g[i] * kick(i); });
    return point;
  };
  system.slope(aim([&](const Index& i) { return dw[i]; }), end, drift_at_end);
  system.evaluate("g", noise, aim([&](const Index& /*i*/) { return root; }), end, above);
  system.evaluate("g", noise, aim([&](const Index& /*i*/) { return -root; }), end, below);
  change.fill([&](const Index& i) {
    return (drift[i] + drift_at_end[i]) * (from.h / 2) + (2 * g[i] + above[i] + below[i]) * (dw[i] / 4) +
           (above[i] - below[i]) * ((square(dw[i]) / root - root) / 4);
  });
}

}  // namespace

Step stochastic_step(const System& system, const Origin& from) {
  Step step{system.vector(), system.vectors(1), system.number(1), Value(0, f32)};
  Vector drift = system.vector();
  system.slope(from.u, from.t, drift);
  (system.plan.tableau.family == Family::siea ? siea : euler_maruyama)(system, from, drift, step.k[0]);
  step.next.fill([&](const Index& i) { return from.u[i] + step.k[0][i]; });
  return step;
}

}  // namespace weft::ode
