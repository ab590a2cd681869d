// Matrix units in the tracing language. `ir::Tile` gives the rules.
#pragma once

#include "trace/trace.hpp"

namespace weft::trace {

/// Where a matrix lies in local memory. Its lines are rows, unless it is stored by columns.
struct TileOperand {
  Value start;
  std::int64_t pitch;
  bool is_by_columns = false;
};

/// Sums in f32 that `ir::Tile::lanes` neighbouring items hold together. They hold nothing useful before `clear`.
class MatrixTile {
 public:
  /// No other tile of the kernel has the `number`.
  MatrixTile(int number, std::int64_t rows, std::int64_t columns, DType factors);

  void clear() const;
  /// Adds the product of `left` and `right`, which both lie in `memory`, over `depth` terms.
  void add_product(const Memory& memory, const TileOperand& left, const TileOperand& right, std::int64_t depth) const;
  /// Stores one strip of rows, by rows. The other items see it after a barrier.
  void store(std::int64_t strip, const Memory& memory, const Value& start, std::int64_t pitch) const;

 private:
  ir::Tile tile_;
};

}  // namespace weft::trace
