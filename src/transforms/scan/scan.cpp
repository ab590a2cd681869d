// `scan` runs the first step lazily, and captures it on the way. If that gives a program, the loop is fused and the
// first step is never computed. Otherwise the step is simply called again for each slice.
#include <weft/scan.hpp>

#include "base/text.hpp"
#include "transforms/scan/fused.hpp"
#include "transforms/scan/stepwise.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

std::int64_t count_steps(const Arrays& inputs) {
  if (inputs.empty()) fail<ValueError>("scan: there is no input to give the number of steps; pass arange(steps)");
  const Shape& first = view_of(inputs[0], "scan").shape();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = view_of(inputs[i], "scan").shape();
    if (shape.empty()) fail<ShapeError>("scan: input ", i, " has no axis to run along");
    if (shape[0] != first[0])
      fail<ShapeError>("scan: input 0 has ", first[0], " steps, but input ", i, " has ", shape[0]);
  }
  if (first[0] == 0) fail<ValueError>("scan: there are no steps in an input of shape ", first);
  return first[0];
}

Array pending_copy(const Array& x) { return x.astype(view_of(x, "scan").type); }

}  // namespace

void note_side_effect() { array::record_lasting_effect(); }

ScanResult scan(const ScanStep& step, const Arrays& carry, const Arrays& inputs, const ScanOptions& options) {
  if (!step) fail<ValueError>("scan: the step is empty");
  const std::int64_t steps = count_steps(inputs);
  Arrays first_carry, first_inputs;
  for (const Array& each : carry) first_carry.push_back(pending_copy(each));
  for (const Array& each : inputs)
    first_inputs.push_back(pending_copy(each(options.reverse ? steps - 1 : 0)).read_only());

  std::optional<transforms::fused::Capture> capture;
  if (steps > 1) capture.emplace(first_carry, first_inputs);
  ScanResult first = step(first_carry, first_inputs);
  const transforms::fused::Step* const captured = capture ? capture->finish(first) : nullptr;
  transforms::check_alike("carry", carry, first.carry);
  if (captured != nullptr) {
    if (std::optional<ScanResult> done = run_fused(*captured, carry, inputs, options.reverse)) return *std::move(done);
  }
  capture.reset();
  return transforms::step_by_step(step, std::move(first), inputs, options.reverse);
}

}  // namespace weft
