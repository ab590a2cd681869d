#include "support/build.hpp"

#include "support/scratch.hpp"

namespace weft::test {

std::filesystem::path source_file(const std::string& path) { return SOURCE_FOLDER "/" + path; }

std::string program(const std::string& name) { return shell_word(PROGRAM_FOLDER "/" + name); }

bool has_libzip() { return HAS_LIBZIP; }

}  // namespace weft::test
