// Runs an expression of the tracing language over host vectors, with nothing of the array layer in between.
#pragma once

#include <functional>
#include <vector>
#include <weft/device.hpp>
#include <weft/value.hpp>

namespace weft::test {

struct HostColumn {
  const void* data;
  DType type;
};

/// Stores `f` of the inputs' elements, one work item for each of `count`, in `output`. It compiles anew each time.
void run_lanes(const std::function<Value(const Values&)>& f, std::size_t count, const std::vector<HostColumn>& inputs,
               void* output, DType output_type, Device device = default_device());

template <class Out, class First, class... Rest>
std::vector<Out> lanes(const std::function<Value(const Values&)>& f, const std::vector<First>& first,
                       const std::vector<Rest>&... rest) {
  std::vector<Out> out(first.size());
  run_lanes(f, out.size(), {{first.data(), dtype_of<First>}, {rest.data(), dtype_of<Rest>}...}, out.data(),
            dtype_of<Out>);
  return out;
}

}  // namespace weft::test
