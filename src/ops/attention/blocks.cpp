#include "ops/attention/blocks.hpp"

#include "ops/matmul/tile.hpp"

namespace weft::ops {

std::optional<AttentionBlocking> AttentionBlocking::choose(const Target& target, DType type, std::int64_t feature_rows,
                                                           std::int64_t score_blocks, std::int64_t widest) {
  constexpr std::int64_t spare_bytes = 512;
  const std::int64_t lanes = target.is_cpu ? register_lanes(target, type) : group_size(target, 16);
  const std::int64_t vectors = target.is_cpu && std::min(target.vector_registers, target.max_registers) >= 32 ? 4 : 2;
  AttentionBlocking b = target.is_cpu ? AttentionBlocking{lanes, 1, 6, vectors, 64, 96}
                                      : AttentionBlocking{lanes, group_size(target, 128) / lanes, 4, 2, 2 * lanes, 32};
  const bool has_banks = !target.is_cpu && !target.loops_over_items;
  b.padding = has_banks ? 1 : 0;
  const auto bytes = [&] {
    return (feature_rows + score_blocks * b.keys + 2 * b.layers + 3) * (b.queries + b.padding) * itemsize(type);
  };
  // Other groups should fit beside it, but not at the price of idle lanes.
  const auto room = [&] { return !target.is_cpu && b.queries > 16 ? target.usual_local_bytes() : target.local_bytes; };
  while (bytes() > room() - spare_bytes) {
    if (b.queries == 1) return std::nullopt;
    b.queries /= 2;
    if (b.queries < 8) b.padding = 0;
    b.lanes = std::min(b.lanes, b.queries);
    b.vectors = std::min(b.vectors, b.queries / b.lanes);
  }
  if (has_banks && bytes() + b.keys * (widest | 1) * itemsize(type) <= target.local_bytes - spare_bytes)
    b.staged = widest | 1;
  return b;
}

bool fits_attention(const Target& target, DType type, std::int64_t key_features, std::int64_t value_features) {
  return AttentionBlocking::choose(target, type, 2 * key_features + value_features, 2, 0).has_value();
}

Blocks::Blocks(const AttentionCode& code, const AttentionBlocking& blocking)
    : team(code.target, blocking.items(), code.index),
      lane(blocking.layers == 1 ? team.lane() : team.lane() & (blocking.lanes - 1)),
      layer(blocking.layers == 1 ? trace::constant(0, code.index)
                                 : trace::unguarded_quotient(team.lane(), blocking.lanes)),
      code_(code),
      blocking_(blocking) {
  if (blocking.staged > 0) stage_.emplace(Matrix::local(blocking.keys, blocking.staged, code.type, code.index));
}

Matrix Blocks::local(std::int64_t rows) const {
  return Matrix::local(rows, blocking_.queries + blocking_.padding, code_.type, code_.index);
}

Value Blocks::columns_for(const Value& count) const {
  const std::int64_t width = blocking_.lanes * blocking_.vectors;
  return (count + (width - 1)) & -width;
}

void Blocks::transpose_in(const Matrix& from, const Value& count, std::int64_t features, const Value& factor,
                          const Matrix& to) const {
  const Value rows = trace::constant(features, code_.index);
  if_(count < columns_for(count), [&] {
    clear(to, rows, columns_for(count));
    barrier();
  });
  team.read(from.T(), rows, count,
            [&](const Value& row, const Value& column, const Value& place, const Value& element, const Value& present) {
              to.store(row, column + place, element * factor, present);
            });
}

void Blocks::transpose_out(const Matrix& from, const Value& count, std::int64_t features, const Matrix& to) const {
  const Value length = trace::constant(features, code_.index);
  if (code_.target.is_cpu) return team.copy(from.T(), to, count, length);
  team.share(0, count * length, [&](const Value& i) {
    const Value query = trace::unguarded_quotient(i, length), feature = i - query * length;
    to.store(query, feature, from.load(feature, query));
  });
}

Matrix Blocks::stage(const Matrix& from, const Value& count, std::int64_t features) const {
  if (!stage_) return from;
  barrier();
  team.copy(from, *stage_, count, trace::constant(features, code_.index));
  barrier();
  return *stage_;
}

void Blocks::clear(const Matrix& block, const Value& rows, const Value& columns) const {
  for_each_row(rows, [&](const Value& row) {
    for_each_column(columns, [&](const Value& column) { block.store(row, column, 0); });
  });
}

void Blocks::for_each_column(const Value& columns, FunctionRef<void(const Value&)> body) const {
  loop(0, columns, blocking_.lanes, [&](const Value& first) { body(first + lane); });
}

void Blocks::for_each_row(const Value& rows, FunctionRef<void(const Value&)> body) const {
  loop(layer, rows, blocking_.layers, body);
}

// Rows past the last repeat it.
void Blocks::tiles(const Matrix& a, const Matrix& b, const Value& rows, const Value& left, std::int64_t vectors,
                   const Value& last_present, const Value& depth, Finish finish) const {
  const std::int64_t height = blocking_.rows, lanes = blocking_.lanes, unroll = code_.target.is_cpu ? 4 : 1;
  const auto present = [&](std::int64_t v) { return v + 1 < vectors ? Value(true) : last_present; };
  loop(layer * height, rows, blocking_.layers * height, [&](const Value& top) {
    Values starts;
    for (std::int64_t r = 0; r < height; ++r) starts.push_back(a.position(minimum(top + r, rows - 1), 0));
    RegisterTile sums(code_.target, height, vectors, code_.type);
    const auto step = [&](const Value& d, std::int64_t ahead) {
      Values right;
      for (std::int64_t v = 0; v < vectors; ++v)
        right.push_back(
            b.load_at(b.position(d, left + lane) + ahead * b.row_stride + v * lanes * b.column_stride, present(v)));
      const auto element = [&](std::int64_t r) {
        return a.load_at(starts[static_cast<std::size_t>(r)] + d * a.column_stride + ahead * a.column_stride);
      };
      sums.add(element, right);
    };
    const Value whole = depth & -unroll;
    loop(0, whole, unroll, [&](const Value& d) {
      for (std::int64_t ahead = 0; ahead < unroll; ++ahead) step(d, ahead);
    });
    if (unroll > 1) loop(whole, depth, 1, [&](const Value& d) { step(d, 0); });
    const Values totals = sums.totals();
    for (std::int64_t r = 0; r < height; ++r) {
      if_(top + r < rows, [&] {
        for (std::int64_t v = 0; v < vectors; ++v)
          finish(top + r, left + lane + v * lanes, totals[static_cast<std::size_t>(r * vectors + v)], present(v));
      });
    }
  });
}

void Blocks::multiply(const Matrix& a, const Matrix& b, const Value& rows, const Value& columns, const Value& depth,
                      Finish finish) const {
  loop(0, columns, blocking_.lanes * blocking_.vectors,
       [&](const Value& left) { tiles(a, b, rows, left, blocking_.vectors, true, depth, finish); });
}

void Blocks::multiply_along_features(const Matrix& a, const Matrix& b, const Value& rows, std::int64_t features,
                                     const Value& depth, Finish finish) const {
  const std::int64_t lanes = blocking_.lanes, rest = features % (lanes * blocking_.vectors);
  const Value whole = trace::constant(features - rest, code_.index);
  if (features > rest) multiply(a, b, rows, whole, depth, finish);
  if (rest > 0)
    tiles(a, b, rows, whole, ceil_div(rest, lanes), rest % lanes == 0 ? Value(true) : lane < rest % lanes, depth,
          finish);
}

Matrix Blocks::score(const Matrix& scaled_queries, const Value& query, const Value& columns, const Value& key,
                     const Value& count, const Matrix& scores) const {
  Matrix keys = stage(code_[code_.k].from(key, 0), count, code_.key_features);
  multiply(
      keys, scaled_queries, count, columns, trace::constant(code_.key_features, code_.index),
      [&](const Value& row, const Value& column, const Value& sum, const Value&) { scores.store(row, column, sum); });
  barrier();
  if_(code_.may_mask(query, key + count), [&] {
    for_each_column(columns, [&](const Value& column) {
      for_each_row(count, [&](const Value& row) {
        scores.store(row, column, code_.masked(scores.load(row, column), query + column, key + row));
      });
    });
    barrier();
  });
  return keys;
}

}  // namespace weft::ops
