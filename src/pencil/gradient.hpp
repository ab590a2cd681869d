// Collective calls within `pencil::value_and_grad`.
#pragma once

#include <functional>
#include <weft/array.hpp>

namespace weft::pencil {

using BlockFunction = std::function<Array(const Array&)>;

/// Whether this thread's collective calls must go through `linear_collective`.
bool is_differentiating();

/// `forward(local)`, a collective call that is linear in the ranks' blocks together. `transposed` is its adjoint, and
/// must own what it needs. Neither counts as within the loss.
Array linear_collective(const Array& local, const BlockFunction& forward, BlockFunction transposed);

}  // namespace weft::pencil
