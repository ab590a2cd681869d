// The index of a sharded model: a JSON object whose "weight_map" gives the safetensors file of each tensor.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/formats.hpp"

namespace weft::io {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t longest_index = 100'000'000;
constexpr int deepest = 16;

Json read_index(const Path& path) {
  InputFile file(path);
  if (file.left() > longest_index)
    fail<FileError>("it has ", file.left(), " bytes; the limit for an index is ", longest_index);
  std::vector<std::set<std::string>> keys;  // of each open object
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest) fail<FileError>("it nests deeper than ", deepest, " levels");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second)
      fail<FileError>("it holds ", quote(parsed.get<std::string>()), " twice");
    return true;
  };
  Json index;
  try {
    index = Json::parse(file.read_text(file.left(), "the index"), check);
  } catch (const Json::exception& error) {
    fail<FileError>("it is not valid JSON: ", quote(error.what()));
  }
  if (!index.contains("weight_map") || !index["weight_map"].is_object())
    fail<FileError>("it is JSON, but no index of safetensors files, since it has no \"weight_map\" object");
  return index;
}

/// By its name alone. Symbolic links are followed, since model caches make every shard one.
bool stays_inside(const Path& name) {
  return !name.empty() && name.is_relative() && std::ranges::count(name, Path("..")) == 0;
}

}  // namespace

void read_shards(const Path& index, Members& members) {
  const Json whole = read_index(index);
  std::map<std::string, std::set<std::string>> shards;
  for (const auto& [name, file] : whole["weight_map"].items()) {
    if (!file.is_string()) fail<FileError>(quote(name), ": its file is ", file.type_name(), " and not a name");
    const auto& shard = file.get_ref<const std::string&>();
    if (!stays_inside(shard))
      fail<FileError>(quote(name), ": its file ", quote(shard), " is not inside the index's folder");
    if (members.may_want(name)) shards[shard].insert(name);
  }
  // A missing or damaged shard is found before any other is read.
  Members listed;
  for (Members* each : {&listed, &members}) {
    for (const auto& shard : shards) {
      within("shard " + quote(shard.first), [&] {
        const Path path = index.parent_path() / shard.first;
        check_safetensors_signature(path);
        read_safetensors(path, *each, &shard.second);
      });
    }
  }
}

Metadata read_shards_metadata(const Path& index) {
  const Json whole = read_index(index);
  Metadata metadata;
  if (!whole.contains("metadata") || !whole["metadata"].is_object()) return metadata;
  for (const auto& [key, value] : whole["metadata"].items())
    metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  return metadata;
}

}  // namespace weft::io
