// The loop that takes any step: it calls the step once for each slice.
#pragma once

#include <string_view>
#include <weft/scan.hpp>

namespace weft::transforms {

/// Throws unless a step gave, as its `what`, arrays like the `earlier` ones.
void check_alike(std::string_view what, const std::vector<Array>& earlier, const std::vector<Array>& given);

std::vector<Array> slices_at(const std::vector<Array>& arrays, std::int64_t place);

/// Goes on from the first step, which gave `last`.
ScanResult step_by_step(const ScanStep& step, ScanResult last, std::vector<Array> inputs, bool reverse);

}  // namespace weft::transforms
