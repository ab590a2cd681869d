// The array program: the same code on every device.
#pragma once

#include <cstdint>
#include <functional>
#include <weft/weft.hpp>

/// For each row of `asked`, the label of the row of `known` that is nearest to it; of equally near ones, the first.
/// `progress` is told after each batch how many rows are done.
weft::Array classify(const weft::Array& known, const weft::Array& labels, const weft::Array& asked,
                     const std::function<void(std::int64_t)>& progress);
