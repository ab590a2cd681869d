#include <algorithm>
#include <weft/nn/training.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

constexpr std::string_view here = "nn::ParameterGroups";

}  // namespace

ParameterGroups::Selector ParameterGroups::under(const std::string& prefix) {
  return [prefix](const std::string& name, const Array& /*parameter*/) { return lies_under(name, prefix); };
}

Optimizer& ParameterGroups::adopt(Selector takes, std::unique_ptr<Optimizer> optimizer) {
  if (!takes) fail<ValueError>(here, ": a group's selector is empty");
  return *groups_.emplace_back(std::move(takes), std::move(optimizer)).second;
}

// All is checked first, so that an error leaves no group a step ahead of the others.
Tree ParameterGroups::step(const Tree& parameters, const Tree& gradients) {
  check_gradients(here, parameters, gradients);
  std::vector<std::pair<Tree, Tree>> parts(groups_.size());
  for (const auto& entry : parameters) {
    const auto group =
        std::ranges::find_if(groups_, [&](const auto& each) { return each.first(entry.first, entry.second); });
    if (group == groups_.end()) fail<ValueError>(here, ": no group takes ", named("parameter", entry.first));
    auto& [own, own_gradients] = parts[static_cast<std::size_t>(group - groups_.begin())];
    own[entry.first] = entry.second;
    own_gradients[entry.first] = gradients.at(entry.first);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].first.empty()) fail<ValueError>(here, ": group ", i, " takes no parameter");
  }
  Tree updated;
  for (std::size_t i = 0; i < parts.size(); ++i)
    updated.update(groups_[i].second->step(parts[i].first, parts[i].second));
  return updated;
}

Tree ParameterGroups::state() const {
  Tree all;
  for (std::size_t i = 0; i < groups_.size(); ++i)
    all.update(groups_[i].second->state().with_prefix(std::to_string(i)));
  return all;
}

void ParameterGroups::restore(const Tree& state) {
  std::size_t entries = 0;
  for (std::size_t i = 0; i < groups_.size(); ++i) entries += state.under(std::to_string(i)).size();
  if (entries != state.size()) fail<ValueError>(here, ": the state is not that of ", groups_.size(), " groups");
  const Tree before = this->state();
  const auto restore_all = [&](const Tree& from) {
    for (std::size_t i = 0; i < groups_.size(); ++i) groups_[i].second->restore(from.under(std::to_string(i)));
  };
  try {
    restore_all(state);
  } catch (const Error&) {
    restore_all(before);
    throw;
  }
}

}  // namespace weft::nn
