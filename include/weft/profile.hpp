// Labels for the profile that WEFT_PROFILE prints.
#pragma once

#include <cstddef>
#include <string_view>

namespace weft {

/// While this lives, the profile lists the thread's launches and transfers apart, under `label`. Regions nest, and end
/// in the reverse order of their making. Pending work counts where it is computed.
class ProfileRegion {
 public:
  explicit ProfileRegion(std::string_view label);
  ProfileRegion(const ProfileRegion&) = delete;
  ProfileRegion& operator=(const ProfileRegion&) = delete;
  ~ProfileRegion();

 private:
  std::size_t outer_length_ = 0;
};

}  // namespace weft
