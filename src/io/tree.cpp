#include <weft/tree.hpp>

#include "base/text.hpp"

namespace weft {
namespace {

std::string dotted(const std::string& prefix) {
  return prefix.empty() || prefix.ends_with('.') ? prefix : prefix + '.';
}

}  // namespace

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

Tree Tree::under(const std::string& prefix) const {
  const std::string start = dotted(prefix);
  Tree part;
  const auto copy = [&](const auto& from, auto& to) {
    for (auto entry = from.lower_bound(start); entry != from.end() && entry->first.starts_with(start); ++entry)
      to.emplace_hint(to.end(), entry->first.substr(start.size()), entry->second);
  };
  copy(entries_, part.entries_);
  copy(left_out_, part.left_out_);
  return part;
}

Tree Tree::with_prefix(const std::string& prefix) const {
  const std::string start = dotted(prefix);
  Tree named;
  for (const auto& [name, array] : entries_) named.entries_.emplace_hint(named.end(), start + name, array);
  return named;
}

void Tree::update(const Tree& other) {
  for (const auto& [name, array] : other) entries_[name] = array;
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
