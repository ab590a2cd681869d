#include "runtime/spec.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/settings.hpp"
#include "base/text.hpp"

namespace weft::runtime {
namespace {

struct Flag {
  std::string_view name;
  bool Restrictions::* member;
};

struct Limit {
  std::string_view name;
  std::optional<std::int64_t> Restrictions::* member;
  std::int64_t least;  // with less, the built-in kernels could not run
};

constexpr std::array flags{Flag{"no-f64", &Restrictions::no_f64}, Flag{"no-i64", &Restrictions::no_i64},
                           Flag{"strict", &Restrictions::strict}};
constexpr std::array limits{
    Limit{"max-group", &Restrictions::max_group, 1}, Limit{"max-buffers", &Restrictions::max_buffers, 4},
    Limit{"max-registers", &Restrictions::max_registers, least_registers}, Limit{"memory", &Restrictions::memory, 1}};

std::string normalised(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return lower_case(text.substr(0, text.find_last_not_of(blanks) + 1));
}

std::pair<std::string, std::optional<std::string>> split(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {normalised(text), std::nullopt};
  return {normalised(text.substr(0, at)), normalised(text.substr(at + 1))};
}

void add_restriction(Restrictions& out, std::string_view part, std::string_view spec) {
  const auto [name, value] = split(part, '=');
  if (const auto* flag = std::ranges::find(flags, name, &Flag::name); flag != flags.end() && !value) {
    out.*flag->member = true;
    return;
  }
  const auto* limit = std::ranges::find(limits, name, &Limit::name);
  if (limit == limits.end()) {
    fail<DeviceError>("device ", quote(spec), ": ", quote(part),
                      " is no restriction; there are no-f64, no-i64, strict, ",
                      "max-group=N, max-buffers=N, max-registers=N and memory=BYTES");
  }
  const std::string digits = value.value_or("");
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || number < limit->least) {
    fail<DeviceError>("device ", quote(spec), ": ", name, " needs a whole number from ", limit->least,
                      " to 2^63 - 1, not ", quote(digits));
  }
  out.*limit->member = std::min((out.*limit->member).value_or(number), number);
}

}  // namespace

std::string Restrictions::text() const {
  std::string out;
  for (const Flag& flag : flags) {
    if (this->*flag.member) out += cat(',', flag.name);
  }
  for (const Limit& limit : limits) {
    if (const std::optional<std::int64_t> value = this->*limit.member) out += cat(',', limit.name, '=', *value);
  }
  return out;
}

Target Restrictions::applied_to(Target target) const {
  const auto cap = [](std::int64_t& value, std::optional<std::int64_t> most) {
    value = std::min(value, most.value_or(value));
  };
  target.f64 = target.f64 && !no_f64;
  target.i64 = target.i64 && !no_i64;
  target.atomics_64 = target.atomics_64 && target.i64;
  target.strict = strict;
  cap(target.max_group, max_group);
  cap(target.max_buffers, max_buffers);
  cap(target.max_registers, max_registers);

  target.atomic_double_add = target.atomic_double_add && target.f64 && is_enabled(Feature::f64_atomics);
  target.rsqrt = target.rsqrt && is_enabled(Feature::rsqrt);
  target.groups_progress = target.groups_progress && is_enabled(Feature::single_pass_scans);
  // A tile's sums take registers that Weft can neither count nor spill.
  if (max_registers || !is_enabled(Feature::matrix_tiles))
    target.f16_tiles = target.bf16_tiles = target.f32_tiles = false;
  return target;
}

Spec parse_spec(std::string_view text) {
  std::size_t end = text.find(',');
  const auto [backend, unit] = split(text.substr(0, end), ':');
  if (unit && unit->empty()) fail<DeviceError>("device ", quote(text), ": nothing follows the colon");
  Spec spec{backend, unit.value_or(""), {}};
  while (end != std::string_view::npos) {
    const std::size_t start = end + 1;
    end = text.find(',', start);
    add_restriction(spec.restrictions, text.substr(start, end - start), text);
  }
  return spec;
}

}  // namespace weft::runtime
