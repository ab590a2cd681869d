// Random arrays. docs/arrays.md says which words make which element. That must never change.
#include <cmath>
#include <numbers>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradient.hpp>
#include <weft/indexing.hpp>
#include <weft/manipulation.hpp>
#include <weft/random.hpp>
#include <weft/reduction.hpp>
#include <weft/sorting.hpp>

#include "array/listener.hpp"
#include "base/blocks.hpp"
#include "base/text.hpp"
#include "base/types.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/random/philox.hpp"

namespace weft {
namespace {

using array::Input;
using array::Layout;
using ops::fraction;

/// The block of four words that holds the element. `in` is its position, then the draw's and the seed's halves.
Values philox(const Values& in, int elements_shift) {
  const Value block = in[0] >> elements_shift;
  return ops::philox(
      {block.astype(u32), block.dtype() == i64 ? (block >> 32).astype(u32) : Value(0, u32), in[1], in[2]}, in[3],
      in[4]);
}

Value uniform_element(const void* /*context*/, const Values& in, DType type) {
  const Values x = philox(in, type == f64 ? 1 : 2);
  const Value odd = (in[0] & 1) != 0;
  if (type == f64) return fraction(where(odd, x[2], x[0]), where(odd, x[3], x[1]));
  const Value word = where((in[0] & 2) != 0, where(odd, x[3], x[2]), where(odd, x[1], x[0]));
  if (type == f32) return fraction(word, 24);
  return fraction(word, type == f16 ? 11 : 8);  // as many bits as the type has, so that nothing rounds up to 1
}

// Box and Muller (1958). Two neighbours share a radius and take angles a quarter turn apart.
Value normal_element(const void* /*context*/, const Values& in, DType type) {
  const Values x = philox(in, type == f64 ? 1 : 2);
  const Value upper = (in[0] & 2) != 0;
  const Value u = type == f64 ? fraction(x[0], x[1]) : fraction(where(upper, x[2], x[0]), 24);
  const Value turn = type == f64 ? fraction(x[2], x[3]) : fraction(where(upper, x[3], x[1]), 24);
  return sqrt(-2 * log(1 - u)) * cos((turn - where((in[0] & 1) != 0, 0.25, 0)) * (2 * std::numbers::pi));
}

/// The block, as a fraction of 128 bits, times the count of the choices: Lemire, "Fast random integer generation in an
/// interval" (2019), with so many bits that none need be rejected. `in` ends with that count's halves and the least.
Value integer_element(const void* /*context*/, const Values& in, DType type) {
  Value low(0, u32), high(0, u32);
  const auto add_carrying = [](Value& total, const Value& term) {
    total += term;
    return (total < term).astype(u32);
  };
  for (const Value& word : philox(in, 0)) {
    const Value middle = multiply_high(word, in[5]) + add_carrying(low, word * in[5]);
    low = high;
    high = multiply_high(word, in[6]) + add_carrying(low, middle);
    high += add_carrying(low, word * in[6]);
  }
  return in[7] + (itemsize(type) == 8 ? high.astype(u64) << 32 | low.astype(u64) : low).astype(type);
}

/// Each element has a stream of its own. `in` ends with the distribution's parameter, if it has one.
KernelRng stream_of(const Values& in) { return {Values{in[1], in[2], in[3], in[4]}, in[0]}; }

Value exponential_element(const void* /*context*/, const Values& in, DType type) {
  return stream_of(in).exponential(accumulator_type(type));
}

Value gamma_element(const void* /*context*/, const Values& in, DType /*type*/) { return stream_of(in).gamma(in[5]); }

/// -1 for a bad rate, or a count that the type cannot hold.
Value poisson_element(const void* /*context*/, const Values& in, DType type) {
  const Value count = stream_of(in).poisson(in[5]);
  return where(count < (type == i32 ? 0x1p31 - 1 : 0x1p60), count, -1).astype(type);
}

constexpr array::Formula exponential_formula{exponential_element, nullptr, array::Formula::Cost::large},
    gamma_formula{gamma_element, nullptr, array::Formula::Cost::large},
    poisson_formula{poisson_element, nullptr, array::Formula::Cost::large};

constexpr array::Formula uniform_formula{uniform_element, nullptr, array::Formula::Cost::large},
    normal_formula{normal_element, nullptr, array::Formula::Cost::large},
    integer_formula{integer_element, nullptr, array::Formula::Cost::large};

using Inputs = SmallVector<Input, 8>;

/// The words that stand for a generator's next draw.
Inputs next_words(std::uint64_t& draws, std::uint64_t seed, const std::uint64_t* birth) {
  array::note_draw(birth);
  const std::uint64_t draw = draws++;
  return {Input::of(draw, u32), Input::of(draw >> 32, u32), Input::of(seed, u32), Input::of(seed >> 32, u32)};
}

/// The elements of a draw that `part` picks. `inputs` are those that follow the position.
Array draw(std::string_view name, const array::Formula& formula, Inputs inputs, const Layout& part, DType type,
           const Device& device) {
  const Array position = array::positions(runtime::state_of(device), part);
  inputs.insert(inputs.begin(), Input::of(position));
  return ops::elementwise(name, formula, {inputs.data(), inputs.size()}, part.shape, type, runtime::state_of(device));
}

void check_floats(std::string_view name, const Shape& shape, DType type) {
  check_shape(name, shape, type);
  if (!is_float(type)) fail<TypeError>(name, ": the type must be f16, bf16, f32 or f64, not ", type);
}

/// Where a block lies in a draw of floats.
Layout checked_block(std::string_view name, const Shape& whole, const Shape& start, const Shape& shape, DType type) {
  check_floats(name, whole, type);
  check_block(name, whole, start, shape);
  Layout block{shape, Layout::row_major(whole).strides};
  for (std::size_t axis = 0; axis < start.size(); ++axis) block.offset += start[axis] * block.strides[axis];
  return block;
}

void check_integers(std::string_view name, const Shape& shape, DType type, std::int64_t least, std::int64_t most) {
  check_shape(name, shape, type);
  if (!is_integer(type)) fail<TypeError>(name, ": the type must be an integer one, not ", type);
  check_fits(name, least, type);
  check_fits(name, most, type);
}

void check_key(std::string_view name, const Array& key) {
  if (array::view_of(key, name).type != u32) fail<TypeError>(name, ": the key must be u32, not ", key.dtype());
  if (key.shape() != Shape{4}) fail<ShapeError>(name, ": the key must have shape [4], not ", key.shape());
}

Array keyed(std::string_view name, const array::Formula& formula, const Array& key, const Shape& shape, DType type) {
  check_floats(name, shape, type);
  check_key(name, key);
  const std::array words{key(0), key(1), key(2), key(3)};
  Inputs inputs;
  for (const Array& word : words) inputs.push_back(Input::of(word));
  return draw(name, formula, inputs, Layout::row_major(shape), type, key.device());
}

void check_logits(std::string_view name, const Array& logits, DType type) {
  const Shape& shape = array::view_of(logits, name).shape();
  if (!is_float(logits.dtype())) fail<TypeError>(name, ": the logits must be real floats, not ", logits.dtype());
  if (shape.empty() || shape.back() == 0) fail<ShapeError>(name, ": logits of shape ", shape, " have no classes");
  check_integers(name, shape, type, 0, shape.back() - 1);
}

/// The largest of the logits, each with Gumbel noise added: Maddison, Tarlow and Minka, "A* sampling" (2014).
Array most_likely(std::string_view name, const Array& logits, const Array& uniform, DType type) {
  const Array wide = logits.astype(accumulator_type(logits.dtype())), largest = max(wide, -1, true);
  const Array noisy = wide - largest - log(-log(maximum(uniform, 0x1p-25)));
  const std::int64_t classes = logits.shape().back();
  const Array chosen = where(isfinite(largest(ellipsis, 0)), argmax(noisy, -1, array::index_type(classes)), -1);
  return checked_indices(chosen, classes, cat(name, ": a line of logits has a NaN, or no finite largest one"))
      .astype(type);
}

}  // namespace

Rng::Rng(std::uint64_t seed) : seed_(seed), birth_(array::is_capturing() ? array::capture()->token() : nullptr) {}

Array Rng::uniform(const Shape& shape, DType type, Device device) {
  check_floats("uniform", shape, type);
  return draw("uniform", uniform_formula, next_words(draws_, seed_, birth_.get()), Layout::row_major(shape), type,
              device);
}

Array Rng::normal(const Shape& shape, DType type, Device device) {
  check_floats("normal", shape, type);
  return draw("normal", normal_formula, next_words(draws_, seed_, birth_.get()), Layout::row_major(shape), type,
              device);
}

Array Rng::uniform_block(const Shape& whole, const Shape& start, const Shape& shape, DType type, Device device) {
  const Layout block = checked_block("uniform_block", whole, start, shape, type);
  return draw("uniform", uniform_formula, next_words(draws_, seed_, birth_.get()), block, type, device);
}

Array Rng::normal_block(const Shape& whole, const Shape& start, const Shape& shape, DType type, Device device) {
  const Layout block = checked_block("normal_block", whole, start, shape, type);
  return draw("normal", normal_formula, next_words(draws_, seed_, birth_.get()), block, type, device);
}

Array Rng::integers(std::int64_t low, std::int64_t high, const Shape& shape, DType type, Device device) {
  if (low >= high) fail<ValueError>("integers: there are none from ", low, " up to but without ", high);
  check_integers("integers", shape, type, low, high - 1);
  const std::uint64_t count = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  Inputs inputs = next_words(draws_, seed_, birth_.get());
  for (const Input& each : {Input::of(count, u32), Input::of(count >> 32, u32), Input::of(low, type)})
    inputs.push_back(each);
  return draw("integers", integer_formula, inputs, Layout::row_major(shape), type, device);
}

// Sorting random keys leaves equal ones in their order. After an earlier shuffle that order is random too.
Array Rng::permutation(std::int64_t count, DType type, Device device) {
  check_integers("permutation", {count}, type, 0, count > 0 ? count - 1 : 0);
  const auto shuffled = [&] { return argsort(integers(0, std::int64_t{1} << 32, {count}, u32, device), 0, type); };
  const Array first = shuffled();
  return take(first, shuffled(), 0);
}

Array Rng::categorical(const Array& logits, DType type) {
  check_logits("categorical", logits, type);
  return most_likely("categorical", logits, uniform(logits.shape(), f32, logits.device()), type);
}

Array Rng::exponential(const Shape& shape, DType type, Device device) {
  check_floats("exponential", shape, type);
  return draw("exponential", exponential_formula, next_words(draws_, seed_, birth_.get()), Layout::row_major(shape),
              type, device);
}

Array Rng::gamma(double concentration, const Shape& shape, DType type, Device device) {
  check_floats("gamma", shape, type);
  if (!(concentration > 0) || std::isinf(concentration))
    fail<ValueError>("gamma: the concentration must be positive and finite, not ", concentration);
  return gamma(full(shape, concentration, accumulator_type(type), device)).astype(type);
}

Array Rng::gamma(const Array& concentrations) {
  const DType given = array::view_of(concentrations, "gamma").type, type = is_inexact(given) ? given : f32;
  check_floats("gamma", concentrations.shape(), type);
  check_no_gradient(concentrations, "gamma");
  const Array wide = stop_gradient(concentrations).astype(accumulator_type(type));
  Inputs inputs = next_words(draws_, seed_, birth_.get());
  inputs.push_back(Input::of(wide));
  return draw("gamma", gamma_formula, inputs, Layout::row_major(wide.shape()), type, wide.device());
}

Array Rng::poisson(double rate, const Shape& shape, DType type, Device device) {
  check_shape("poisson", shape, f64);
  if (!(rate >= 0 && rate <= 0x1p52)) fail<ValueError>("poisson: the rate must be from 0 to 2^52, not ", rate);
  return poisson(full(shape, rate, f64, device), type);
}

Array Rng::poisson(const Array& rates, DType type) {
  if (is_complex(array::view_of(rates, "poisson").type)) fail<TypeError>("poisson: the rates are ", rates.dtype());
  if (type != i32 && type != i64) fail<TypeError>("poisson: the type must be i32 or i64, not ", type);
  const Array wide = stop_gradient(rates).astype(f64);
  Inputs inputs = next_words(draws_, seed_, birth_.get());
  inputs.push_back(Input::of(wide));
  const Array counts = draw("poisson", poisson_formula, inputs, Layout::row_major(wide.shape()), type, wide.device());
  const std::string what = cat("poisson: a rate is negative, NaN, or too large for ", type);
  return checked_indices(counts, type == i32 ? 0x7FFFFFFF : std::int64_t{1} << 60, what).astype(type);
}

Array Rng::draw_key(Device device) {
  Array now = key(device);
  next_words(draws_, seed_, birth_.get());
  return now;
}

Array Rng::key(Device device) const {
  const auto word = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  return asarray(std::vector{word(draws_), word(draws_ >> 32), word(seed_), word(seed_ >> 32)}, device);
}

Rng Rng::from_key(const Array& key) {
  check_key("Rng::from_key", key);
  const std::vector<std::uint64_t> words = key.to_vector<std::uint64_t>();
  Rng rng(words[3] << 32 | words[2]);
  rng.draws_ = words[1] << 32 | words[0];
  return rng;
}

Array keyed_uniform(const Array& key, const Shape& shape, DType type) {
  return keyed("keyed_uniform", uniform_formula, key, shape, type);
}

Array keyed_normal(const Array& key, const Shape& shape, DType type) {
  return keyed("keyed_normal", normal_formula, key, shape, type);
}

Array keyed_categorical(const Array& key, const Array& logits, DType type) {
  constexpr std::string_view name = "keyed_categorical";
  check_logits(name, logits, type);
  return most_likely(name, logits, keyed(name, uniform_formula, key, logits.shape(), f32), type);
}

Array next_key(const Array& key) {
  check_key("next_key", key);
  const Array word = arange(4, u32, key.device());
  return (key + (word == 0 || (word == 1 && key(0) == 0xFFFFFFFFU))).eval();
}

}  // namespace weft
