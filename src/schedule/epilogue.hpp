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

  /// Whether it suits a kernel whose result is row-major with rows of `width`, and which takes two more buffers. A row
  /// may span several axes, as an image does.
  bool suits(const Target& target, std::int64_t width) const;
  /// Gives the launch its arguments. The kernel must then call `finish` once for each element.
  void join(Launch& launch, std::int64_t width);
  bool has_joined() const { return code_.has_value(); }

  /// In the body, given the host's element.
  void finish(const Value& row, const Value& column, const Value& element) const;
  /// Asks a CPU for what `finish` will read there. Between a product's loads, its own prefetcher does not follow them.
  void prefetch(const Value& row, const Value& column) const;

 private:
  FusedCode::Point point_at(const Value& row, const Value& column) const;
  /// The first of the axes that make a row, if all the streams run on along them.
  std::optional<std::size_t> first_in_row(std::int64_t width) const;

  const Fusion& fusion_;
  std::span<const Fusion::Output> outputs_;
  std::optional<FusedCode> code_;
  std::optional<FlatAxes> rows_;
};

/// Has the epilogue, if there is one and it suits, join a launch whose result is of `type`. Gives it then, else null.
const Epilogue* join_epilogue(Launch& launch, Epilogue* epilogue, DType type, std::int64_t width);

/// Computes the fusion's host, if it has one, and stores the outputs: in the host's kernel if it can, else in their
/// own.
void run_fusion(DeviceState& device, Fusion& fusion, std::span<const Fusion::Output> outputs);

}  // namespace weft::ops
