// Arrays by name.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>
#include <weft/array.hpp>

namespace weft {

namespace detail {
struct TreeAccess;
}

/// Named arrays: a model's parameters or state, or a file's content. Nested names are joined by dots.
/// It iterates over (name, array) in the order of the names' bytes. A copy holds the same handles.
class Tree {
  using Entries = std::map<std::string, Array>;

 public:
  using value_type = Entries::value_type;
  using iterator = Entries::iterator;
  using const_iterator = Entries::const_iterator;

  Tree() = default;
  /// Throws ValueError for a name given twice.
  Tree(std::initializer_list<value_type> entries);

  /// The handle under `name`, which is added if it is missing.
  Array& operator[](const std::string& name) { return entries_[name]; }
  /// On a constant tree it is `at`.
  const Array& operator[](const std::string& name) const { return at(name); }
  /// Throws IndexError, listing the names that there are, if `name` is missing. For a member that
  /// `load_tree` left out, it says why.
  const Array& at(const std::string& name) const;
  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// Removes `name`, and tells whether it was there.
  bool erase(const std::string& name) { return entries_.erase(name) != 0; }

  std::vector<std::string> names() const;
  std::size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

  /// The entries whose names start with the prefix and a dot, without those. The prefix may end in its dot.
  Tree under(const std::string& prefix) const;
  /// The reverse: every name after the prefix and a dot. An empty prefix changes nothing in either.
  Tree with_prefix(const std::string& prefix) const;
  /// Adds the other's entries, in place of any that have the same names.
  void update(const Tree& other);

  /// Each array on `target`.
  Tree to(Device target) const;

  iterator begin() { return entries_.begin(); }
  iterator end() { return entries_.end(); }
  const_iterator begin() const { return entries_.begin(); }
  const_iterator end() const { return entries_.end(); }

 private:
  friend struct detail::TreeAccess;

  Entries entries_;
  std::map<std::string, std::string> left_out_;  // with the reasons
};

}  // namespace weft
