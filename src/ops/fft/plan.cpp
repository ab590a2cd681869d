#include "ops/fft/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <weft/creation.hpp>

#include "base/types.hpp"
#include "ops/fft/lines.hpp"
#include "ops/fft/roots.hpp"
#include "ops/fft/trigonometric.hpp"

namespace weft::ops::fourier {
namespace {

using Family = Transform::Family;
using Form = Step::Form;

/// The butterflies that a kernel may have: what the registers hold, and what compiles in good time.
struct Radices {
  std::int64_t largest, largest_prime;

  static Radices choose(const Target& target, bool general) {
    if (general) return {4, general_radices.back()};
    if (target.is_cpu) return {target.vector_registers >= 32 ? 16 : 10, 31};
    return {target.loops_over_items || target.max_registers < 128 ? 8 : 16, 13};
  }
};

/// `n` if butterflies can take it, else a length that they take and that holds a convolution of `n` points.
std::int64_t smooth_length(std::int64_t n, const Radices& radices) {
  std::int64_t rest = n >> std::countr_zero(static_cast<std::uint64_t>(n));
  for (std::int64_t factor = 3; factor <= radices.largest_prime && rest > 1; factor += 2) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest == 1) return n;
  std::int64_t best = 4 * n;
  for (std::int64_t length : {1, 3, 5, 9, 15}) {
    while (length < 2 * n - 1) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

class Builder {
 public:
  Builder(const Target& target, Style style) : radices_(Radices::choose(target, style.general)), style_(style) {}

  void add(const Transform& transform) {
    const std::int64_t n = transform.n;
    if (transform.is_trigonometric()) {
      const Mixes mixes = mixes_around(transform);
      mix(mixes.before);
      add(fourier_part(transform));
      mix(mixes.after);
    } else if (transform.family == Family::complex) {
      if (transform.turns > 0) twiddle(n, transform.turns);
      any_length(n);
    } else if (n % 2 != 0) {
      begin(transform.family == Family::from_real ? Form::widen : Form::mirror, n);
      any_length(n);
      if (transform.family == Family::to_real) begin(Form::narrow, n);
    } else {
      if (transform.family == Family::to_real) pair_up(Form::join, n);
      any_length(n / 2);
      if (transform.family == Family::from_real) pair_up(Form::split, n);
    }
  }

  Plan finish(DeviceState& state, DType real, const Transform& transform) {
    if (steps_.empty() || steps_.back().outputs() > transform.outputs()) begin(Form::copy, transform.outputs() / 2);
    Plan plan{transform, steps_, {}, {}, std::ssize(indices_), transform.inputs()};
    for (const Step& step : steps_) {
      plan.longest = std::max(plan.longest, step.outputs());
      const std::array<std::int64_t, Plan::word_count> words{static_cast<std::int64_t>(step.form),
                                                             step.radix,
                                                             step.length,
                                                             step.span,
                                                             step.numbers,
                                                             step.indices,
                                                             step.rounds()};
      for (const std::int64_t word : words) indices_.push_back(static_cast<std::int32_t>(word));
    }
    const Device device = detail::Access::device(state);
    plan.indices = asarray(indices_, device);
    plan.numbers =
        real == f64 ? asarray(numbers_, device) : asarray(std::vector<float>(numbers_.begin(), numbers_.end()), device);
    if (filter_) {
      const Side side{array::for_reading(plan.numbers), filter_->numbers, 2, 1};
      transform_lines({&state, real, side, side, {}, true}, {Family::complex, filter_->length}, Use::once);
    }
    return plan;
  }

 private:
  /// Adds a step, whose tables are what is appended next.
  Step& begin(Form form, std::int64_t length, std::int64_t span = 0) {
    steps_.push_back({form, 0, length, span, std::ssize(numbers_), std::ssize(indices_)});
    return steps_.back();
  }

  void append(std::complex<double> number) {
    numbers_.push_back(number.real());
    numbers_.push_back(number.imag());
  }

  void mix(const std::vector<Mix>& rows) {
    begin(Form::mix, std::ssize(rows));
    for (std::size_t term = 0; term < 2; ++term) {
      for (const Mix& row : rows) {
        indices_.push_back(static_cast<std::int32_t>(row.from[term]));
        numbers_.push_back(row.weights[term]);
      }
    }
  }

  // Cooley, Lewis and Welch, "The fast Fourier transform algorithm: programming considerations in the calculation of
  // sine, cosine and Laplace transforms" (1970).
  void pair_up(Form form, std::int64_t n) {
    const Roots roots(n);
    const std::int64_t rounds = begin(form, n / 2).rounds();
    for (std::int64_t k = 0; k < rounds; ++k) {
      const std::complex<double> root = roots[k];
      append(form == Form::split ? std::complex(root.imag(), -root.real()) / 2.0
                                 : std::complex(root.imag(), root.real()));
    }
  }

  /// Each factor is the product of two, so that the tables are far smaller than the whole line.
  void twiddle(std::int64_t n, std::int64_t turns) {
    constexpr std::uint64_t widest_vector = 16;
    const auto span = static_cast<std::int64_t>(
        std::bit_ceil(std::max(widest_vector, static_cast<std::uint64_t>(std::sqrt(static_cast<double>(turns))))));
    const Roots roots(n * turns);
    begin(Form::twiddle, n, span);
    for (std::int64_t j = 0; j < n; ++j) {
      for (std::int64_t turn = 0; turn < span; ++turn) numbers_.push_back(roots[j * turn].real());
      for (std::int64_t turn = 0; turn < span; ++turn) numbers_.push_back(roots[j * turn].imag());
    }
    for (std::int64_t turn = 0; turn < turns; turn += span) {
      for (std::int64_t j = 0; j < n; ++j) append(roots[j * turn]);
    }
  }

  /// Lanes that run along a line fill their vectors in the later stages if the first radix is a multiple of theirs.
  Shape radices_for(std::int64_t n) const {
    Shape radices = balanced_factors(n, radices_.largest);
    const std::int64_t first = std::min<std::int64_t>(style_.lanes, radices_.largest);
    if (first == 0 || n % first != 0 || radices[0] % first == 0) return radices;
    radices = balanced_factors(n / first, radices_.largest);
    radices.insert(radices.begin(), first);
    return radices;
  }

  // Stockham's stages, which leave the result in order: Van Loan, "Computational frameworks for the fast Fourier
  // transform" (1992), section 1.7.
  void stages(std::int64_t n) {
    if (n == 1) return;
    if (style_.spread) {
      begin(Form::transform, n);
      return;
    }
    std::int64_t span = 1;
    for (const std::int64_t radix : radices_for(n)) {
      begin(Form::butterflies, n, span).radix = static_cast<std::int32_t>(radix);
      const Roots roots(span * radix);
      // Lanes along a line load a vector of real parts, and then one of imaginary parts. Others load a whole root.
      const std::int64_t run = style_.lanes > 0 ? span : 1;
      for (std::int64_t j = 1; j < radix; ++j) {
        for (std::int64_t first = 0; first < span; first += run) {
          for (std::int64_t k = first; k < first + run; ++k) numbers_.push_back(roots[j * k].real());
          for (std::int64_t k = first; k < first + run; ++k) numbers_.push_back(roots[j * k].imag());
        }
      }
      span *= radix;
    }
  }

  // Bluestein, "A linear filtering approach to the computation of discrete Fourier transform" (1970).
  void any_length(std::int64_t n) {
    const std::int64_t padded = smooth_length(n, radices_);
    if (padded == n) {
      stages(n);
      return;
    }
    const Roots roots(2 * n);
    std::vector<std::complex<double>> chirp(static_cast<std::size_t>(padded));
    for (std::int64_t j = 0, square = 0; j < n; square = (square + 2 * j + 1) % (2 * n), ++j)
      chirp[static_cast<std::size_t>(j)] = roots[square];

    const std::int64_t chirp_start = begin(Form::modulate, padded, n).numbers;
    for (const std::complex<double> each : chirp) append(each);
    const auto first_stage = std::ssize(steps_);
    stages(padded);
    const std::vector<Step> transform(steps_.begin() + first_stage, steps_.end());
    filter_ = begin(Form::modulate_conjugate, padded, padded);
    for (std::size_t j = 0; j < chirp.size(); ++j)
      append(chirp[std::min(j, chirp.size() - j)] / static_cast<double>(padded));
    steps_.insert(steps_.end(), transform.begin(), transform.end());
    begin(Form::modulate_conjugate, n, n).numbers = chirp_start;
  }

  Radices radices_;
  Style style_;
  std::vector<Step> steps_;
  std::vector<double> numbers_{0, 0};  // never empty, so that there is a buffer
  std::vector<std::int32_t> indices_;
  /// The step whose table the device has yet to transform.
  std::optional<Step> filter_;
};

}  // namespace

std::int64_t Step::rounds() const {
  if (form == Form::split || form == Form::join) return length / 2 + 1;
  return form == Form::butterflies ? length / radix : length;
}

std::int64_t Step::outputs() const {
  if (form == Form::narrow || form == Form::mix) return length;
  return 2 * (form == Form::split ? length + 1 : length);
}

std::int64_t inner_length(const Target& target, const Transform& transform, bool general) {
  if (transform.is_trigonometric()) return inner_length(target, fourier_part(transform), general);
  const bool halved = transform.family != Family::complex && transform.n % 2 == 0;
  return smooth_length(halved ? transform.n / 2 : transform.n, Radices::choose(target, general));
}

Shape balanced_factors(std::int64_t n, std::int64_t limit, std::size_t least) {
  Shape primes;
  for (std::int64_t factor = 2; n > 1; ++factor) {
    for (; n % factor == 0; n /= factor) primes.push_back(factor);
  }
  std::ranges::reverse(primes);
  for (std::size_t count = std::min(least, primes.size());; ++count) {
    Shape factors(count, 1);
    bool fits = true;
    for (const std::int64_t prime : primes) {
      std::int64_t& smallest = *std::ranges::min_element(factors);
      smallest *= prime;
      fits = fits && (smallest == prime || smallest <= limit);
    }
    if (!fits) continue;
    std::ranges::sort(factors, std::greater());
    return factors;
  }
}

Plan make_plan(DeviceState& device, DType real, const Transform& transform, Style style) {
  Builder builder(device.target, style);
  builder.add(transform);
  return builder.finish(device, real, transform);
}

}  // namespace weft::ops::fourier
