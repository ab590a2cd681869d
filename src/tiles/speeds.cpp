#include "tiles/speeds.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <weft/creation.hpp>
#include <weft/linalg.hpp>

namespace weft::tiles::detail {
namespace {

/// Multiplications a second, in products that grow until one takes long enough to time.
double speed_of(Device device) {
  using Clock = std::chrono::steady_clock;
  constexpr double long_enough = 1e-3;
  for (std::int64_t n = 32;; n *= 2) {
    const Array x = ones({n, n}, f32, device).eval();
    double seconds = 1e9;
    for (int round = 0; round < 4; ++round) {  // of which the first compiles
      const Clock::time_point start = Clock::now();
      matmul(x, x).eval();
      device.synchronize();
      seconds = std::min(seconds, std::chrono::duration<double>(Clock::now() - start).count());
    }
    if (seconds >= long_enough || n == 4096 || 128 * n * n > device.capabilities().memory_bytes)
      return static_cast<double>(n * n * n) / seconds;
  }
}

}  // namespace

std::vector<double> measured_speeds(const std::vector<Device>& devices) {
  std::map<std::string, double> by_name;
  for (const Device& device : devices) by_name[device.name()] = 0;
  std::vector<double> speeds;
  try {
    for (const Device& device : devices) {
      double& speed = by_name[device.name()];
      if (speed == 0) speed = by_name.size() > 1 ? speed_of(device) : 1;
      speeds.push_back(speed);
    }
  } catch (const Error&) {
    speeds.assign(devices.size(), 1);  // its tasks will tell what is wrong with it, on every rank
  }
  return speeds;
}

}  // namespace weft::tiles::detail
