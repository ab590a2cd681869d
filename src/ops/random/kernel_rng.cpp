// Random numbers inside kernels. Each takes a whole block of Philox, so the words that it gets never depend on the
// types that were drawn before. That must never change.
#include <limits>
#include <numbers>
#include <weft/control.hpp>
#include <weft/random.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "ops/random/philox.hpp"

namespace weft {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The first or the second of a block's two numbers in [0, 1).
Value fraction_of(const Values& block, std::size_t half, DType type) {
  if (type != f32 && type != f64) fail<TypeError>("KernelRng: the type must be f32 or f64, not ", type);
  return type == f64 ? ops::fraction(block[2 * half], block[2 * half + 1]) : ops::fraction(block[2 * half], 24);
}

/// The logarithm of the chance of `k`. For a large one, Stirling's series leaves out the terms that would cancel.
Value log_chance(const Value& k, const Value& rate) {
  const Value excess = k - rate;
  const Value far = excess - k * log1p(excess / rate) - 0.5 * log(2 * std::numbers::pi * k) - 1 / (12 * k);
  return where(k < 1000, k * log(rate) - rate - lgamma(k + 1), far);
}

Values words_of(const Ref& key) {
  if (key.dtype() != u32) fail<TypeError>("KernelRng: the key must be u32, not ", key.dtype());
  return {key(0), key(1), key(2), key(3)};
}

}  // namespace

KernelRng::KernelRng(const Ref& key, const Value& stream) : KernelRng(words_of(key), stream) {}

KernelRng::KernelRng(const Values& key, const Value& stream) : stream_(stream.astype(u32)), count_(0, u32) {
  if (key.size() != 4) fail<ValueError>("KernelRng: the key must have 4 words, not ", key.size());
  if (!is_integer(stream.dtype())) fail<TypeError>("KernelRng: the stream must be an integer, not ", stream.dtype());
  for (const Value& word : key) key_.push_back(word.astype(u32));
  if (itemsize(stream.dtype()) == 8) key_[3] ^= (stream >> 32).astype(u32) * 0x9E3779B1U;
}

Values KernelRng::next_block() {
  Values block = ops::philox({stream_, count_, key_[0], key_[1]}, key_[2], key_[3]);
  count_ += 1;
  return block;
}

Value KernelRng::bits() { return next_block()[0]; }

Value KernelRng::uniform(DType type) { return fraction_of(next_block(), 0, type); }

Value KernelRng::normal(DType type) {
  const Values block = next_block();
  return sqrt(-2 * log(1 - fraction_of(block, 0, type))) * cos(fraction_of(block, 1, type) * (2 * std::numbers::pi));
}

Value KernelRng::exponential(DType type) { return -log1p(-uniform(type)); }

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
Value KernelRng::gamma(const Value& concentration) {
  const DType type = concentration.dtype() == f64 ? f64 : f32;
  const Value a = concentration.astype(type), is_valid = a > 0 && isfinite(a);
  const Value d = where(a < 1, a + 1, a) - 1.0 / 3, c = 1 / (3 * sqrt(d));
  Value drawn(not_a_number, type), is_due = is_valid;
  while_([&] { return is_due; },
         [&] {
           const Value x = normal(type), w = c * x, growth = w * (3 + w * (3 + w));
           drawn = d * ((1 + w) * square(1 + w));
           is_due = !(w > -1 && -exponential(type) < 0.5 * x * x + d * (3 * log1p(w) - growth));
         });
  const Value shrinking = exp(-exponential(type) / a);
  return where(a < 1, drawn * shrinking, drawn);
}

// Small rates count the arrivals in a unit of time. Large ones take the algorithm PTRS, with its constants, of Hörmann,
// "The transformed rejection method for generating Poisson random variables" (1993).
Value KernelRng::poisson(const Value& rate) {
  const Value mean = rate.astype(f64);
  Value count(not_a_number, f64);
  if_(mean >= 0 && mean < 10, [&] {
    count = 0;
    const Value least = exp(-mean);
    Value product = 1 - uniform(f64);
    while_([&] { return product > least; },
           [&] {
             count += 1;
             product *= 1 - uniform(f64);
           });
  });
  const Value b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  Value is_due = mean >= 10 && mean <= 0x1p52;
  while_([&] { return is_due; },
         [&] {
           const Values block = next_block();
           const Value u = fraction_of(block, 0, f64) - 0.5, v = fraction_of(block, 1, f64), edge = 0.5 - abs(u);
           count = floor((2 * a / edge + b) * u + mean + 0.43);
           const Value is_sure = edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2);
           const Value level = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b));
           is_due = !(is_sure || (count >= 0 && (edge >= 0.013 || v <= edge) && level <= log_chance(count, mean)));
         });
  return count;
}

}  // namespace weft
