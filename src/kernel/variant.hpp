// A user's kernel, traced once for each combination of types and layouts.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <weft/kernel.hpp>

#include "base/hash.hpp"
#include "base/mutex.hpp"
#include "kernel/printing.hpp"
#include "kernel/signature.hpp"
#include "trace/trace.hpp"

namespace weft::kernel {

/// One trace, and what a launch must know of it. It serves every device.
struct Variant {
  enum class Use : std::uint8_t { none, read, written };

  ir::Kernel kernel;
  /// Of the IR, so that a kernel that is made again is not lowered again.
  Hash identity;
  std::vector<trace::WeakNumber> numbers;
  std::vector<PrintFormat> formats;
  /// For each slot.
  std::vector<Use> uses;
  /// For each axis, whether an id or a size along it is taken as i32.
  std::array<bool, 3> narrow_ids{};
  bool loops = false;
  int live_values = 0;

  Use use_of_array(std::size_t array) const { return uses[first_array_slot + array]; }
};

/// The arguments of a launch, with the arrays and the numbers of all of them in one list each.
struct Call {
  std::span<const detail::KernelArgument> arguments;
  SmallVector<const Array*, 16> arrays;
  SmallVector<const Scalar*, 16> numbers;
  int grid_axes = 1;
  bool checks = false;

  /// "argument 2" or "argument 2[0]", for one of `arrays` or of `numbers`.
  std::string name_of_array(std::size_t position) const;
  std::string name_of_number(std::size_t position) const;
};

}  // namespace weft::kernel

namespace weft::detail {

class KernelState {
 public:
  KernelState(std::string name, KernelBody body) : name_(std::move(name)), body_(std::move(body)) {}

  const std::string& name() const { return name_; }

  /// Throws unless the arguments are those that the body takes, and the grid makes sense.
  kernel::Call accept(const Grid& grid, std::span<const KernelArgument> arguments) const;

  /// Traces the body if need be. The caller holds no device's lock, since the body may do anything.
  const kernel::Variant& variant(const kernel::Call& call);

 private:
  kernel::Variant trace(const kernel::Call& call) const;

  std::string name_;
  KernelBody body_;
  Mutex mutex_;
  bool tracing_ = false;
  std::unordered_map<Hash, kernel::Variant, Hash::Hasher> variants_;
};

}  // namespace weft::detail
