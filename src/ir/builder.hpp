#pragma once

#include <utility>
#include <vector>

#include "ir/ir.hpp"

namespace weft::ir {

/// A function's body while it is being written. Instructions can be put anywhere, and keep their ids until `finish`.
class Builder {
 public:
  /// Adds an instruction at the cursor, which is the end unless an `At` says otherwise.
  Id add(Inst inst);

  Inst& operator[](Id id) { return insts_[id]; }
  const Inst& operator[](Id id) const { return insts_[id]; }

  /// The id that the next instruction will get.
  Id size() const { return static_cast<Id>(insts_.size()); }

  /// The instruction after `id` in program order, or no_id.
  Id next(Id id) const { return links_[id].next; }

  /// The instructions in program order, named by their positions.
  std::vector<Inst> finish() &&;

  /// While it lives, instructions go before `position`, or at the end for no_id.
  class At {
   public:
    At(Builder& builder, Id position) : builder_(builder), outer_(std::exchange(builder.cursor_, position)) {}
    At(const At&) = delete;
    At& operator=(const At&) = delete;
    ~At() { builder_.cursor_ = outer_; }

   private:
    Builder& builder_;
    Id outer_;
  };

 private:
  struct Links {
    Id previous;
    Id next;
  };

  std::vector<Inst> insts_;
  std::vector<Links> links_;
  Id first_ = no_id;
  Id last_ = no_id;
  Id cursor_ = no_id;
};

}  // namespace weft::ir
