#include "transforms/scan/stepwise.hpp"

#include "array/listener.hpp"
#include "base/text.hpp"

namespace weft::transforms {

using array::Arrays;
using array::View;
using array::view_of;

void check_alike(std::string_view what, const Arrays& earlier, const Arrays& given) {
  if (given.size() != earlier.size())
    fail<ValueError>("scan: the step gave ", given.size(), " arrays as its ", what, ", not ", earlier.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const View &before = view_of(earlier[i], "scan"), &after = view_of(given[i], "scan");
    if (after.shape() != before.shape())
      fail<ShapeError>("scan: the step changes ", what, " ", i, " from shape ", before.shape(), " to ", after.shape());
    if (after.type != before.type)
      fail<TypeError>("scan: the step changes ", what, " ", i, " from ", before.type, " to ", after.type);
    if (&after.device() != &before.device()) {
      fail<DeviceError>("scan: the step moves ", what, " ", i, " from ", before.device().spec(), " to ",
                        after.device().spec());
    }
  }
}

Arrays slices_at(const Arrays& arrays, std::int64_t place) {
  Arrays slices;
  slices.reserve(arrays.size());
  for (const Array& each : arrays) slices.push_back(each(place));
  return slices;
}

ScanResult step_by_step(const ScanStep& step, ScanResult last, Arrays inputs, bool reverse) {
  const std::int64_t steps = inputs[0].shape()[0];
  for (Array& input : inputs) input = input.read_only();
  Arrays stacked;
  for (const Array& output : last.outputs) {
    Shape shape = view_of(output, "scan").shape();
    shape.insert(shape.begin(), steps);
    stacked.push_back(array::allocate("scan", shape, output.dtype(), view_of(output).device()));
  }
  for (std::int64_t done = 1;; ++done) {
    const std::int64_t place = reverse ? steps - done : done - 1;
    // Each step is computed by itself, so that all of them use the same kernels.
    for (const Array& each : last.carry) each.eval();
    const Arrays targets = slices_at(stacked, place);
    check_alike("output", targets, last.outputs);
    for (std::size_t i = 0; i < targets.size(); ++i) targets[i].assign(std::move(last.outputs[i]));
    if (done == steps) break;
    ScanResult next = step(last.carry, slices_at(inputs, reverse ? place - 1 : place + 1));
    check_alike("carry", last.carry, next.carry);
    last = std::move(next);
  }
  for (Array& each : last.carry) each = array::owned(std::move(each));
  return {std::move(last.carry), std::move(stacked)};
}

}  // namespace weft::transforms
