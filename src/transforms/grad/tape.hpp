// The list of what a function did, and the pass that goes back through it.
//
// Each tracked storage has a slot for its cotangent. A write needs no new one: going back, it takes its part of the
// cotangent out of the slot, and what gathers there afterwards belongs to the elements that it replaced.
#pragma once

#include <deque>
#include <string>

#include "array/saved.hpp"
#include "graph/interpreter.hpp"
#include "transforms/grad/cotangent.hpp"

namespace weft::transforms {

class Tape final : public graph::Interpreter {
 public:
  /// A view of a tracked storage.
  struct Place {
    std::size_t slot;
    array::Layout layout;
    DType type;
  };
  using Places = std::vector<std::optional<Place>>;

  /// Starts to follow `inputs`, each of which is all of a storage that nothing else has.
  explicit Tape(const array::Arrays& inputs);

  /// Nothing if the array is constant.
  std::optional<Place> place_of(const Array& array) const;

  /// After `stop`: each input's gradient, given the cotangents of some places. If `last`, the tape is freed on the way.
  array::Arrays pull_back(const Places& outputs, const array::Arrays& cotangents, bool last);

  array::Arrays process(graph::Call& call) override;
  bool expands(const graph::Primitive& primitive) const override { return primitive.vjp == nullptr; }
  bool differentiates(const Array& array) const override { return place_of(array).has_value(); }
  void overwritten(std::string_view writer, const Array& target) override;

 private:
  struct Entry {
    /// Null for a write by something that is no primitive, which `writer` names.
    const graph::Primitive* primitive;
    graph::Attributes attributes = {};
    std::string writer = {};
    Places inputs = {};
    graph::Forms forms = {};
    /// An operation's outputs have slots that follow one another. A write has none, but a target.
    std::size_t first_output = 0, outputs = 0;
    std::optional<Place> target = {};
    std::vector<array::Saved> saved_inputs = {}, saved_outputs = {};
  };

  std::size_t add_slot(const Array& array);
  void add_write(Entry entry, const Array& target);
  static void undo(const Entry& entry, std::vector<Cotangent>& cotangents);

  std::size_t inputs_;
  graph::Forms slots_;
  std::deque<Entry> entries_;  // they are large, and a vector would copy them to new pages each time that it grew
};

}  // namespace weft::transforms
