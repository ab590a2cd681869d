#include <algorithm>
#include <weft/io.hpp>

#include "fuzz.hpp"

namespace weft::test {
namespace {

void check(const std::string& content) {
  if (content.starts_with("PK") || content.starts_with("\x93NUMPY")) return;  // it would be read as another format
  const std::filesystem::path path = folder().write("input.safetensors", content);
  Tree tree;
  const bool loads = accepts<FileError>([&] { tree = load_tree(path, small_device()); });
  std::vector<FileMember> members;
  const bool lists = accepts<FileError>([&] { members = list_members(path); });
  require(lists == accepts<FileError>([&] { load_metadata(path); }), "both readers of the header take the same files");
  const auto has_type = [](const FileMember& member) { return member.dtype.has_value(); };
  require(loads == (lists && (members.empty() || std::ranges::any_of(members, has_type))), "what is listed is loaded");
  std::size_t bytes = 0;
  for (const FileMember& member : members) {
    if (has_type(member)) bytes += bytes_in(tree.at(member.name)) / (member.stored_type.starts_with("F8") ? 4 : 1);
  }
  require(bytes <= content.size(), "the elements are in the file");
}

}  // namespace

void fuzz(const std::string& input) {
  check(input);
  // Again with the header's length put right, which most mutations of the header spoil.
  const std::size_t end = input.rfind('}');
  if (end == std::string::npos || end < 8) return;
  std::string mended = input;
  for (int i = 0; i < 8; ++i) mended[i] = static_cast<char>((end - 7) >> (8 * i));
  check(mended);
}

}  // namespace weft::test
