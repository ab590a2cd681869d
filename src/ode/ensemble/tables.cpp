#include "ode/ensemble/tables.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <weft/detail/recorded.hpp>
#include <weft/ode.hpp>

#include "ode/refuse.hpp"

namespace weft::ode {
namespace {

thread_local TableScope* innermost = nullptr;

Value distance_to(const Ref& table, const Value& point, const Value& x, const Value& rest) {
  return (table(0, point) - x) + (table(1, point) - rest);
}

/// The points on either side of the place, or the nearest two.
std::pair<Value, Value> neighbours(const Ref& table, const Value& x, const Value& rest) {
  Value low(0, i32), left = table.extent(1) - 1;
  const Value last = left;
  // Every item halves as many times, so that none waits for another.
  while_([&] { return left > 1; },
         [&] {
           const Value half = left >> 1;
           low = where(distance_to(table, low + half, x, rest) <= 0, low + half, low);
           left -= half;
         });
  return {low, minimum(low + 1, last)};
}

}  // namespace

TableScope::TableScope(std::vector<TablePoints>& found, DType type)
    : outer_(std::exchange(innermost, this)), tables_(found), type_(type) {}

TableScope::~TableScope() { innermost = outer_; }

Value TableScope::look_up(const TablePoints& table, const Value& x) {
  // By content, since a function may make its table anew at each use.
  auto known = std::ranges::find_if(tables_, [&](const TablePoints& each) { return each == table || *each == *table; });
  if (known == tables_.end()) known = tables_.insert(known, table);
  return weft::detail::RecordedFunction::hole(static_cast<std::size_t>(known - tables_.begin()), x.astype(type_));
}

Value interpolate(const Ref& table, const Value& x, const Value& rest) {
  const auto [low, high] = neighbours(table, x, rest);
  const Value width = distance_to(table, high, table(0, low), table(1, low)), y = table(2, low);
  const Value fraction = where(width > 0, -distance_to(table, low, x, rest) / width, 0);
  return y + where(fraction < 0, 0, where(fraction > 1, 1, fraction)) * (table(2, high) - y);
}

Value time_to_next_point(const Ref& table, const Value& x, const Value& rest, const Value& rate, const Value& blur,
                         double epsilon) {
  const auto [low, high] = neighbours(table, x, rest);
  const Value near = epsilon * (8 * blur + 32 * distance_to(table, high, table(0, low), table(1, low)));
  Value least(std::numeric_limits<double>::infinity(), x.dtype());
  for (const Value& point : {maximum(low - 1, 0), low, high, minimum(high + 1, table.extent(1) - 1)}) {
    const Value ahead = distance_to(table, point, x, rest) * sign(rate);
    least = where(ahead > near && ahead < least, ahead, least);
  }
  return (least + near / 2) / abs(rate);
}

Table::Table(std::vector<double> x, std::vector<double> y) {
  if (x.empty() || x.size() != y.size()) {
    refuse<ValueError>("a Table needs as many y as x, and at least one, but has ", x.size(), " x and ", y.size(), " y");
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (std::isfinite(x[i]) && (i == 0 || x[i] > x[i - 1])) continue;
    refuse<ValueError>("a Table's x must be finite and increasing, but x[", i, "] is ", x[i]);
  }
  x.insert(x.end(), y.begin(), y.end());
  points_ = std::make_shared<const std::vector<double>>(std::move(x));
}

Value Table::operator()(const Value& x) const {
  if (innermost == nullptr) refuse<ValueError>("a Table can be read only by the functions that solve traces");
  return innermost->look_up(points_, x);
}

}  // namespace weft::ode
