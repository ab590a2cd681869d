// Datasets of HDF5 files, whole or a block at a time. `load_tree`, `list_members` and `save` of io.hpp take such files
// too.
//
// A dataset's name is its path within the file, such as "fields/u". The system's HDF5 library is loaded at the first
// use. Faults throw as in io.hpp, and so does a missing library.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <weft/array.hpp>

namespace weft {

/// One dataset of numbers, booleans or complex numbers, however it is chunked or compressed.
Array load_hdf5(const std::filesystem::path& path, const std::string& dataset, Device device = default_device());

/// Adds a dataset to a file or replaces one, and keeps the others. It works on a copy of the file, so that a save that
/// fails leaves the old one whole.
void save_hdf5(const std::filesystem::path& path, const std::string& dataset, const Array& array);

/// A dataset whose description has been read. It is used as an NpyFile is.
class Hdf5Dataset {
 public:
  Hdf5Dataset(std::filesystem::path path, std::string dataset);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return type_; }

  Array read(const Shape& start, const Shape& block_shape, Device device = default_device()) const;

  /// Throws FileError unless the dataset is stored as an Hdf5Draft stores it: in one piece in this file, and not
  /// compressed.
  void write(const Shape& start, const Array& block) const;

  void flush() const;

 private:
  std::filesystem::path path_;
  std::string name_;
  Shape shape_;
  DType type_ = f32;
  std::int64_t offset_ = -1;  // of the elements in the file, if they lie there as in memory
};

/// A copy of an HDF5 file, or a new one, with a dataset whose elements are yet to be written. It is used as an NpyDraft
/// is.
class Hdf5Draft {
 public:
  Hdf5Draft(const std::filesystem::path& target, const std::string& dataset, const Shape& shape, DType type);
  Hdf5Draft(Hdf5Draft&&) noexcept;
  Hdf5Draft& operator=(Hdf5Draft&&) noexcept;
  ~Hdf5Draft();

  const std::filesystem::path& path() const;
  void commit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
