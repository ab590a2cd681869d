// Attention and its gradient on a GPU's matrix units. Weights and their cotangents are rounded to the type of the
// factors before they are multiplied, and all sums are in f32.
#pragma once

#include "ops/attention/attention.hpp"

namespace weft::ops {

/// Nothing unless matrix units are chosen for such an attention, and then they serve its gradient too. Gives the type
/// of their factors.
std::optional<DType> attention_unit_type(const Target& target, DType given, std::int64_t queries,
                                         std::int64_t key_features, std::int64_t value_features);

void attend_on_units(const Attention& attention, DType factors, const Matrices& out);
/// The gradients need not start as zeros.
void attend_back_on_units(const Attention& attention, DType factors, const AttentionGradients& gradients);

}  // namespace weft::ops
