#include "ode/tables.hpp"

#include <algorithm>
#include <cmath>
#include <weft/ode.hpp>

#include "ode/refuse.hpp"

namespace weft::ode {
namespace {

thread_local TableScope* innermost = nullptr;

Value interpolate(const Ref& table, const Value& x) {
  Value low(0, i32), left = table.extent(1) - 1;
  const Value last = left;
  // Every item halves as many times, so that none waits for another.
  while_([&] { return left > 1; },
         [&] {
           const Value half = left >> 1;
           low = where(table(0, low + half) <= x, low + half, low);
           left -= half;
         });
  const Value high = minimum(low + 1, last), from = table(0, low), width = table(0, high) - from;
  const Value fraction = where(width > 0, (x - from) / width, 0), y = table(1, low);
  return y + where(fraction < 0, 0, where(fraction > 1, 1, fraction)) * (table(1, high) - y);
}

}  // namespace

TableScope::TableScope(DType type) : outer_(std::exchange(innermost, this)), probing_(type) {}

TableScope::TableScope(std::vector<TablePoints> tables, std::vector<Ref> arrays)
    : outer_(std::exchange(innermost, this)), tables_(std::move(tables)), arrays_(std::move(arrays)) {}

TableScope::~TableScope() { innermost = outer_; }

Value TableScope::look_up(const TablePoints& table, const Value& x) {
  // By content, since a function may make its table anew each time that it is traced.
  const auto known =
      std::ranges::find_if(tables_, [&](const TablePoints& each) { return each == table || *each == *table; });
  if (probing_) {
    if (known == tables_.end()) tables_.push_back(table);
    return {0, *probing_};
  }
  if (known == tables_.end())
    refuse<ValueError>("a function used a Table that it did not use when it was first traced");
  const Ref& array = arrays_[static_cast<std::size_t>(known - tables_.begin())];
  return interpolate(array, x.astype(array.dtype()));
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
