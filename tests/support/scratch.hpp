// Files and child processes for tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weft::test {

/// A new folder, which is removed with what it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  /// Writes a file in the folder, and returns its path.
  std::filesystem::path write(const std::string& name, const std::string& content) const;

  /// Every file below the folder, in order.
  std::vector<std::filesystem::path> files() const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

struct Outcome {
  int status;          // -1 if a signal ended it
  std::string output;  // both streams
};

/// Runs a command line of the shell's.
Outcome run_command(const std::string& command);

/// The text as one word of a command line.
std::string shell_word(const std::string& text);

}  // namespace weft::test
