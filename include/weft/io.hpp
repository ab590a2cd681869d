// Files: npy, npz, safetensors and HDF5.
//
// A missing, damaged or unwritable file throws FileError with the path and the cause. Saving replaces a file in one
// step, so a save that fails leaves the old file whole. An element type that the format lacks throws TypeError.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>
#include <weft/array.hpp>
#include <weft/tree.hpp>

namespace weft {

/// The array in an npy file. One stored in Fortran order comes back as a transposed view.
Array load(const std::filesystem::path& path, Device device = default_device());

/// Writes any view as an npy file. The format has no bf16.
void save(const std::filesystem::path& path, const Array& array);

/// The free text that a safetensors file may hold beside its arrays.
using Metadata = std::map<std::string, std::string>;

/// The arrays in an npz, safetensors or HDF5 file, whatever its extension; in all the shards that a safetensors index
/// names; or in the fields of a structured npy file. 8-bit floats are widened to f32. A member that Weft has no type
/// for is left out, and `Tree::at` then names its type. A file that has only such members throws FileError.
Tree load_tree(const std::filesystem::path& path, Device device = default_device());

/// What such a file holds under one name.
struct FileMember {
  std::string name;
  Shape shape;
  std::optional<DType> dtype;  ///< that it is loaded as, or none if it cannot be
  std::string stored_type;     ///< in the format's own words, such as "<U3" or "F8_E4M3"; empty for what is no array
};

/// The members in the order of their names. No element is read.
std::vector<FileMember> list_members(const std::filesystem::path& path);

/// These members alone. Throws FileError for one that is missing or that Weft has no type for.
Tree load_members(const std::filesystem::path& path, const std::vector<std::string>& names,
                  Device device = default_device());

/// The metadata of a safetensors file, or of an index of shards. No array is read.
Metadata load_metadata(const std::filesystem::path& path);

/// Writes the format that the extension names: ".npz", which has no bf16 and no metadata; ".safetensors", which has
/// no c128; or ".h5" or ".hdf5", with no metadata. Throws ValueError for a name that the format cannot hold.
void save(const std::filesystem::path& path, const Tree& tree, const Metadata& metadata = {});

}  // namespace weft
