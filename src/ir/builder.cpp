#include "ir/builder.hpp"

namespace weft::ir {

Id Builder::add(Inst inst) {
  constexpr std::size_t first_room = 64;  // a solver traces its small functions at every call
  const Id id = size();
  if (id == 0) {
    insts_.reserve(first_room);
    links_.reserve(first_room);
  }
  const Id previous = cursor_ == no_id ? last_ : links_[cursor_].previous;
  insts_.push_back(std::move(inst));
  links_.push_back({previous, cursor_});
  (previous == no_id ? first_ : links_[previous].next) = id;
  (cursor_ == no_id ? last_ : links_[cursor_].previous) = id;
  return id;
}

std::vector<Inst> Builder::finish() && {
  std::vector<Id> position(insts_.size(), no_id);
  std::vector<Inst> body;
  body.reserve(insts_.size());
  for (Id id = first_; id != no_id; id = next(id)) {
    for (Id& arg : insts_[id].args) arg = position[arg];
    position[id] = static_cast<Id>(body.size());
    body.push_back(std::move(insts_[id]));
  }
  return body;
}

}  // namespace weft::ir
