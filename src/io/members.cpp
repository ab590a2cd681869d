#include "io/members.hpp"

#include "base/text.hpp"

namespace weft {

struct detail::TreeAccess {
  static auto& left_out(Tree& tree) { return tree.left_out_; }
};

bool io::Members::may_want(const std::string& name) const {
  if (!names_ || names_->contains(name)) return true;
  const auto field = names_->lower_bound(name + ".");
  return field != names_->end() && field->starts_with(name + ".");
}

bool io::Members::offer(const FileMember& member, const std::string& reason) {
  const std::string& name = member.name;
  if (!found_.try_emplace(name, member).second) fail<FileError>("it holds ", quote(name), " twice");
  if (!device_ || (names_ && !names_->contains(name))) return false;
  if (member.dtype) return true;
  if (names_) fail<FileError>(quote(name), ": ", reason);
  left_out_[name] = reason;
  return false;
}

std::vector<FileMember> io::Members::list() const {
  std::vector<FileMember> members;
  members.reserve(found_.size());
  for (const auto& [name, member] : found_) members.push_back(member);
  return members;
}

Tree io::Members::tree() && {
  for (const std::string& name : names_.value_or(std::set<std::string>())) {
    if (!tree_.contains(name))
      fail<FileError>("it has no member ", quote(name), "; list_members gives those that it has");
  }
  if (tree_.empty() && !left_out_.empty())
    fail<FileError>("it holds no array of numbers; ", quote(left_out_.begin()->first), ": ", left_out_.begin()->second);
  detail::TreeAccess::left_out(tree_) = std::move(left_out_);
  return std::move(tree_);
}

}  // namespace weft
