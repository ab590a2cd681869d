// Loops over an axis that carry arrays from step to step.
#pragma once

#include <functional>
#include <vector>
#include <weft/array.hpp>

namespace weft {

/// What a step gives, and what a whole `scan` does.
struct ScanResult {
  std::vector<Array> carry;
  std::vector<Array> outputs = {};
};

/// Takes the carry and one slice of each input. The new carry has the shapes and types of the old.
using ScanStep = std::function<ScanResult(const std::vector<Array>& carry, const std::vector<Array>& inputs)>;

struct ScanOptions {
  /// Runs from the last slice to the first. Each output stays at the place of its inputs.
  bool reverse = false;
};

/// Runs `step` along axis 0 of `inputs`, and gives the last carry, and each output stacked along a new axis 0.
///
/// The step is ordinary array code. It must do the same at every step, since it is usually called only once, to capture
/// it. Arrays that it captures are constants of the loop, and gradients flow to them too. The derivative's time and
/// memory are linear in the steps. Products with constant matrices, slices of columns and elementwise work run as one
/// fused loop, and what does not depend on the carry is computed for all steps at once.
///
/// Throws ValueError if there is no input or no step, ShapeError if the inputs differ in length, and ShapeError,
/// TypeError or DeviceError if the step changes the carry's shape, type or device.
ScanResult scan(const ScanStep& step, const std::vector<Array>& carry, const std::vector<Array>& inputs,
                const ScanOptions& options = {});

/// For code that changes state of its own, such as a counter or a random key, and may run inside a step. A `scan` that
/// is capturing that step then calls it for each slice. Elsewhere this does nothing.
void note_side_effect();

}  // namespace weft
