// Attention, and the layers of a transformer.
#pragma once

#include <cstdint>
#include <optional>
#include <weft/nn/activations.hpp>
#include <weft/nn/layer.hpp>

namespace weft::nn {

struct AttentionOptions {
  /// A query sees no later key. The last query lines up with the last key, as decoding from a cache needs.
  bool causal = false;
  /// Broadcasts to [..., heads, queries, keys]: booleans, true where a key counts, or floats to add to the scores.
  Array mask = {};
  std::optional<double> scale = {};  ///< 1 / sqrt(features) by default
};

/// `softmax(scale q k^T) v` of [..., heads, length, features]. `k` and `v` may have fewer heads, each shared by a run
/// of `q`'s. A query that sees no key gives 0. Memory is linear in the lengths, in the backward pass too.
Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options = {});

struct RotaryOptions {
  double base = 10000;
  /// Whether neighbouring features make a pair. Otherwise each of the first half pairs with one of the second.
  bool interleaved = false;
};

/// Turns each pair of features of [..., length, features] through an angle that is proportional to its position: Su and
/// others, "RoFormer" (2021). `positions` broadcasts to [..., length]. Throws ShapeError unless the features are even.
Array rotary(const Array& x, const Array& positions, const RotaryOptions& options = {});

struct MultiHeadOptions {
  bool causal = false;
  bool bias = true;
  /// The heads of the keys and values, if they are fewer than the queries'.
  std::optional<std::int64_t> key_heads = {};
  /// If it is given, queries and keys are turned by their positions.
  std::optional<RotaryOptions> rotary = {};
  /// If it is positive, `Mode::test` keeps the keys and values of up to so many positions in the state, as "keys" and
  /// "values", and each call goes on from the last until `reset`. One that would keep more throws ShapeError.
  std::int64_t cache = 0;
};

/// PyTorch's `MultiheadAttention` of [batch, length, features], with its parameters "in_proj_weight", "in_proj_bias",
/// "out_proj.weight" and "out_proj.bias". It takes the inputs {x}, {x, mask} or {x, mask, source}. The keys and values
/// come from `source` if there is one, and the mask may then be `Array()`. A mask is as for `attention`. The padding of
/// a `Sequences` is hidden from attention to `x` itself.
Layer multi_head_attention(std::int64_t features, std::int64_t heads, const MultiHeadOptions& options = {});

struct TransformerOptions {
  MultiHeadOptions attention = {};
  std::optional<std::int64_t> hidden = {};  ///< the width of the dense layers, 4 * features by default
  Activation activation = relu;
  /// Whether each branch normalises its input, as most models now do. Otherwise each sum is normalised.
  bool norm_first = false;
  double dropout = 0;  ///< of each branch's output, and between the dense layers
  double epsilon = 1e-5;
  /// Whether it also attends to a source, as PyTorch's `TransformerDecoderLayer` does.
  bool cross_attention = false;
};

/// PyTorch's `TransformerEncoderLayer`, with its names. It takes {x} or {x, mask}, and with cross-attention
/// {x, mask, source} or {x, mask, source, source_mask}. It gives its output and then its other inputs, so that a
/// `chain` of blocks hands them on.
Layer transformer_block(std::int64_t features, std::int64_t heads, const TransformerOptions& options = {});

}  // namespace weft::nn
