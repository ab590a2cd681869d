// Elementwise work that joins the end of the kernel that makes its operand, such as a bias after a product.
#pragma once

#include "schedule/fused_code.hpp"

namespace weft::ops {

/// Whether a fusion of this shape should look for a host. The host's kernel is then compiled anew for this very work,
/// which only a large array or a replayed plan repays.
bool may_be_epilogue(const DeviceState& device, const Shape& shape);

/// A fusion and its outputs, as they are offered to its host's kernel.
class Epilogue {
 public:
  Epilogue(const Fusion& fusion, std::span<const Fusion::Output> outputs) : fusion_(fusion), outputs_(outputs) {}

  /// Whether it suits a kernel whose result is row-major with rows of `width`, and which takes two more buffers.
  bool suits(const Target& target, std::int64_t width) const;
  /// Gives the launch its arguments. The kernel must then call `finish` once for each element.
  void join(Launch& launch);
  bool has_joined() const { return code_.has_value(); }

  /// In the body, given the host's element.
  void finish(const Value& row, const Value& column, const Value& element) const;

 private:
  const Fusion& fusion_;
  std::span<const Fusion::Output> outputs_;
  std::optional<FusedCode> code_;
  std::optional<FlatAxes> rows_;
};

/// Computes the fusion's host, if it has one, and stores the outputs: in the host's kernel if it can, else in their
/// own.
void run_fusion(DeviceState& device, Fusion& fusion, std::span<const Fusion::Output> outputs);

}  // namespace weft::ops
