// What gathers, scatters and searches share.
#pragma once

#include <string>

#include "graph/primitive.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

/// Whether a negative index counts from the end or is out of range.
enum class Negative : std::uint8_t { from_end, refused };

/// What a kernel needs to check indices along one axis. `site` is a `runtime::fault_site`.
class IndexCheck {
 public:
  /// In place of a site, where a bad index has been reported before.
  static constexpr std::uint32_t silent = 0;

  IndexCheck(Launch& launch, std::uint32_t site, std::int64_t extent, DType index,
             Negative negative = Negative::from_end);

  struct Place {
    Value position;  // counted from the front
    Value valid;
  };
  /// In the body. It reports an index that is out of range.
  Place operator()(const Value& given) const;

 private:
  DType index_;
  BufferSlot record_;
  NumberSlot extent_, wrap_, site_;
};

/// Throws TypeError unless the view holds integers, and DeviceError unless it is on `device`.
void check_indices(std::string_view operation, runtime::DeviceState& device, const array::View& indices);

/// For the type of indices that an operation gives. Throws TypeError or ValueError unless it can count to `most`.
void check_index_type(std::string_view operation, DType type, std::int64_t most);

/// The indices counted from the front, as `type`. One out of range is reported, and gives `otherwise`.
Array checked_places(const std::string& site, const Array& indices, std::int64_t extent, DType type,
                     std::int64_t otherwise, Negative negative = Negative::from_end);

/// For a batch of look-ups, each in its own array: both along `axis`, which is counted for one example.
struct MergedBatch {
  MergedBatch(std::string_view operation, const graph::Batched& batch, std::size_t axis);

  /// The first input with its batch axis merged into that axis, and the indices along the merged axis.
  Array table, places;
};

/// In a kernel: the first of `begin` to `end` for which `is_before` does not hold, by bisection.
Value partition_point(const Value& begin, const Value& end, FunctionRef<Value(const Value&)> is_before);

}  // namespace weft::ops
