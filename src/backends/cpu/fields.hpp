// Accesses to neighbouring fields of records, such as both parts of complex numbers or all coordinates of points.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "ir/divergence.hpp"

namespace weft::backends::cpu {

/// The value without a small constant that is added to it last, and that constant.
std::pair<ir::Id, std::int64_t> constant_term(const ir::Function& function, ir::Id value);

/// For each store of a field, all of its record's, in order. They may be done together where the last one is.
using RecordStores = std::map<ir::Id, std::vector<ir::Id>>;

/// Finds short records that lie side by side, and with `scatters` also those that lie far apart.
RecordStores find_record_stores(const ir::Kernel& kernel, const ir::Divergence& lanes, bool scatters);

/// The most fields that a lane loads or stores as one vector.
inline constexpr std::int64_t most_joined_fields = 4;

/// How a run of neighbouring fields is cut into vectors of one size. The last may overlap the one before.
struct FieldGroups {
  explicit FieldGroups(std::int64_t fields);

  std::int64_t size;
  std::vector<std::int64_t> firsts;
};

/// For each load that would gather one of several neighbouring fields: the loads of two or four of those, in the order
/// of their memory. They may be done together where the first one is.
using RecordLoads = std::map<ir::Id, std::vector<ir::Id>>;

RecordLoads find_record_loads(const ir::Kernel& kernel, const ir::Divergence& lanes);

}  // namespace weft::backends::cpu
