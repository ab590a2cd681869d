// What the tests know of the build that they belong to.
#pragma once

#include <filesystem>
#include <string>

namespace weft::test {

/// A file of the source tree, by its path from the project's root.
std::filesystem::path source_file(const std::string& path);

/// An example, or a program of tests/programs, as a word of a command line.
std::string program(const std::string& name);

bool has_libzip();

}  // namespace weft::test
