// Random numbers.
#include "module.hpp"

namespace weft::python {

void bind_random(nb::module_& module) {
  using Draw = Array (Rng::*)(const Shape&, DType, Device);
  const auto then = nb::kw_only();
  nb::class_<Rng> type(module, "Rng",
                       "A stream of random arrays. A seed gives the same numbers as in C++, on every device.");
  type.def(nb::init<std::uint64_t>(), "seed"_a);
  const auto bind = [&](const char* name, Draw draw, const char* what) {
    type.def(
        name,
        [=](Rng& rng, const Shape& shape, DType dtype, const Where& where) {
          return (rng.*draw)(shape, dtype, where.or_default());
        },
        "shape"_a, then, "dtype"_a = f32, "device"_a = nb::none(), what);
  };
  bind("uniform", &Rng::uniform, "Uniform in [0, 1).");
  bind("normal", &Rng::normal, "Normal with mean 0 and variance 1.");
  bind("exponential", &Rng::exponential, "Exponential with mean 1.");
  type.def(
          "integers",
          [](Rng& rng, std::int64_t low, std::int64_t high, const Shape& shape, DType dtype, const Where& where) {
            return rng.integers(low, high, shape, dtype, where.or_default());
          },
          "low"_a, "high"_a, "shape"_a, then, "dtype"_a = i64, "device"_a = nb::none(),
          "Uniform from `low` up to but without `high`.")
      .def(
          "permutation",
          [](Rng& rng, std::int64_t count, DType dtype, const Where& where) {
            return rng.permutation(count, dtype, where.or_default());
          },
          "count"_a, then, "dtype"_a = i64, "device"_a = nb::none(), "0 to `count - 1` in a random order.")
      .def("categorical", &Rng::categorical, "logits"_a, then, "dtype"_a = i64,
           "For each line along the last axis, an index that is drawn with the probabilities of its softmax.")
      .def(
          "draw_key", [](Rng& rng, const Where& where) { return rng.draw_key(where.or_default()); }, then,
          "device"_a = nb::none(), "The key of the next draw, for a compiled function to draw with.");

  module.def("keyed_uniform", keyed_uniform, "key"_a, "shape"_a, then, "dtype"_a = f32, "`Rng.uniform` from a key.");
  module.def("keyed_normal", keyed_normal, "key"_a, "shape"_a, then, "dtype"_a = f32, "`Rng.normal` from a key.");
  module.def("next_key", next_key, "key"_a, "The key of the draw that follows.");
}

}  // namespace weft::python
