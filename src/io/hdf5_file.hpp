// An open HDF5 file. hdf5_file.cpp is all that calls the library.
#pragma once

#include <memory>
#include <span>
#include <vector>
#include <weft/io.hpp>

#include "io/file.hpp"

namespace weft::io {

/// While one lives no other thread can open another, since the library may not be safe for threads.
class Hdf5File {
 public:
  enum class Use : std::uint8_t { read, change, create };
  Hdf5File(const Path& path, Use use);
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;
  ~Hdf5File();

  /// Of the datasets in all groups. Symbolic links and links to other files are not followed.
  std::vector<std::string> names() const;

  struct Dataset {
    FileMember member;
    /// Where its elements lie in the file as they would in memory, or -1.
    std::int64_t offset;
  };
  Dataset describe(const std::string& name) const;

  /// The dataset must have a dtype.
  void read(const std::string& name, const Shape& start, const Shape& shape, std::span<char> bytes) const;

  /// Sets room aside for a dataset, in place of any of that name, and gives its offset.
  std::int64_t add(const std::string& name, const Shape& shape, DType type) const;

  /// Throws unless all changes have been written.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::io
