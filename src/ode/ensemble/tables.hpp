// A Table, which the user's function has captured, is a hole in that function until the kernel gives it an array.
#pragma once

#include <memory>
#include <vector>
#include <weft/ref.hpp>

namespace weft::ode {

using TablePoints = std::shared_ptr<const std::vector<double>>;

/// While it lives, this thread's look-ups are holes, and their tables are added to the list.
class TableScope {
 public:
  TableScope(std::vector<TablePoints>& found, DType type);
  TableScope(const TableScope&) = delete;
  TableScope& operator=(const TableScope&) = delete;
  ~TableScope();

  Value look_up(const TablePoints& table, const Value& x);

 private:
  TableScope* outer_;
  std::vector<TablePoints>& tables_;
  DType type_;
};

// In the kernel. The place is `x + rest`, where the second is what rounding took from the first.

Value interpolate(const Ref& table, const Value& x, const Value& rest);

/// How long the place, which moves at `rate`, takes to get just past the next point, or infinity. It is known to within
/// `epsilon` times `blur`.
Value time_to_next_point(const Ref& table, const Value& x, const Value& rest, const Value& rate, const Value& blur,
                         double epsilon);

}  // namespace weft::ode
