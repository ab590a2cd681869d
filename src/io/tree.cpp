#include <weft/tree.hpp>

#include "base/text.hpp"

namespace weft {

Tree::Tree(std::initializer_list<value_type> entries) {
  for (const value_type& entry : entries) {
    if (!entries_.insert(entry).second) fail<ValueError>("Tree: the name ", quote(entry.first), " is given twice");
  }
}

const Array& Tree::at(const std::string& name) const {
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  if (const auto reason = left_out_.find(name); reason != left_out_.end())
    fail<IndexError>("Tree::at: ", quote(name), " was left out when its file was loaded: ", reason->second);
  constexpr std::size_t most_listed = 12;
  std::string listed;
  std::size_t count = 0;
  for (auto entry = begin(); entry != end() && count < most_listed; ++entry, ++count) {
    listed += (count == 0 ? "" : ", ") + quote(entry->first);
  }
  if (count < size()) listed += cat(" and ", size() - count, " more");
  fail<IndexError>("Tree::at: there is no ", quote(name), "; the tree holds ", empty() ? "nothing" : listed);
}

std::vector<std::string> Tree::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const auto& [name, array] : entries_) names.push_back(name);
  return names;
}

Tree Tree::to(Device target) const {
  Tree moved;
  moved.left_out_ = left_out_;
  for (const auto& [name, array] : entries_) {
    if (!array.has_value()) fail<ValueError>("Tree::to: ", quote(name), " holds no array");
    moved[name] = array.to(target);
  }
  return moved;
}

}  // namespace weft
