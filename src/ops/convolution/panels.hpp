// What a CPU's kernels for many channels share. Their lanes run along a panel of channels, a few vectors wide.
#pragma once

#include "ops/convolution/correlation.hpp"
#include "ops/linalg/team.hpp"

namespace weft::ops {

/// The tile of registers: a strip of places by a panel.
struct PanelTile {
  std::int64_t lanes, rows, vectors;

  std::int64_t columns() const { return vectors * lanes; }

  /// The one that takes the fewest cycles for so many places.
  static PanelTile choose(const Target& target, const Correlation& correlation, std::int64_t places);

  /// Gives a row's factor for the term `d + ahead`.
  using Element = FunctionRef<Value(std::size_t row, const Value& d, std::int64_t ahead)>;
  /// In a kernel: adds `depth` terms to a strip of `sums`, or starts it with them. `weights` has a row for each term.
  /// Both are in local memory, with rows as long as a panel is wide.
  void add(const CorrelationCode& code, Element element, const Matrix& weights, const Value& depth,
           const Value& is_first, const Matrix& sums) const;
};

/// In a kernel: writes `sums`, with a row for each of a run of places, to `out`, which has a row for each channel. The
/// epilogue follows while they are in the cache.
void store_transposed(const CorrelationCode& code, const Team& team, const Matrix& sums, const Matrix& out,
                      const Value& channels, const Value& places);

}  // namespace weft::ops
