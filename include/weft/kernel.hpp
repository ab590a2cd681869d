// Kernels: code that is written once, and compiled for each device, element type and layout that it meets.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <weft/analysis.hpp>
#include <weft/control.hpp>
#include <weft/detail/kernel_body.hpp>
#include <weft/group.hpp>
#include <weft/jvp.hpp>
#include <weft/ref.hpp>

namespace weft {
namespace detail {
class KernelState;
}  // namespace detail

/// The work items of a launch, along one to three axes. Neighbours along axis 0 run side by side.
struct Grid {
  /// Exactly these items run, though the last group along an axis may then be partial.
  Shape global;
  /// The shape of a group, with as many axes. Without one, Weft chooses.
  Shape group = {};
};

/// What a kernel becomes on a target.
struct KernelReport {
  std::string source;                       ///< what the target's compiler is given
  std::optional<int> registers;             ///< from that compiler, where it tells
  std::optional<std::int64_t> spill_bytes;  ///< likewise
  std::int64_t max_group;                   ///< the largest group that this kernel can run in
  int live_values;                          ///< Weft's own estimate, in 32-bit words
  std::vector<DType> emulated;              ///< of the types in the kernel as traced
};

/// A function that every item of a grid runs. A cheap handle that any thread may launch.
class Kernel {
 public:
  /// The body takes a Ref for each Array argument and a Value for each number; `auto` serves for either. For a
  /// `std::vector` of arrays or of numbers it takes a `std::vector<Ref>` or Values. It is run, to trace it, once for
  /// each combination of types and layouts, so numbers that it captures are fixed then.
  template <class Body>
  Kernel(std::string name, Body body) : state_(make_state(std::move(name), detail::kernel_body(std::move(body)))) {}

  /// Queues a launch on the arrays' device, or on the default one if there are no arrays, after all earlier work.
  ///
  /// An argument that the kernel only reads is seen as it was before the launch, whatever it overlaps. Written
  /// arguments that overlap are the same memory. Writing to a read-only or broadcast view throws ValueError.
  template <class... Args>
  void operator()(const Grid& grid, const Args&... arguments) const {
    launch(grid, {detail::KernelArgument(arguments)...});
  }

  /// Compiles what that launch would run on `target`, and runs nothing. The target is a device's spec, or one that
  /// need not be present: "cuda:sm_90", "hip:gfx90a", "metal:apple7". The arrays may be on any device.
  template <class... Args>
  KernelReport inspect(std::string_view target, const Grid& grid, const Args&... arguments) const {
    return report(target, grid, {detail::KernelArgument(arguments)...});
  }

  /// Interprets that launch as `target` would run it, on copies of the arrays, and counts for each line the memory that
  /// it wastes, its bank conflicts and its divergence. The target is a GPU's, named as for `inspect`.
  template <class... Args>
  KernelAnalysis analyze(std::string_view target, const Grid& grid, const Args&... arguments) const {
    return count_costs(target, grid, {detail::KernelArgument(arguments)...});
  }

  const std::string& name() const;

 private:
  using Arguments = std::initializer_list<detail::KernelArgument>;

  static std::shared_ptr<detail::KernelState> make_state(std::string name, detail::KernelBody body);
  void launch(const Grid& grid, Arguments arguments) const;
  KernelReport report(std::string_view target, const Grid& grid, Arguments arguments) const;
  KernelAnalysis count_costs(std::string_view target, const Grid& grid, Arguments arguments) const;

  std::shared_ptr<detail::KernelState> state_;
};

namespace detail {
void print_values(std::string_view format, const Values& values);
}  // namespace detail

/// In a kernel: prints a line to `std::cout`, with a value for each `{}`; `{{` and `}}` are braces. The launch then
/// waits for the kernel, and prints each work item's lines in turn.
template <class... Args>
void print(std::string_view format, const Args&... values) {
  detail::print_values(format, {Value(values)...});
}

}  // namespace weft
