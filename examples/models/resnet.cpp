// Says what photographs show, with ResNet-18. Usage: resnet18 FOLDER IMAGE...
#include "resnet.hpp"

#include <stb_image.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

using namespace weft;

namespace {

/// The middle square of the picture, as [1, 3, 224, 224] on the scale that the model was trained with.
Array read_image(const char* path) {
  int width = 0, height = 0, channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> bytes(stbi_load(path, &width, &height, &channels, 3),
                                                        stbi_image_free);
  if (!bytes) throw FileError(std::string("cannot read ") + path + ": " + stbi_failure_reason());
  const Array pixels = from_bytes(bytes.get(), std::size_t{3} * width * height, {height, width, 3}, u8);
  const int side = std::min(width, height), top = (height - side) / 2, left = (width - side) / 2;
  const Array square = pixels(newaxis, slice(top, top + side), slice(left, left + side)).permute({0, 3, 1, 2}) / 255;
  const Array image = side < 224 ? nn::resize(square, {224}, {.mode = nn::Interpolation::linear})
                                 : nn::apply(nn::adaptive_mean_pool({224}), square, {}, {}).y;
  return (image - asarray(std::vector{0.485F, 0.456F, 0.406F}, {3, 1, 1})) /
         asarray(std::vector{0.229F, 0.224F, 0.225F}, {3, 1, 1});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw ValueError("usage: resnet18 FOLDER IMAGE...");
  const std::filesystem::path folder = argv[1];
  std::cerr << "loading ResNet-18 on " << default_device() << '\n';
  const nn::Layer model = resnet::model();
  const nn::Setup net = nn::from_state_dict(model, load_tree(folder / "model.safetensors"));
  std::ifstream classes(folder / "classes" / "config.json");
  const nlohmann::json names = classes ? nlohmann::json::parse(classes).at("id2label") : nlohmann::json::object();

  const ArrayFunction classify = compile([&](const std::vector<Array>& image) {
    const TopK best = top_k(nn::softmax(nn::apply(model, image[0], net.parameters, net.state, nn::Mode::test).y(0)), 5);
    return std::vector{best.values, best.indices};
  });
  for (int i = 2; i < argc; ++i) {
    const std::vector<Array> best = classify({read_image(argv[i])});
    std::printf("%s (%d of %d)\n", argv[i], i - 1, argc - 2);
    for (int rank = 0; rank < 5; ++rank) {
      const std::string number = std::to_string(best[1](rank).item<int>());
      std::printf("  %5.1f%%  %s\n", 100 * best[0](rank).item<double>(),
                  names.value(number, "class " + number).c_str());
    }
  }
} catch (const std::exception& error) {
  std::cerr << "resnet18: " << error.what() << "\n";
  return EXIT_FAILURE;
}
