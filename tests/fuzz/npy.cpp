#include <weft/io.hpp>
#include <weft/npy.hpp>

#include "fuzz.hpp"

void weft::test::fuzz(const std::string& input) {
  if (input.starts_with("PK")) return;  // it would be read as npz
  const std::filesystem::path path = folder().write("input.npy", input);
  Array whole, block;
  const bool loads = accepts<FileError>([&] { whole = load(path, small_device()); });
  const bool opens = accepts<FileError>([&] {
    const NpyFile file(path);
    block = file.read(Shape(file.shape().size(), 0), file.shape(), small_device());
  });
  Tree fields;
  if (accepts<FileError>([&] { fields = load_tree(path, small_device()); })) {
    require(!loads, "a file is either plain or structured");
    for (const auto& [name, field] : fields) require(bytes_in(field) <= 4 * input.size(), "the fields are in the file");
  }
  const bool has_8_bit_floats = loads && !opens && input.find("f1") != std::string::npos;
  if (has_8_bit_floats) return;
  require(loads == opens, "both readers take the same files");
  if (!loads) return;
  require(whole.shape() == block.shape() && whole.dtype() == block.dtype(), "both readers see the same array");
  require(bytes_in(whole) < input.size(), "the elements are in the file");
}
