// What attention's kernels do with blocks in local memory. A block has a column for each query, so that a softmax runs
// down its columns with no shuffle. The keys and values are read an element at a time, which a GPU does from a copy.
#pragma once

#include "ops/attention/attention.hpp"

namespace weft::ops {

/// What a kernel is compiled for.
struct AttentionBlocking {
  /// A group has layers of lanes. Lanes run along the columns, and the layers share out the rows.
  std::int64_t lanes, layers;
  std::int64_t rows, vectors;  // of the tile of registers
  std::int64_t queries, keys;  // of a block
  /// Elements after each row of a block, so that its columns lie in all the banks.
  std::int64_t padding = 0;
  /// The length of a row in the copy of a block of keys or values, or 0 if there is no such copy.
  std::int64_t staged = 0;

  std::int64_t items() const { return lanes * layers; }

  /// For a kernel that keeps so many rows of features in local memory, and so many blocks of scores. None if they do
  /// not fit. `widest` is the most features of a key or a value.
  static std::optional<AttentionBlocking> choose(const Target& target, DType type, std::int64_t feature_rows,
                                                 std::int64_t score_blocks, std::int64_t widest);
};

/// In a kernel: a group's work on blocks. None of it waits for the other items.
class Blocks {
 public:
  Blocks(const AttentionCode& code, const AttentionBlocking& blocking);

  /// In local memory, with a column for each query of a block.
  Matrix local(std::int64_t rows) const;
  void barrier() const { team.barrier(); }

  /// The columns that cover `count` queries in whole tiles.
  Value columns_for(const Value& count) const;

  /// Puts `count` rows of `from`, times `factor`, into the columns of `to`, and zeros into the rest of its tiles.
  void transpose_in(const Matrix& from, const Value& count, std::int64_t features, const Value& factor,
                    const Matrix& to) const;
  /// The reverse, with no factor.
  void transpose_out(const Matrix& from, const Value& count, std::int64_t features, const Matrix& to) const;
  /// `count` keys or values, in the place from which they are best read. It lasts until the next call.
  Matrix stage(const Matrix& from, const Value& count, std::int64_t features) const;
  void clear(const Matrix& block, const Value& rows, const Value& columns) const;

  /// Calls `body` with each of this item's columns, and then its rows.
  void for_each_column(const Value& columns, FunctionRef<void(const Value& column)> body) const;
  void for_each_row(const Value& rows, FunctionRef<void(const Value& row)> body) const;

  using Finish = FunctionRef<void(const Value& row, const Value& column, const Value& sum, const Value& present)>;
  /// `a` times `b`, which has whole tiles of columns.
  void multiply(const Matrix& a, const Matrix& b, const Value& rows, const Value& columns, const Value& depth,
                Finish finish) const;
  /// The same where `b` has a column for each feature.
  void multiply_along_features(const Matrix& a, const Matrix& b, const Value& rows, std::int64_t features,
                               const Value& depth, Finish finish) const;

  /// The scores of `count` keys from `key` on, for the queries from `query` on. The items have met after it. Gives the
  /// keys, as `stage` does.
  Matrix score(const Matrix& scaled_queries, const Value& query, const Value& columns, const Value& key,
               const Value& count, const Matrix& scores) const;

  const Team team;
  const Value lane, layer;

 private:
  void tiles(const Matrix& a, const Matrix& b, const Value& rows, const Value& left, std::int64_t vectors,
             const Value& last_present, const Value& depth, Finish finish) const;

  const AttentionCode& code_;
  AttentionBlocking blocking_;
  std::optional<Matrix> stage_;
};

}  // namespace weft::ops
