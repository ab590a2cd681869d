#include "support/build.hpp"

#include "base/settings.hpp"
#include "support/scratch.hpp"

namespace weft::test {
namespace {

/// The variable serves tests that were carried to another machine.
std::filesystem::path folder(const char* variable, const char* as_built) {
  const std::string moved = environment(variable);
  return moved.empty() ? as_built : moved;
}

}  // namespace

std::filesystem::path source_file(const std::string& path) { return folder("WEFT_TEST_SOURCES", SOURCE_FOLDER) / path; }

std::string program(const std::string& name) { return shell_word(folder("WEFT_TEST_PROGRAMS", PROGRAM_FOLDER) / name); }

bool has_libzip() { return HAS_LIBZIP; }

}  // namespace weft::test
