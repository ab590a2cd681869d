// Files: npy, npz and safetensors.
//
// A missing, damaged or unwritable file throws FileError with the path and the cause. Saving replaces a file in one
// step, so a save that fails leaves the old file whole. An element type that the format lacks throws TypeError.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <weft/array.hpp>
#include <weft/tree.hpp>

namespace weft {

/// The array in an npy file. One stored in Fortran order comes back as a transposed view.
Array load(const std::filesystem::path& path, Device device = default_device());

/// Writes any view as an npy file. The format has no bf16.
void save(const std::filesystem::path& path, const Array& array);

/// The free text that a safetensors file may hold beside its arrays.
using Metadata = std::map<std::string, std::string>;

/// The arrays in an npz or safetensors file, whatever its extension.
Tree load_tree(const std::filesystem::path& path, Device device = default_device());

/// The metadata of a safetensors file. No array is read.
Metadata load_metadata(const std::filesystem::path& path);

/// Writes the format that the extension names: ".npz", which has no bf16 and no metadata, or ".safetensors", which has
/// no c128. Throws ValueError for a name that the format cannot hold.
void save(const std::filesystem::path& path, const Tree& tree, const Metadata& metadata = {});

}  // namespace weft
