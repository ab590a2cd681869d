// Trains a convolutional network on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), and plots how it learns.
// Usage: fashion [PLOT.svg [FOLDER]]. The default folder is that of Debian's package dataset-fashion-mnist.
#include <zlib.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <weft/nn.hpp>

#include "../plot.hpp"

using namespace weft;

namespace {

constexpr int epochs = 3, batch_size = 64;

/// A file of the data set: a header of one word, and one for each axis, and then a byte for each element.
Array read_idx(const std::string& path, const Shape& shape) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw FileError("cannot open " + path + "; on Debian, install dataset-fashion-mnist");
  const std::size_t header = 4 * (shape.size() + 1), size = static_cast<std::size_t>(empty(shape, u8).size());
  std::vector<std::uint8_t> bytes(header + size + 1);
  if (gzfread(bytes.data(), 1, bytes.size(), file.get()) != header + size)
    throw FileError(path + " does not hold an array of shape " + to_string(shape));
  return from_bytes(bytes.data() + header, size, shape, u8);
}

Tree read_part(const std::string& start, int count) {
  return {{"images", read_idx(start + "-images-idx3-ubyte.gz", {count, 28, 28})},
          {"labels", read_idx(start + "-labels-idx1-ubyte.gz", {count})}};
}

nn::Layer stage(int in, int out) {
  return nn::chain(
      {nn::conv(in, out, {3, 3}, {.same = true}), nn::max_pool({2, 2}), nn::batch_norm(out), nn::activation(nn::relu)});
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string path = argc > 1 ? argv[1] : "fashion.svg",
                    folder = argc > 2 ? argv[2] : "/usr/share/datasets/fashion-mnist";
  nn::Loader training(read_part(folder + "/train", 60000),
                      {.batch_size = batch_size, .shuffle = true, .drop_last = true});
  nn::Loader unseen(read_part(folder + "/t10k", 10000), {.batch_size = 500});

  const nn::Layer model = nn::chain({nn::activation([](const Array& bytes) { return expand_dims(bytes, 1) / 255; }),
                                     stage(1, 16), stage(16, 32), nn::flatten(), nn::dropout(0.2),
                                     nn::dense(32 * 7 * 7, 128, nn::relu), nn::dense(128, 10)});
  std::cout << model << "\non " << default_device() << '\n';
  Rng rng(1);
  const nn::Setup net = nn::setup(rng, model);
  nn::AdamW optimizer(0);
  optimizer.set_schedule(nn::schedule::warmup(100, nn::schedule::cosine(0.004, 0, epochs * training.size() - 100)));

  // A whole step is compiled. It writes the model's arrays in place, and gives the loss.
  const TreeFunction step = compile([&](const Tree& batch) {
    const auto loss = [&](const Tree& parameters) {
      const nn::Output out = nn::apply(model, batch.at("images"), parameters, net.state);
      return std::pair(nn::cross_entropy(out.y, batch.at("labels")), out.state);
    };
    const auto [result, gradients] = value_and_grad(loss, net.parameters);
    for (const auto& [name, next] : optimizer.step(net.parameters, gradients)) net.parameters.at(name).assign(next);
    for (const auto& [name, next] : result.second) net.state.at(name).assign(next);
    return Tree{{"loss", result.first}};
  });

  std::vector<float> losses, errors;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    for (const Tree& batch : training) {
      losses.push_back(step(batch).at("loss").item<float>());
      if (losses.size() % 100 == 0) std::cerr << "step " << losses.size() << " of " << epochs * training.size() << '\r';
    }
    int wrong = 0;
    for (const Tree& batch : unseen) {
      const Array logits = nn::apply(model, batch.at("images"), net.parameters, net.state, nn::Mode::test).y;
      wrong += sum(argmax(logits, 1, i32) != batch.at("labels"), i32).item<int>();
    }
    errors.push_back(static_cast<float>(wrong) / 10000);
    std::printf("epoch %d of %d: %.1f%% of unseen images right\n", epoch, epochs,
                100 * (1 - static_cast<double>(errors.back())));
    std::fflush(stdout);
  }

  Plot plot({"epoch", 0, epochs, 0.5},
            {"training loss over 50 steps (line), and share of unseen images wrong (points)", 0, 1, 0.1});
  const Array smooth = minimum(mean(sliding_windows(asarray(losses), {50}), 1), 1);
  plot.curve((arange(smooth.size(), f32) + 25) / training.size(), smooth, "navy");
  plot.points(arange(1, epochs + 1), asarray(errors), "crimson", 5);
  plot.save(path);
  std::cout << "the plot is in " << path << "\n";
} catch (const Error& error) {
  std::cerr << "fashion: " << error.what() << "\n";
  return EXIT_FAILURE;
}
