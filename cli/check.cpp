// `weft check`.
#include <cmath>
#include <cstring>
#include <iomanip>
#include <weft/creation.hpp>

#include "base/bits.hpp"
#include "base/text.hpp"
#include "cases.hpp"
#include "commands.hpp"

namespace weft::cli {
namespace {

/// An array's elements on the host. A complex one counts as two.
class Elements {
 public:
  Elements(const Case& source, Device device) {
    const DeviceScope scope(device);
    const Array result = source.compute();
    shape = result.shape();
    type = real_type(result.dtype());
    bytes_.resize(static_cast<std::size_t>(result.size() * itemsize(result.dtype())));
    to_bytes(result, bytes_.data(), bytes_.size());
  }

  std::size_t size() const { return bytes_.size() / width(); }
  Bits bits(std::size_t i) const {
    Bits out = 0;
    std::memcpy(&out, &bytes_[i * width()], width());
    return out;
  }
  double value(std::size_t i) const { return decode_float(bits(i), type); }
  std::string text(std::size_t i) const {
    if (is_float(type)) return cat(std::setprecision(type == f64 ? 17 : 9), value(i));
    return is_signed(type) ? cat(sign_extend(bits(i), type)) : cat(bits(i));
  }

  Shape shape;
  DType type;

 private:
  std::size_t width() const { return static_cast<std::size_t>(itemsize(type)); }

  std::vector<std::byte> bytes_;
};

/// Empty if they agree.
std::string difference(const Elements& got, const Elements& expected, double tolerance) {
  if (got.shape != expected.shape || got.type != expected.type) {
    return cat("the result is ", got.type, got.shape, ", not ", expected.type, expected.shape);
  }
  const bool real = is_float(got.type);
  double mean_size = 0;
  for (std::size_t i = 0; real && i < expected.size(); ++i) {
    if (std::isfinite(expected.value(i)))
      mean_size += std::abs(expected.value(i)) / static_cast<double>(expected.size());
  }
  const auto agree = [&](std::size_t i) {
    if (got.bits(i) == expected.bits(i)) return true;
    if (!real) return false;
    const double x = got.value(i), y = expected.value(i);
    if (!std::isfinite(y)) return std::isnan(x) && std::isnan(y);
    return std::abs(x - y) < tolerance * std::max(std::abs(y), mean_size);
  };
  std::size_t wrong = 0, first = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!agree(i) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return "";
  return cat(wrong, " of ", got.size(), " differ; number ", first, " is ", got.text(first), ", not ",
             expected.text(first));
}

}  // namespace

bool check(Report& report, Device device, const std::string& only) {
  std::vector<Case> cases = conformance_cases();
  std::erase_if(cases, [&](const Case& each) { return each.name.find(only) == std::string::npos; });
  if (cases.empty()) fail<ValueError>("no check has ", quote(only), " in its name");
  report.block("device", describe(device));

  // A spec's restrictions may rightly rule a case out. A device as it comes must run them all.
  const bool restricted = device.spec().find(',') != std::string::npos;
  std::int64_t failed = 0, skipped = 0;
  for (const Case& each : cases) {
    std::string detail;
    bool ruled_out = false;
    try {
      detail = difference(Elements(each, device), Elements(each, weft::device("reference")), each.tolerance);
    } catch (const Unsupported& error) {
      detail = error.what();
      ruled_out = restricted;
    } catch (const std::exception& error) {
      detail = error.what();
    }
    Record record{{"name", each.name}, {"result", std::string("passed")}};
    if (!detail.empty()) {
      ++(ruled_out ? skipped : failed);
      record[1].second = std::string(ruled_out ? "skipped" : "FAILED");
      record.emplace_back("detail", detail);
    }
    report.row("checks", record);
  }
  report.block("summary", {{"weft", std::string(WEFT_VERSION)},
                           {"built_with", std::string(__VERSION__)},
                           {"passed", std::int64_t{std::ssize(cases)} - failed - skipped},
                           {"skipped", skipped},
                           {"failed", failed}});
  return failed == 0;
}

}  // namespace weft::cli
