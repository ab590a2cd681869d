// Reading and replacing files. In src/io a FileError holds only its cause, and each caller adds what it knows.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "base/text.hpp"

namespace weft::io {

using Path = std::filesystem::path;

/// Calls `body`, and puts `context` before the message of any error about the file or what goes into it.
template <class Body>
auto within(const std::string& context, const Body& body) {
  try {
    return body();
  } catch (const FileError& error) {
    fail<FileError>(context, ": ", error.what());
  } catch (const TypeError& error) {
    fail<TypeError>(context, ": ", error.what());
  } catch (const ValueError& error) {
    fail<ValueError>(context, ": ", error.what());
  } catch (const OutOfMemory& error) {
    fail<OutOfMemory>(context, ": ", error.what());
  }
}

/// Bytes of a known length, read in order: a file, or a member of an archive.
class Source {
 public:
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  std::uint64_t left() const { return left_; }

  /// Throws FileError, saying that `what` is cut short, unless that many bytes are left.
  void need(std::uint64_t bytes, std::string_view what) const;

  void read(char* target, std::size_t bytes, std::string_view what);
  std::string read_text(std::uint64_t bytes, std::string_view what);
  std::uint64_t read_little_endian(int bytes, std::string_view what);

 protected:
  explicit Source(std::uint64_t size) : left_(size) {}

 private:
  /// Reads exactly `bytes`, or throws.
  virtual void fetch(char* target, std::size_t bytes) = 0;

  std::uint64_t left_;
};

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

class InputFile final : public Source {
 public:
  explicit InputFile(const Path& path);

 private:
  void fetch(char* target, std::size_t bytes) override;

  FileHandle file_;
};

/// Writes the blocks that `next` returns, up to an empty one.
void write_file(const Path& path, FunctionRef<std::string_view()> next);

/// Has `write` fill a new file in the same folder, which then takes the place of `path` in one step. It keeps the
/// permissions of the old file, and follows symbolic links.
void replace_file(const Path& path, FunctionRef<void(const Path&)> write);

std::string little_endian(std::uint64_t value, int bytes);

}  // namespace weft::io
