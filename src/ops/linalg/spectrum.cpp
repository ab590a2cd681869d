#include "ops/linalg/spectrum.hpp"

#include "base/text.hpp"

namespace weft::ops {

bool Poll::may_equal(const Matrices& numbers, std::int64_t value) {
  constexpr std::int64_t worth_a_wait = 32;
  runtime::Driver& driver = numbers.device().driver();
  if (!driver.is_host() && launches_ < worth_a_wait) return true;
  launches_ = 0;
  const array::Layout& layout = numbers.view.layout;
  const auto step = static_cast<std::size_t>(layout.strides[0]), count = static_cast<std::size_t>(numbers.count());
  std::vector<std::int32_t> seen((count - 1) * step + 1);
  driver.copy_out(seen.data(), numbers.view.storage->buffer.block(), sizeof(std::int32_t) * layout.offset,
                  sizeof(std::int32_t) * seen.size());
  for (std::size_t i = 0; i < seen.size(); i += step) {
    if (seen[i] == value) return true;
  }
  return false;
}

SpectrumChecks::SpectrumChecks(Launch& launch, std::string_view operation)
    : finite_(launch, matrix_check_site(cat(operation, ": a NaN or an infinity is among the elements"))),
      converged_(launch, matrix_check_site(cat(operation, ": the iteration does not converge on the elements"))) {}

Value SpectrumChecks::checked(const TeamLaunch::Work& work, const Value& value, const Value& is_unfinished) const {
  if_(isnan(value), [&] { finite_.fail(work); });
  if_(is_unfinished, [&] { converged_.fail(work); });
  return where(is_unfinished, not_a_number(value.dtype()), value);
}

}  // namespace weft::ops
