// The tile of registers in which every product is summed: `matmul`'s on CPUs and GPUs, and those of `scan`'s loop.
#pragma once

#include "base/function_ref.hpp"
#include "base/types.hpp"
#include "passes/target.hpp"
#include "trace/trace.hpp"

namespace weft::ops {

/// `x * y + sum`, fused where that is free.
inline Value multiply_add(const Target& target, const Value& x, const Value& y, const Value& sum) {
  return target.fuses(real_type(sum.dtype())) ? fma(x, y, sum) : x * y + sum;
}

/// Whether factors of this type are pairs of bf16: see `pairs.hpp`. No other product sums u32 in f32.
inline bool holds_pairs(DType factors, DType sums) { return factors == u32 && sums == f32; }

/// In a kernel's body: sums of outer products. Its user loads the factors, and finishes the totals.
class RegisterTile {
 public:
  /// A small tile may keep several `ways` of sums, which take turns so that none waits for another.
  RegisterTile(const Target& target, std::int64_t rows, std::int64_t columns, DType type, std::int64_t ways = 1)
      : target_(target),
        rows_(rows),
        size_(rows * columns),
        sums_(static_cast<std::size_t>(ways * size_), trace::constant(0, type)) {}

  /// Adds one term to each sum. `left` is asked for each row in turn, so that only one of its elements takes a
  /// register.
  void add(FunctionRef<Value(std::int64_t row)> left, const Values& right, std::int64_t turn = 0) {
    auto sum = sums_.begin() + turn * size_ % std::ssize(sums_);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const bool in_pairs = holds_pairs(right[0].dtype(), sum->dtype());
      const Value element = in_pairs ? left(row) : left(row).astype(sum->dtype());
      for (const Value& each : right) {
        *sum = in_pairs ? trace::emit(ir::Op::dot_bf16, f32, {element, each, *sum})
                        : multiply_add(target_, element, each, *sum);
        ++sum;
      }
    }
  }

  /// Row by row.
  Values totals() const {
    Values totals(sums_.begin(), sums_.begin() + size_);
    for (std::size_t i = totals.size(); i < sums_.size(); ++i) totals[i % totals.size()] += sums_[i];
    return totals;
  }

 private:
  const Target& target_;
  std::int64_t rows_, size_;
  Values sums_;
};

}  // namespace weft::ops
