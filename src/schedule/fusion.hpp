// Turns a pending graph into the straight-line program of one kernel.
#pragma once

#include <span>

#include "array/holds.hpp"
#include "array/node.hpp"
#include "base/function_ref.hpp"

namespace weft::ops {

using array::Formula;
using array::Holds;
using array::Node;
using array::Operand;
using array::Reducer;
using array::Storage;
using array::View;
using array::Walk;
using runtime::DeviceState;

/// What is computed at each point of a shape, as steps that use earlier steps.
///
/// Once it is planned it needs nothing of the graph, and holds what it reads through pending nodes. It is made and
/// destroyed under the device's lock.
class Fusion {
 public:
  using StepId = std::uint16_t;

  struct Step {
    enum class Form : std::uint8_t {
      load,      // stream `index`
      position,  // the offset that stream `index` has reached
      wrapped,   // stream `index`, away from its place by the operands, which are those of a Node that `wraps`
      number,    // numbers()[index]
      apply,     // `formula`
      row        // `reducer` along the last axis, of the operands (element, neutral element)
    };
    Form form;
    DType type;
    std::uint16_t index;
    std::uint16_t first_operand;
    std::uint16_t operand_count;
    Formula formula;
    const Reducer* reducer;

    bool has_stream() const { return form == Form::load || form == Form::position || form == Form::wrapped; }
  };

  /// A walk over the shape through a storage, or through no memory at all.
  struct Stream {
    Walk walk;
    Storage* storage;
    DType type;
    /// It is read elsewhere in its storage than where the walk is.
    bool wraps;
  };

  /// What a stream moves by, beside its stride, each time that the coordinate on a merged axis passes a multiple of
  /// `period`. It is how a stream follows a merge that its own strides do not allow.
  struct Carry {
    std::size_t stream, axis;
    std::int64_t period, step;
  };

  struct Use {
    StepId step;
    DType type;  // to which it is converted
  };

  struct Options {
    /// Buffers that the kernel needs for other things.
    std::int64_t reserved_buffers = 1;
    /// Whether reductions along the last axis may join the kernel.
    bool rows = false;
    /// Whether it may leave one `host` to be computed.
    bool may_be_epilogue = false;
    /// The pending array that the kernel is to compute, if there is one.
    const Storage* root = nullptr;
  };

  /// A step that a kernel stores, and the stream that it writes.
  struct Output {
    StepId step;
    std::size_t stream;
  };

  /// A pending array whose elements are those of these steps, one after another. Most have just one.
  struct Layers {
    Storage* storage;
    SmallVector<StepId, 4> steps;
    /// It has one element for each of the kernel's rows.
    bool is_per_row = false;
  };

  explicit Fusion(const Shape& shape) : shape_(shape) {}

  /// Calls `add_roots` to add what is wanted. Where a node cannot or should not be fused, it is computed, and
  /// `add_roots` is called afresh.
  void plan(DeviceState& device, const Options& options, FunctionRef<void()> add_roots);

  /// A pending array that the fusion loads in row-major order, and whose kernel may take it in. Null if there is none.
  Storage* host() const { return host_; }

  /// Of the nodes that have been taken in for the root, some that others will read too, and that a kernel can store on
  /// its way. Pending nodes and tapes will, and in a dry run so will every handle. It must follow `plan` at once.
  std::vector<Layers> still_wanted(bool is_dry_run) const;

  /// What a kernel takes for the streams and numbers so far.
  std::int64_t buffer_count() const;
  std::int64_t number_bytes() const;

  /// Its shape and its operations, for the profile.
  std::string describe() const;

  /// For a plan that will not be run: it lets go of what it holds, and its nodes do not count as computed once.
  void forget();

  /// The array, broadcast to the shape.
  StepId add(const View& view) { return visit(view, Walk::of(view.layout, shape_.size())); }
  StepId add(const Operand& operand);
  /// The elementwise node, which has this shape, whatever would be done with it inside another.
  StepId add_root(Storage& storage);
  /// The same for a node that is a stack of arrays of this shape. It takes in the stacks under it.
  Layers add_layers(Storage& storage);

  /// A stream that the kernel does not load: its output, say.
  std::size_t add_stream(const Walk& walk, Storage* storage, DType type);
  StepId add_load(const Walk& walk, Storage* storage, DType type);
  StepId add_number(const std::array<Bits, 2>& bits, DType type);

