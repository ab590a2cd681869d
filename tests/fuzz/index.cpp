#include <fstream>
#include <weft/creation.hpp>
#include <weft/io.hpp>

#include "fuzz.hpp"

void weft::test::fuzz(const std::string& input) {
  if (!input.starts_with('{') || input.find('\0') != std::string::npos) return;  // it might be another format
  const std::filesystem::path inside = folder() / "inside";
  if (std::filesystem::create_directory(inside)) {
    save(inside / "a.safetensors", Tree{{"a", asarray(std::vector{1.0F}, {1}, small_device())}});
    save(folder() / "a.safetensors", Tree{{"a", asarray(std::vector{2.0F}, {1}, small_device())}});
  }
  std::ofstream(inside / "index.json", std::ios::binary) << input;
  Tree tree;
  if (!accepts<FileError>([&] { tree = load_tree(inside / "index.json", small_device()); })) return;
  require(accepts<FileError>([&] { load_metadata(inside / "index.json"); }), "a good index has metadata");
  require(!tree.contains("a") || tree.at("a").size() != 1 || tree.at("a").item<float>() != 2,
          "no file outside the folder is read");
}
