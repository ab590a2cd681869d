// Training steps, gradients of each example, and a decoder that attends to a memory.
#include <cmath>
#include <weft/nn.hpp>

#include "side.hpp"

using namespace weft;

namespace {

using Arrays = std::vector<Array>;

Arrays arrays_of(const Tree& tree) {
  Arrays arrays;
  for (const auto& [name, array] : tree) arrays.push_back(array);
  return arrays;
}

// With one output it fits numbers, and with more it tells classes apart.
struct Perceptron {
  Perceptron(std::int64_t rows, const std::vector<std::int64_t>& widths, Array (*activation)(const Array&))
      : x(input(1, {rows, widths[0]})), classes(widths.back()) {
    std::vector<nn::Layer> layers;
    for (std::size_t k = 1; k + 1 < widths.size(); ++k)
      layers.push_back(nn::dense(widths[k - 1], widths[k], activation));
    layers.push_back(nn::dense(widths[widths.size() - 2], classes));
    model = nn::chain(layers);
    Rng rng(1);
    parameters = drawn(nn::setup(rng, model).parameters);
    y = classes == 1 ? input(2, {rows, 1}) : ((input(2, {rows}) + 1) * (classes / 2)).astype(i32).eval();
  }

  // LeNet-5 puts convolutions before them.
  static Perceptron lenet() {
    Perceptron net(64, {400, 120, 84, 10}, nn::relu);
    const nn::Layer relu = nn::activation(nn::relu), pool = nn::max_pool({2, 2});
    net.model = nn::chain({nn::conv(1, 6, {5, 5}, {.padding = {2}}), relu, pool, nn::conv(6, 16, {5, 5}), relu, pool,
                           nn::flatten(), net.model});
    Rng rng(1);
    net.parameters = drawn(nn::setup(rng, net.model).parameters);
    net.x = input(1, {64, 1, 28, 28});
    return net;
  }

  std::pair<Array, Tree> loss_and_gradients(const Tree& at, const Array& inputs, const Array& targets) const {
    const auto loss = [&](const Tree& p) {
      const Array out = nn::apply(model, inputs, p, {}).y;
      return classes == 1 ? nn::mean_squared_error(out, targets) : nn::cross_entropy(out, targets);
    };
    return value_and_grad(loss, at);
  }

  Array x, y;
  std::int64_t classes;
  nn::Layer model;
  Tree parameters;
};

void time_steps(const std::string& workload, const Perceptron& net) {
  nn::Adam adam(1e-3);
  const TreeFunction advance = compile([&](const Tree& p) {
    const auto [loss, gradients] = net.loss_and_gradients(p, net.x, net.y);
    Tree next = adam.step(p, gradients);
    next["loss"] = loss;
    return next;
  });
  Tree parameters = net.parameters;
  const auto step = [&] {
    parameters = advance(parameters);
    Array loss = parameters.at("loss");
    parameters.erase("loss");
    default_device().synchronize();
    return loss;
  };
  const Arrays early{step(), step(), step(), step()};
  report_weft(workload, median_seconds(step), early);
}

void time_compiled(const std::string& workload, const ArrayFunction& f, const Arrays& inputs) {
  const ArrayFunction compiled = compile(f);
  Arrays results;
  const double seconds = median_seconds([&] {
    results.clear();
    results = compiled(inputs);
    default_device().synchronize();
  });
  report_weft(workload, seconds, results);
}

Array decoder_loss(const Tree& p, const Array& x) {
  const Array& memory = p.at("memory");
  const ScanStep step = [&](const Arrays& carry, const Arrays& inputs) {
    const Array scores = matmul(memory, carry[0](ellipsis, newaxis))(ellipsis, 0) / std::sqrt(32.0);
    const Array context = matmul(nn::softmax(scores)(all(), newaxis), memory)(all(), 0);
    const Array h = tanh(matmul(inputs[0], p.at("weight_x").T()) + p.at("bias") +
                         matmul(context, p.at("weight_c").T()) + matmul(carry[0], p.at("weight_h").T()));
    return ScanResult{{h}, {h}};
  };
  return mean(square(scan(step, {zeros({16, 32})}, {x}).outputs[0]));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string workload = argc > 1 ? argv[1] : "";
  if (workload == "mlp_step") {
    time_steps(workload, Perceptron(128, {784, 128, 10}, nn::relu));
  } else if (workload == "tiny_step") {
    time_steps(workload, Perceptron(64, {2, 32, 32, 1}, weft::tanh));
  } else if (workload == "lenet_step") {
    time_steps(workload, Perceptron::lenet());
  } else if (workload == "per_example") {
    const Perceptron net(256, {32, 64, 10}, weft::tanh);
    const auto of_one = [&](const Arrays& example) {
      return arrays_of(net.loss_and_gradients(net.parameters, example[0], example[1]).second);
    };
    time_compiled(workload, vmap(of_one), {net.x, net.y});
  } else if (workload == "decoder") {
    const Array square = empty({32, 32});
    Tree parameters = drawn({{"bias", empty({32})}, {"weight_c", square}, {"weight_h", square}, {"weight_x", square}});
    parameters["memory"] = input(2, {16, 20, 32});
    const auto gradients = [&](const Arrays& x) {
      return arrays_of(value_and_grad([&](const Tree& p) { return decoder_loss(p, x[0]); }, parameters).second);
    };
    time_compiled(workload, gradients, {input(1, {100, 16, 32})});
  } else {
    return 2;
  }
}