  /// What a reduction folds of each element: the element itself, or a term for each of the reducer's parts.
  SmallVector<Use, 3> add_terms(const Node& reduction, StepId element);

  /// Orders the axes by the stream's strides, largest first, and drops those of extent 1. At least one axis is left.
  /// The last axis stays the last if there are row steps.
  void order_axes(std::size_t leading_stream);

  /// Whether the stream, or every one, runs on from the end of `axis` into the next step of the axis before it.
  bool runs_on(std::size_t stream, std::size_t axis) const;
  bool all_run_on(std::size_t axis) const;

  bool moves_along(std::size_t stream, std::size_t axis) const;

  /// Makes one axis of `axis` and the one before it.
  void merge_axes(std::size_t axis);

  /// Orders the axes, and merges those along which all streams run on, but for the last if there are row steps.
  void simplify_axes(std::size_t leading_stream);

  /// Adds a last axis of extent 1.
  void add_axis();

  const Shape& shape() const { return shape_; }
  std::size_t rank() const { return shape_.size(); }
  std::span<const Step> steps() const { return {steps_.data(), steps_.size()}; }
  std::span<const Stream> streams() const { return {streams_.data(), streams_.size()}; }
  std::span<const Carry> carries() const { return {carries_.data(), carries_.size()}; }
  const Holds& holds() const { return holds_; }
  Walk& walk(std::size_t stream) { return streams_[stream].walk; }
  std::span<const std::array<Bits, 2>> numbers() const { return {numbers_.data(), numbers_.size()}; }

  std::span<const Use> operands(const Step& step) const {
    return {uses_.data() + step.first_operand, step.operand_count};
  }

  bool has_rows() const { return summary_.has_rows; }
  /// The stream whose order matters most: the load of the most elements. `otherwise` if there is none.
  std::size_t heaviest_load(std::size_t otherwise) const;
  /// Whether any step is a large formula, such as a mathematical function.
  bool is_costly() const { return summary_.is_costly; }
  /// The sizes of all the steps' types, added up.
  std::int64_t step_bytes() const { return summary_.bytes; }
  /// A bit for each type that a step has.
  std::uint32_t step_types() const { return summary_.types; }

 private:
  /// A pending array that has been taken in.
  struct Seen {
    Storage* storage;
    StepId step;
    std::uint16_t walk;  // in `walks_`
  };

  /// Of the steps so far, since a launch asks for it many times.
  struct Summary {
    std::int64_t bytes = 0;
    std::uint32_t types = 0;
    bool is_costly = false, has_rows = false;
  };

  void note_seen(Storage& storage, StepId step, const Walk& walk);

  StepId visit(const View& view, const Walk& walk);
  StepId visit_through(Storage& storage, const Walk& walk, const View& operand);
  StepId expand(Storage& storage, const Walk& walk);
  StepId expand_wrapped(Storage& storage, const Walk& walk);
  StepId expand_row(Storage& storage, const Walk& walk);
  bool is_layer(const Storage& storage, const Walk& walk) const;
  Layers layers_seen(Storage& storage) const;
  Layers row_totals_seen(const Seen& seen) const;
  bool ends_with_root(const Storage& storage);
  bool may_fuse(const Storage& storage, const Walk& walk);
  inline StepId add_step(Step::Form form, DType type, std::size_t index, std::span<const Use> operands = {},
                         const Formula& formula = array::identity, const Reducer* reducer = nullptr);
  StepId load_host(const View& view, const Walk& walk);
  StepId refuse(Storage& storage);
  std::int64_t span(std::size_t stream, std::size_t axis) const;
  void remove_axis(std::size_t axis);
  Storage* cheapest_cut() const;

  Shape shape_;
  SmallVector<Step, 48> steps_;
  SmallVector<Use, 80> uses_;
  SmallVector<Stream, 6> streams_;
  SmallVector<std::array<Bits, 2>, 16> numbers_;
  SmallVector<Seen, 16> seen_;
  SmallVector<Walk, 2> walks_;          // few, since most nodes are read alike
  std::vector<const Storage*> ending_;  // which are known to end with the root
  SmallVector<Carry, 2> carries_;
  Holds holds_;
  std::vector<std::string_view> names_;  // of the nodes, if there is a profile
  const Storage* root_ = nullptr;
  Storage* refused_ = nullptr;
  Storage* host_ = nullptr;
  bool host_allowed_ = false;
  bool rows_allowed_ = false;
  std::int64_t layers_ = 1;  // of the root
  Summary summary_;
};

}  // namespace weft::ops
