// Transformations of functions from lists of arrays to lists of arrays. weft/_transforms.py flattens all else.
#include <bit>

#include "module.hpp"

namespace weft::python {
namespace {

/// Is called without the GIL, since it may wait for another thread that runs Python's code in it.
struct Function {
  ArrayFunction call;
};

}  // namespace

void bind_transforms(nb::module_ module) {
  using Both = std::pair<Arrays, Arrays>;
  const WithoutGil free;
  nb::class_<Function>(module, "Function")
      .def(
          "__call__",
          [](const Function& f, const std::vector<std::optional<Array>>& given) {
            Arrays inputs;
            inputs.reserve(given.size());
            for (const std::optional<Array>& each : given)
              inputs.push_back(each.value_or(Array()));  // None is a cotangent of zeros
            return f.call(inputs);
          },
          free);
  module.def(
      "vjp",
      [](const ArrayFunction& f, const Arrays& inputs) {
        auto [outputs, pullback] = vjp(f, inputs);
        return std::pair(outputs, Function{pullback});
      },
      free);
  module.def(
      "jvp",
      [](const ArrayFunction& f, const Arrays& inputs, const Arrays& tangents) { return jvp(f, inputs, tangents); },
      free);
  module.def("compile", [](ArrayFunction f) { return Function{compile(std::move(f))}; });
  module.def("describe", [](const nb::list& arrays) {
    detail::SmallVector<std::int64_t, 128> words;
    for (const nb::handle each : arrays) {
      const auto& x = nb::cast<const Array&>(each);
      words.push_back(std::bit_cast<std::intptr_t>(x.device()));
      words.push_back(std::int64_t{x.ndim()} << 8 | static_cast<std::int64_t>(x.dtype()));
      for (const std::int64_t extent : x.shape()) words.push_back(extent);
    }
    return nb::bytes(words.data(), words.size() * sizeof(std::int64_t));
  });
  module.def("checkpoint", [](ArrayFunction f) { return Function{checkpoint(std::move(f))}; });
  module.def("vmap", [](ArrayFunction f, std::vector<std::optional<int>> axes) {
    return Function{vmap(std::move(f), std::move(axes))};
  });
  module.def("custom_vjp",
             [](ArrayFunction f, CustomPullback back) { return Function{custom_vjp(std::move(f), std::move(back))}; });
  module.def(
      "scan",
      [](const std::function<Both(const Arrays&, const Arrays&)>& step, const Arrays& carry, const Arrays& inputs,
         bool reverse) {
        const auto each = [step](const Arrays& before, const Arrays& slices) {
          auto [after, outputs] = step(before, slices);
          return ScanResult{after, outputs};
        };
        const ScanResult result = scan(each, carry, inputs, {.reverse = reverse});
        return Both(result.carry, result.outputs);
      },
      free);
  module.def("stop_gradient", [](const Array& x) { return stop_gradient(x); }, "A copy that counts as constant.");
}

}  // namespace weft::python
