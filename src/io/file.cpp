#include "io/file.hpp"

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/system.hpp"

namespace weft::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with_errno(std::string_view what) {
  const int code = errno;
  fail<FileError>(what, ": ", std::generic_category().message(code));
}

void check(const std::error_code& error, std::string_view what) {
  if (error) fail<FileError>(what, ": ", error.message());
}

FileHandle open(const Path& path, const char* mode, std::string_view failure) {
  FileHandle file(std::fopen(path.c_str(), mode));
  if (!file) fail_with_errno(failure);
  return file;
}

/// Opening a pipe may block for ever, and renaming over a device would destroy it.
void check_regular(const Path& path, const fs::file_status& status) {
  if (path.native().find('\0') != std::string::npos) fail<FileError>("the path holds a zero byte");
  if (fs::is_directory(status)) fail<FileError>("it is a folder");
  if (fs::is_other(status)) fail<FileError>("it is a pipe or a device, and not a regular file");
}

std::uint64_t size_of(const Path& path) {
  std::error_code error;
  check_regular(path, fs::status(path, error));
  const std::uint64_t size = fs::file_size(path, error);
  check(error, "cannot open it");
  return size;
}

/// Where a chain of symbolic links ends, whether or not a file is there.
Path follow_links(Path path) {
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error); ++links) {
    if (links == 40) fail<FileError>("its symbolic links form a loop");
    path = path.parent_path() / fs::read_symlink(path, error);
    check(error, "cannot follow its symbolic link");
  }
  return path;
}

/// An empty file that no other thread or process has, and that is removed unless it has been renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const Path& folder) {
    static std::atomic<unsigned> counter;
    while (true) {
      path_ = folder / cat(".weft-", os::process_id(), "-", counter++, ".tmp");
      if (FileHandle(std::fopen(path_.c_str(), "wbx"))) return;
      if (errno != EEXIST) fail_with_errno("cannot create a file in its folder");
    }
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (!path_.empty()) std::remove(path_.c_str());
  }

  const Path& path() const { return path_; }

  void rename(const Path& target) {
    std::error_code error;
    fs::rename(path_, target, error);
    check(error, "cannot put the new file in its place");
    path_.clear();
  }

 private:
  Path path_;
};

}  // namespace

void Source::need(std::uint64_t bytes, std::string_view what) const {
  if (bytes > left_) fail<FileError>("it is cut short: ", what, " takes ", bytes, " bytes, and ", left_, " are left");
}

void Source::read(char* target, std::size_t bytes, std::string_view what) {
  need(bytes, what);
  if (bytes > 0) fetch(target, bytes);
  left_ -= bytes;
}

std::string Source::read_text(std::uint64_t bytes, std::string_view what) {
  need(bytes, what);
  std::string text(bytes, '\0');
  read(text.data(), text.size(), what);
  return text;
}

std::uint64_t Source::read_little_endian(int bytes, std::string_view what) {
  const std::string text = read_text(bytes, what);
  std::uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= std::uint64_t{static_cast<unsigned char>(text[i])} << (8 * i);
  return value;
}

std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

InputFile::InputFile(const Path& path) : Source(size_of(path)), file_(open(path, "rb", "cannot open it")) {}

void InputFile::fetch(char* target, std::size_t bytes) {
  if (std::fread(target, 1, bytes, file_.get()) == bytes) return;
  if (std::ferror(file_.get()) != 0) fail_with_errno("cannot read it");
  fail<FileError>("it shrank while it was read");
}

void write_file(const Path& path, FunctionRef<std::string_view()> next) {
  FileHandle file = open(path, "wb", "cannot write it");
  for (std::string_view block = next(); !block.empty(); block = next()) {
    if (std::fwrite(block.data(), 1, block.size(), file.get()) != block.size()) fail_with_errno("cannot write it");
  }
  if (std::fclose(file.release()) != 0) fail_with_errno("cannot write it");
}

void replace_file(const Path& path, FunctionRef<void(const Path&)> write) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  check_regular(path, old);
  const Path target = follow_links(path);
  if (fs::exists(old)) open(target, "r+b", "cannot write it");  // a rename would pass over a read-only file

  TemporaryFile temporary(target.parent_path());
  // Some file systems have no permissions, so a failure here is no reason to stop.
  if (fs::exists(old)) fs::permissions(temporary.path(), old.permissions(), error);
  write(temporary.path());
  if (!os::flush_to_disk(temporary.path())) fail_with_errno("cannot write it");
  temporary.rename(target);
}

}  // namespace weft::io
