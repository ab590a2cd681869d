// Attention's kernels, which never hold more than a block of the scores.
//
// Dao, "FlashAttention-2: faster attention with better parallelism and work partitioning" (2023).
#pragma once

#include <optional>

#include "ops/linalg/team.hpp"

namespace weft::ops {

/// All have the same batch axes, of which each point is a head. No extent is 0, and the storages are computed.
struct Attention {
  Matrices q, k, v;
  /// [queries, keys]
  std::optional<Matrices> mask;
  bool causal;
  double scale;
  /// [queries, 2], in the type of the sums: each query's largest score, and the reciprocal of the sum of its weights,
  /// or 0 for both if it sees no key. As one logarithm they would lose the sum beside a huge score.
  Matrices norms;

  DType type() const { return norms.view.type; }
  std::int64_t work(std::int64_t lanes) const;
};

/// These are in the type of the sums too, but for `output`.
struct AttentionGradients {
  /// The output's cotangent, and for each query its dot product with the output, as a column.
  Matrices output, dots;
  /// Those of `k` and `v` start as zeros.
  Matrices q, k, v;

  DType index() const { return index_type({&output, &q, &k, &v}); }
};

/// Those as a kernel is given them.
struct GradientSlots {
  GradientSlots(Launch& launch, const AttentionGradients& g, DType index)
      : output(launch, g.output, index),
        dots(launch, g.dots, index),
        q(launch, g.q, index),
        k(launch, g.k, index),
        v(launch, g.v, index) {}

  MatrixSlots output, dots, q, k, v;
};

/// Whether the kernels' blocks fit the target's local memory.
bool fits_attention(const Target& target, DType type, std::int64_t key_features, std::int64_t value_features);

// Each writes the norms and the output. The caller holds the device's lock.

/// For few queries, as in decoding: a group takes one.
void attend_by_rows(const Attention& attention, const Matrices& out);
/// A group takes a block of queries, which are along its lanes.
void attend_in_tiles(const Attention& attention, const Matrices& out);

/// Reads the norms, and computes each block of the scores again.
void attend_back(const Attention& attention, const AttentionGradients& gradients);

/// An attention's operands as a kernel is given them. Axis 1 of its grid counts the heads.
class AttentionCode {
 public:
  /// `least_index` is the narrowest type that the kernel's other operands allow.
  AttentionCode(Launch& launch, const Attention& attention, DType least_index);

  // In the body.
  /// This group's matrix, whose loads give the type of the sums.
  Matrix operator[](const MatrixSlots& slots) const;
  /// How many keys, from the first on, the queries before `end` may see.
  Value keys_seen(const Value& end) const;
  /// Whether `masked` may change any score of these queries and keys.
  Value may_mask(const Value& first_query, const Value& keys_end) const;
  Value masked(const Value& score, const Value& query, const Value& key) const;
  Value minus_infinity() const;
  /// What scores are measured from: their largest, or 0 if they are all hidden.
  static Value origin(const Value& largest);
  /// A NaN is passed over here, and spoils the sum of the weights instead.
  static Value larger(const Value& score, const Value& largest) { return where(score > largest, score, largest); }
  /// A query that sees no key gives 0.
  static Value reciprocal_of(const Value& total) { return where(total == 0, 0, 1 / total); }

  const Target& target;
  const DType index, type;
  const std::int64_t key_features, value_features;
  const NumberSlot queries, keys, scale;
  const MatrixSlots q, k, v, norms;

 private:
  BatchSlots heads_;
  bool causal_;
  std::optional<MatrixSlots> mask_;
};

}  // namespace weft::ops
