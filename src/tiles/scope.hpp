// The places of the current scope.
#pragma once

#include <memory>
#include <vector>

#include "tiles/engine.hpp"

namespace weft::tiles::detail {

struct Places {
  /// Those that have a device in the scope, in order.
  std::vector<int> ranks;
  /// For every rank: the devices that are worth giving work to, and a list in which each comes as often as its speed
  /// deserves.
  std::vector<DeviceSet> devices;
  std::vector<std::vector<DeviceSet>> rota;
  std::int64_t count = 0;
};

/// Throws ValueError if there are none.
std::shared_ptr<const Places> places_in_scope(const char* operation, const Engine& engine);

}  // namespace weft::tiles::detail
