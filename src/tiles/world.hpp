// The ranks of the job and their devices. MPI is started and ended here.
#pragma once

#include <cstdint>
#include <string>
#include <vector>
#include <weft/device.hpp>

namespace weft::tiles::detail {

/// Some of one rank's devices: a bit for each, by its position in that rank's list.
using DeviceSet = std::uint64_t;
inline constexpr std::size_t most_devices = 64;

/// A process has one at a time.
class World {
 public:
  /// Every rank of the job makes one together. Throws ValueError for a bad list of devices on any of them.
  explicit World(std::vector<Device> own_devices);

  int rank = 0;
  std::vector<Device> devices;
  /// Of each rank's devices.
  std::vector<std::vector<std::string>> specs;
  std::vector<std::vector<double>> speeds;

  int ranks() const { return static_cast<int>(specs.size()); }

 private:
  struct Occupancy {
    Occupancy();
    Occupancy(const Occupancy&) = delete;
    Occupancy& operator=(const Occupancy&) = delete;
    ~Occupancy();
  } occupancy_;
};

}  // namespace weft::tiles::detail
