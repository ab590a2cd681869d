// Convolutional networks, attention, and decoding with GPT-2.
#include "../../examples/models/gpt2.hpp"
#include "../../examples/models/resnet.hpp"
#include "side.hpp"

using namespace weft;

namespace {

using Arrays = std::vector<Array>;

/// A normalisation's scale and variance lie near 1.
nn::Setup drawn_for(const nn::Layer& model) {
  Rng rng(1);
  const nn::Setup like = nn::setup(rng, model);
  Tree all = like.parameters;
  all.update(like.state);
  all = drawn(all);
  for (auto& [name, array] : all) {
    if (array.ndim() == 1 && (name.ends_with("weight") || name.ends_with("var"))) array = (array + 1).eval();
  }
  return nn::from_state_dict(model, all);
}

void time_resnet() {
  const nn::Layer model = resnet::model();
  const nn::Setup net = drawn_for(model);
  const ArrayFunction classify = compile(
      [&](const Arrays& x) { return Arrays{nn::apply(model, x[0], net.parameters, net.state, nn::Mode::test).y}; });
  const Array image = input(1, {1, 3, 224, 224});
  time_weft("resnet18", [&] { return classify({image})[0]; });
}

void time_attention() {
  const Shape shape{1, 8, 2048, 64};
  const Arrays operands{input(1, shape), input(2, shape), input(3, shape)};
  const Array cotangent = input(4, shape);
  const auto attend = [](const Arrays& x) { return Arrays{nn::attention(x[0], x[1], x[2], {.causal = true})}; };
  Arrays gradients;
  const double seconds = median_seconds([&] {
    gradients = vjp(attend, operands).second({cotangent});
    eval_together(gradients);
    default_device().synchronize();
  });
  report_weft("attention", seconds, gradients);
}

void time_decoding() {
  constexpr int prompt = 128;
  const nn::Layer model = gpt2::model();
  const nn::Setup net = drawn_for(model);
  const Array tokens = (arange(prompt + 1, i32) * 389)(newaxis).eval();
  const Tree start = nn::apply(model, tokens(all(), slice(0, prompt)), net.parameters, net.state, nn::Mode::test).state;
  // Each call starts from the same state, and so copies the cache, which a real run does not.
  time_weft("gpt2_token", [&] {
    return nn::apply(model, tokens(all(), slice(prompt, none)), net.parameters, start, nn::Mode::test).y;
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string workload = argc > 1 ? argv[1] : "";
  if (workload == "resnet18") {
    time_resnet();
  } else if (workload == "attention") {
    time_attention();
  } else if (workload == "gpt2_token") {
    time_decoding();
  } else {
    return 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
