#include "ops/linalg/spectrum.hpp"

#include <cmath>
#include <weft/elementwise.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>
#include <weft/type_info.hpp>

#include "base/text.hpp"

namespace weft::ops {

Spectrum sorted(const Spectrum& found, bool descending) {
  const Array order = argsort(found.values, -1, descending, i32);
  return {take_along_axis(found.values, order, -1), take_along_axis(found.vectors, expand_dims(order, -1), -2)};
}

Scaled::Scaled(const Array& x) {
  const DType type = real_type(x.dtype());
  const Array sizes = is_complex(x.dtype()) ? maximum(abs(real(x)), abs(imag(x))) : abs(x);
  const Array largest = x.size() == 0 ? sum(sizes, {-2, -1}, true) : max(sizes, {-2, -1}, true);
  const double limit = -std::log2(finfo(type).smallest_normal);
  factor = where(isfinite(largest), exp2(clip(-floor(log2(largest)), -limit, limit)), NAN);
  matrices = x * factor;
}

Array Scaled::unscaled(const Array& values) const { return values / squeeze(factor, -1); }

graph::Forms infer_real_values(const graph::Call& call) {
  const Matrices x = Matrices::of(call.inputs[0]);
  return {form_over(x, {x.columns()}, real_type(x.view.type))};
}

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
