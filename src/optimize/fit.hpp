// What the methods share: the parameters as one vector, and when to stop.
#pragma once

#include <optional>
#include <string_view>
#include <weft/optimize.hpp>

namespace weft::optimize {

class Fit {
 public:
  /// Throws for bad input, with a message that starts with `name`.
  Fit(std::string_view name, bool has_function, const Tree& start, const Options& options);

  /// In f64 if any parameter is, and else in f32, on the first one's device.
  Array flat_start() const;
  Tree tree_of(const Array& flat) const;

  /// Before an iteration: why not to take it.
  std::optional<Status> check(double loss, const Array& gradient) const;
  /// Counts an iteration that has lowered the loss by `step`, to `x`. Gives why it is the last.
  std::optional<Status> count(double before, double after, const Array& step, const Array& x);
  /// Whether a change of the loss is too small to count.
  bool is_negligible(double change, double loss) const;

  Result result(const Array& x, double loss, Status status) const;

 private:
  const Tree& start_;
  const Options& options_;
  DType type_ = f32;
  double tolerance_ = 0;
  std::int64_t iterations_ = 0;
};

inline double dot(const Array& a, const Array& b) { return sum(a * b).item<double>(); }

}  // namespace weft::optimize
