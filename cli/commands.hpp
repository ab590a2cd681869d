// The subcommands. Each writes records to a Report, which shows them as text or as JSON.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>
#include <weft/device.hpp>

namespace weft::cli {

using Field = std::variant<std::string, bool, std::int64_t, double, std::vector<std::string>>;
using Record = std::vector<std::pair<std::string, Field>>;

class Report {
 public:
  virtual ~Report() = default;

  /// The one record called `name`.
  virtual void block(const std::string& name, const Record& record) = 0;
  /// The next record of the list `name`, whose first field is its title. As text it is a block, or one line.
  virtual void item(const std::string& name, const Record& record) = 0;
  virtual void row(const std::string& name, const Record& record) = 0;
};

/// Its capabilities and its software.
Record describe(Device device);

void list_devices(Report& report);
void show_cache(Report& report, bool clear);

/// These run what has `only` in its name, and return whether all went well.
bool check(Report& report, Device device, const std::string& only);
bool bench(Report& report, Device device, const std::string& only);

}  // namespace weft::cli
