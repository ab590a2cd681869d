// A plan's steps as code in a kernel. The schedules say where lines lie, and which item does which round.
#pragma once

#include <optional>

#include "ops/fft/butterfly.hpp"
#include "ops/fft/plan.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops::fourier {

/// A line as one item sees it.
class Line {
 public:
  virtual ~Line() = default;

  virtual Complex load(const Value& j, const Value& wanted) const = 0;
  virtual void store(const Value& j, const Complex& z, const Value& wanted) const = 0;
  /// These two are for lines whose real numbers are evenly spaced.
  virtual Value load_real(const Value& r) const = 0;
  virtual void store_real(const Value& r, const Value& x) const = 0;
};

inline const Line& either(bool first, const Line& a, const Line& b) { return first ? a : b; }

/// Where a line lies: part `p` of element `j` is at `start + j * pair + p * part`.
struct Place {
  trace::Memory memory;
  Value start, pair, part;
  /// What the two parts are multiplied by on their way in or out.
  Complex factors{1, 1};

  Place moved(const Value& distance) const { return {memory, start + distance, pair, part, factors}; }
  Value position_of_real(const Value& r) const { return start + (r >> 1) * pair + (r & 1) * part; }
  Value factor_of_real(const Value& r) const { return where((r & 1) != 0, factors.im, factors.re); }
  Complex scaled(const Complex& z) const { return {z.re * factors.re, z.im * factors.im}; }
};

class StridedLine : public Line {
 public:
  /// An item for which it is not `present` touches nothing.
  explicit StridedLine(Place place, const Value& present = true) : place_(std::move(place)), present_(present) {}

  Complex load(const Value& j, const Value& wanted) const override;
  void store(const Value& j, const Complex& z, const Value& wanted) const override;
  Value load_real(const Value& r) const override;
  void store_real(const Value& r, const Value& x) const override;

 private:
  Place place_;
  Value present_;
};

/// A step whose sizes may be known only when the kernel runs.
struct StepCode {
  Step::Form form;
  int radix;
  Value length, span, numbers, indices;
  bool is_first_stage = false;  // it is known that `span` is 1

  static StepCode fixed(const Step& step, DType index);
};

struct Tables {
  trace::Memory numbers, indices;
};

/// What a step needs beside its lines. A line's turn is `first_turn + turn_lane`, where those that differ only in the
/// latter lie within an aligned run of 16.
struct Context {
  Tables tables;
  Value first_turn = 0, turn_lane = 0;
};

void run_round(const StepCode& step, const Context& context, const Value& round, const Line& from, const Line& to);

/// A step, and the pointwise one that is done as it reads.
struct Phase {
  using Write = FunctionRef<void(int j, const Complex& z)>;

  std::optional<Step> before;
  Step step;

  void run_round(const Context& context, const Value& round, const Line& from, const Line& to) const;
  /// A round of butterflies of a plan whose style has `lanes`. `k` is the round modulo the span.
  /// Result `j` is the element `(round - k) * radix + k + j * span`.
  void run_butterfly(const Context& context, const Value& round, const Value& k, const Line& from, Write write) const;
};

std::vector<Phase> phases_of(const Plan& plan);

/// Which of two buffers holds a line before a phase. It stays where it is if each round writes what it alone reads.
std::int64_t buffer_before(const std::vector<Phase>& phases, std::size_t phase);

}  // namespace weft::ops::fourier
