// What a caller wants of a file of named arrays, and what the file's reader finds.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include <weft/io.hpp>

namespace weft::io {

class Members {
 public:
  /// For a list, with no elements.
  Members() = default;
  /// For all the arrays, or those with these names.
  explicit Members(Device device, std::optional<std::set<std::string>> names = {})
      : device_(device), names_(std::move(names)) {}

  // For a reader.

  /// Where arrays go. There is one if `offer` has said to read any.
  Device device() const { return *device_; }

  /// False if neither this name nor a field of it is wanted, so that the member need not be looked at.
  bool may_want(const std::string& name) const;

  /// Notes a member, and tells whether to read it. One that has no dtype comes with the reason.
  /// Throws FileError for a name that came before, and for such a member if it was asked for by name.
  bool offer(const FileMember& member, const std::string& reason = "");

  void add(const std::string& name, Array array) { tree_[name] = std::move(array); }

  // For the caller.

  std::vector<FileMember> list() const;

  /// Throws FileError if a name was not found, or if all members were left out.
  Tree tree() &&;

 private:
  std::optional<Device> device_;
  std::optional<std::set<std::string>> names_;
  std::map<std::string, FileMember> found_;
  std::map<std::string, std::string> left_out_;
  Tree tree_;
};

}  // namespace weft::io
