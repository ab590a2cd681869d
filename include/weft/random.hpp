// Random numbers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <weft/array.hpp>
#include <weft/ref.hpp>

namespace weft {

struct ChoiceOptions {
  bool replace = true;  ///< whether a slice may be drawn again
  Array weights = {};   ///< one for each slice, in proportion to its chance; equal by default
  int axis = 0;
};

/// A stream of random arrays, from the counter-based generator Philox 4x32-10. One seed gives the same numbers on
/// every device and with any number of threads: uniform ones to the bit, normal ones within a few ulp.
/// A copy repeats the stream from where it was made.
class Rng {
 public:
  explicit Rng(std::uint64_t seed);

  /// Uniform in [0, 1). Throws TypeError unless `type` is a real floating type.
  Array uniform(const Shape& shape, DType type = f32, Device device = default_device());

  /// Normal with mean 0 and variance 1, and always finite. Throws TypeError unless `type` is a real floating type.
  Array normal(const Shape& shape, DType type = f32, Device device = default_device());

  /// Uniform from `low` up to but without `high`, with no bias above 2^-64. The numbers do not depend on `type`.
  /// Throws TypeError unless that is an integer type, and ValueError if there are none or it cannot hold them all.
  Array integers(std::int64_t low, std::int64_t high, const Shape& shape, DType type = i64,
                 Device device = default_device());

  /// 0 to `count - 1` in a random order. Throws as `integers` does.
  Array permutation(std::int64_t count, DType type = i64, Device device = default_device());

  // The block of this shape at `start` of what `uniform(whole)` or `normal(whole)` gives, without the rest. The stream
  // moves on as it does there. They throw IndexError for a block that is not within `whole`.
  Array uniform_block(const Shape& whole, const Shape& start, const Shape& shape, DType type = f32,
                      Device device = default_device());
  Array normal_block(const Shape& whole, const Shape& start, const Shape& shape, DType type = f32,
                     Device device = default_device());

  /// For each line of `logits` along its last axis, an index that is drawn with the probabilities of its softmax. Minus
  /// infinity is never drawn. A line with a NaN, or with no finite largest element, is an IndexError, as for `take`.
  Array categorical(const Array& logits, DType type = i64);

  /// Exponential with mean 1. Types are as for `normal`.
  Array exponential(const Shape& shape, DType type = f32, Device device = default_device());

  /// Gamma with scale 1. Throws ValueError unless the concentration is positive and finite.
  Array gamma(double concentration, const Shape& shape, DType type = f32, Device device = default_device());
  /// One for each concentration, in its type, and NaN for a bad one. No derivative passes to the concentrations.
  Array gamma(const Array& concentrations);

  /// Poisson with this mean. Throws ValueError unless that is from 0 to 2^52, and TypeError unless `type` is i32 or
  /// i64. A count that i32 cannot hold is an IndexError, as for `take`.
  Array poisson(double rate, const Shape& shape, DType type = i64, Device device = default_device());
  /// One for each rate. A bad one is an IndexError too.
  Array poisson(const Array& rates, DType type = i64);

  /// `count` slices of `x` along an axis. Throws ValueError if it has too few. Weights that are negative or not finite,
  /// or too few of which are positive, are an IndexError, as for `take`.
  Array choice(const Array& x, std::int64_t count, const ChoiceOptions& options = {});

  /// The `key` of the next draw, which this uses up: for a KernelRng, or for a compiled function to draw with.
  Array draw_key(Device device = default_device());

  /// The seed and the position in the stream, as the four u32 that `keyed_uniform` takes. Save it with a checkpoint.
  Array key(Device device = default_device()) const;
  /// The generator that goes on from there. Throws as `keyed_uniform` does.
  static Rng from_key(const Array& key);

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  std::shared_ptr<const std::uint64_t> birth_;  // set if it was made in a function that was being captured
};

/// What `Rng::uniform` gives, for a generator that lives on a device and so can be saved with a model's state. `key`
/// holds four u32: the number of the draw and then the seed, each with its low half first.
Array keyed_uniform(const Array& key, const Shape& shape, DType type = f32);
/// The same for `Rng::normal` and `Rng::categorical`.
Array keyed_normal(const Array& key, const Shape& shape, DType type = f32);
Array keyed_categorical(const Array& key, const Array& logits, DType type = i64);

/// The key of the draw that follows.
Array next_key(const Array& key);

/// Random numbers inside a kernel. They depend on the key, the stream and how many came before, and on nothing else, so
/// every device gives the same. It may be used under `if_` and in loops, and repeats after 2^32 numbers.
class KernelRng {
 public:
  /// `key` is from `Rng::draw_key`. Give each work item a `stream` of its own, such as its `global_id()`.
  KernelRng(const Ref& key, const Value& stream);
  /// The same from the key's four u32.
  KernelRng(const Values& key, const Value& stream);

  /// A u32.
  Value bits();
  // As those of Rng. They throw TypeError unless the type is f32 or f64.
  Value uniform(DType type = f32);
  Value normal(DType type = f32);
  Value exponential(DType type = f32);
  /// In the concentration's type, and NaN for a bad one.
  Value gamma(const Value& concentration);
  /// A whole number as f64, and NaN for a bad rate.
  Value poisson(const Value& rate);

 private:
  Values next_block();

  Values key_;
  Value stream_, count_;
};

}  // namespace weft
