// The list of what a function did, and the pass that goes back through it.
//
// Each tracked storage has a slot for its cotangent. A write needs no new one: going back, it takes its part of the
// cotangent out of the slot, and what gathers there afterwards belongs to the elements that it replaced.
#pragma once

#include <string>

#include "transforms/grad/cotangent.hpp"
#include "transforms/grad/lazy_rules.hpp"
#include "transforms/grad/saved.hpp"

namespace weft::transforms {

class Tape final : public array::Recorder {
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

  void deferred(const array::Deferred& what, std::span<const array::Input> inputs, const Array& result) override;
  void ran(const array::Operation& operation, const array::Arrays& outputs) override;
  void writes(std::string_view writer, const Array& target, const Array* source) override;
  void loses(std::string_view why) override;

 private:
  struct Entry {
    std::string name;
    Places inputs;
    /// An operation's outputs have slots that follow one another. A write has none, but a target.
    std::size_t first_output = 0, outputs = 0;
    std::optional<Place> target = {};
    /// An operation that has none has no derivative, and neither has a write without an input.
    array::Pullback pullback = {};
    std::vector<Saved> saved_inputs = {}, saved_outputs = {};
  };

  std::size_t add_slot(const Array& array);
  void add_operation(Entry entry, std::span<const Array> outputs, bool keeps_outputs);
  static void undo_operation(const Entry& entry, std::vector<Cotangent>& cotangents);
  static void undo_write(const Entry& entry, std::vector<Cotangent>& cotangents);

  std::size_t inputs_;
  std::vector<Contents> slots_;
  std::vector<Entry> entries_;
};

}  // namespace weft::transforms
