// Compiled and batched functions, and the fusions that serve them.
#include <weft/nn.hpp>
#include <weft/transforms.hpp>

#include "cases.hpp"

namespace weft::cli {
namespace {

using Arrays = std::vector<Array>;

Array joined(Arrays arrays) {
  for (Array& each : arrays) each = each.to(device("reference"));
  return concat(arrays, none);
}

Array loss(const Tree& p, const Array& x) {
  return mean(square(matmul(tanh(matmul(x, p.at("w")) + p.at("b")), p.at("v"))));
}

Tree parameters() { return {{"w", sample({5, 6}) / 4}, {"b", sample({6})}, {"v", sample({6, 3})}}; }

/// Enough steps for a driver to capture its graphs, and then to launch them.
Array training() {
  const Array x = sample({7, 5});
  nn::Adam adam(0.01);
  const TreeFunction step = compile(
      [&](const Tree& p) { return adam.step(p, value_and_grad([&](const Tree& q) { return loss(q, x); }, p).second); });
  Tree p = parameters();
  for (int i = 0; i < 12; ++i) p = step(p);
  return joined({p.at("w"), p.at("b"), p.at("v")});
}

Array per_example_gradients() {
  const Tree p = parameters();
  const ArrayFunction each = vmap([&](const Arrays& x) {
    return Arrays{value_and_grad([&](const Tree& q) { return loss(q, x[0]); }, p).second.at("w")};
  });
  return each({sample({4, 5})})[0];
}

Array attention() {
  const Array memory = sample({3, 5, 4});
  const ScanStep step = [&](const Arrays& carry, const Arrays& inputs) {
    const Array weights = nn::softmax(matmul(carry[0](all(), newaxis), memory.T()));
    const Array next = tanh(matmul(weights, memory)(all(), 0) + inputs[0]);
    return ScanResult{{next}, {next}};
  };
  return scan(step, {sample({3, 4})}, {sample({4, 3, 4})}).outputs[0];
}

void add_transforms(Cases& cases) {
  cases.push_back({"compile, steps of Adam", 1e-4, training});
  cases.push_back({"vmap, gradients of each example", 2e-5, per_example_gradients});
  cases.push_back({"scan, attention", 1e-4, attention});
}

const Topics topics{add_transforms};

}  // namespace
}  // namespace weft::cli
