// How a Table, which the user's function has captured, finds its array among the kernel's arguments.
#pragma once

#include <memory>
#include <optional>
#include <vector>
#include <weft/ref.hpp>

namespace weft::ode {

using TablePoints = std::shared_ptr<const std::vector<double>>;

/// While it lives, this thread's look-ups read `arrays[i]`, of shape [2, points], for `tables[i]`.
class TableScope {
 public:
  /// Without arrays, a look-up gives 0 and adds its table to `found()`.
  explicit TableScope(DType type);
  TableScope(std::vector<TablePoints> tables, std::vector<Ref> arrays);
  TableScope(const TableScope&) = delete;
  TableScope& operator=(const TableScope&) = delete;
  ~TableScope();

  const std::vector<TablePoints>& found() const { return tables_; }
  Value look_up(const TablePoints& table, const Value& x);

 private:
  TableScope* outer_;
  std::optional<DType> probing_;
  std::vector<TablePoints> tables_;
  std::vector<Ref> arrays_;
};

}  // namespace weft::ode
