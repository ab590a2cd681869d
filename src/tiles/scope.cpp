#include "tiles/scope.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tiles/text.hpp"

namespace weft::tiles {
namespace {

thread_local const Scope* innermost = nullptr;

// Its places, once they have been asked for, and the engine that they are of.
thread_local std::shared_ptr<const detail::Places> known_places;
thread_local std::uint64_t known_for = 0;

/// Narrows `own` to what `other` allows too. False if that is nothing.
template <class T>
bool narrow(std::optional<T>& own, const std::optional<T>& other) {
  if (!own) own = other;
  return !other || own == other;
}

std::string describe(const Scope& scope) {
  std::string text;
  for (const auto& term : detail::Access::terms(scope)) {
    text += detail::cat(text.empty() ? "it asks for " : " or ", term.spec.value_or("any device"), " on ",
                        term.rank ? detail::cat("rank ", *term.rank) : "any rank");
  }
  return text.empty() ? "its parts have nothing in common" : text;
}

/// A device gets whole quarters of what the fastest gets, so that the noise of a measurement seldom changes its share.
/// One that is slower than a quarter would hold up the rest with a single tile, and gets nothing.
std::vector<detail::DeviceSet> rota_of(std::vector<double> speeds, detail::DeviceSet devices) {
  constexpr int parts = 4;
  for (std::size_t i = 0; i < speeds.size(); ++i) speeds[i] = (devices >> i & 1) != 0 ? speeds[i] : 0;
  const double fastest = std::ranges::max(speeds);
  std::vector<int> shares;
  int divisor = 0;
  for (const double speed : speeds) {
    shares.push_back(speed == 0 || parts * speed < fastest ? 0
                                                           : static_cast<int>(std::lround(parts * speed / fastest)));
    divisor = std::gcd(divisor, shares.back());
  }
  std::vector<detail::DeviceSet> rota;
  for (int round = 0; round < parts; ++round) {
    for (std::size_t i = 0; i < shares.size(); ++i) {
      if (round * divisor < shares[i]) rota.push_back(detail::DeviceSet{1} << i);
    }
  }
  return rota;
}

detail::Places resolve(const char* operation, const Scope& scope, const detail::World& world) {
  detail::Places places;
  for (int rank = 0; rank < world.ranks(); ++rank) {
    detail::DeviceSet devices = 0;
    for (std::size_t device = 0; device < world.specs[rank].size(); ++device) {
      const auto holds = [&](const auto& term) {
        return term.rank.value_or(rank) == rank && (!term.spec || term.spec == world.specs[rank][device]);
      };
      if (std::ranges::none_of(detail::Access::terms(scope), holds)) continue;
      devices |= detail::DeviceSet{1} << device;
    }
    const auto& rota = places.rota.emplace_back(rota_of(world.speeds[rank], devices));
    devices = std::reduce(rota.begin(), rota.end(), detail::DeviceSet{0}, std::bit_or());
    places.count += std::popcount(devices);
    places.devices.push_back(devices);
    if (devices != 0) places.ranks.push_back(rank);
  }
  if (places.count > 0) return places;
  std::string own;
  for (const std::string& spec : world.specs[world.rank]) own += (own.empty() ? "" : " and ") + spec;
  detail::refuse<ValueError>(operation, "the scope is empty: ", describe(scope), ". The Runtime has ", world.ranks(),
                             world.ranks() == 1 ? " rank" : " ranks", ", and on this one ", own);
}

}  // namespace

void Scope::add(Term term) {
  if (std::ranges::count(terms_, term) == 0) terms_.push_back(std::move(term));
}

Scope Scope::any() {
  Scope scope;
  scope.add({});
  return scope;
}

Scope Scope::on(Device device) {
  Scope scope;
  scope.add({std::nullopt, device.spec()});
  return scope;
}

Scope Scope::rank(int rank) {
  Scope scope;
  scope.add({rank, std::nullopt});
  return scope;
}

Scope operator|(const Scope& a, const Scope& b) {
  Scope either = a;
  for (const Scope::Term& term : b.terms_) either.add(term);
  return either;
}

Scope operator&(const Scope& a, const Scope& b) {
  Scope both;
  for (const Scope::Term& left : a.terms_) {
    for (Scope::Term term : b.terms_) {
      if (narrow(term.rank, left.rank) && narrow(term.spec, left.spec)) both.add(std::move(term));
    }
  }
  return both;
}

detail::EnteredScope::EnteredScope(Scope scope) : scope_(std::move(scope)), outer_(std::exchange(innermost, &scope_)) {
  known_for = 0;
}

detail::EnteredScope::~EnteredScope() {
  innermost = outer_;
  known_for = 0;
}

std::shared_ptr<const detail::Places> detail::places_in_scope(const char* operation, const Engine& engine) {
  if (known_for != engine.serial()) {
    known_places =
        std::make_shared<Places>(resolve(operation, innermost != nullptr ? *innermost : Scope::any(), engine.world()));
    known_for = engine.serial();
  }
  return known_places;
}

}  // namespace weft::tiles
