// 128-bit hashes, which identify kernels and check cache entries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace weft {

struct Hash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const Hash&) const = default;
  /// 32 hexadecimal digits.
  std::string hex() const;

  struct Hasher {
    std::size_t operator()(const Hash& hash) const { return hash.low; }
  };
};

Hash hash_bytes(const void* data, std::size_t size);
inline Hash hash_text(std::string_view text) { return hash_bytes(text.data(), text.size()); }

}  // namespace weft
