// The function runs once, on placeholders of one example's shapes. Each storage that differs between the examples has
// a companion with a further first axis, and is dense within an example. So a view needs only a stride in front.
#include <algorithm>
#include <weft/creation.hpp>
#include <weft/manipulation.hpp>
#include <weft/profile.hpp>
#include <weft/transforms.hpp>

#include "array/when_to_store.hpp"
#include "base/text.hpp"
#include "graph/interpreter.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;

constexpr std::string_view left_over =
    "an array that was made inside a function of vmap has been kept, and has no elements; return it among the results";

[[noreturn]] void refuse_write() {
  fail<ValueError>(
      "vmap: the function writes batched values to an array that outlives the call, where each position "
      "would overwrite the others; return them among the results");
}

Array with_dense_examples(Array batch) {
  array::Layout example = view_of(batch).layout;
  example.shape.erase(example.shape.begin());
  example.strides.erase(example.strides.begin());
  return example.is_dense() ? std::move(batch) : batch.copy();
}

class Batcher final : public graph::Interpreter {
 public:
  explicit Batcher(std::int64_t size) : size_(size) {}

  /// One example of `batch`. Only those around this may be listening.
  Array example_of(Array batch, const array::Form& form) {
    Array example = array::placeholder(form, left_over);
    track(example, 0, with_dense_examples(std::move(batch)));
    return example;
  }

  /// The array for all examples, or `Array()` if they share it.
  Array batch_of(const Array& example) const {
    const Array* const whole = companion_of(example);
    if (whole == nullptr) return {};
    const array::View &all = view_of(*whole), &view = view_of(example);
    const std::int64_t from = itemsize(all.type), to = itemsize(view.type);
    if (all.layout.offset * from % to != 0 || all.layout.strides[0] * from % to != 0)
      fail<ShapeError>("reinterpret: a batch of ", all.type, " cannot be seen as ", view.type,
                       ": it would not be aligned; copy() it");
    array::Layout layout = view.layout;
    layout.shape.insert(layout.shape.begin(), size_);
    layout.strides.insert(layout.strides.begin(), all.layout.strides[0] * from / to);
    layout.offset += all.layout.offset * from / to;
    check_shape("vmap", layout.shape, view.type);
    return array::make_array({all.storage, std::move(layout), view.type, view.writable});
  }

  /// Whether the function has kept an array that became batched by a write, and so has the wrong elements. It must
  /// have returned.
  bool has_kept_written() const {
    return std::ranges::any_of(written_, [](const std::weak_ptr<array::Storage>& each) {
      const std::shared_ptr<array::Storage> storage = each.lock();
      if (!storage || storage->is_placeholder) return false;  // whoever made that sees to it
      const runtime::Lock lock = storage->device.lock();
      return storage->listeners == 0 && storage->savers == nullptr && !array::is_held_by_readers_alone(*storage, 1);
    });
  }

  Arrays process(graph::Call& call) override {
    graph::Batched batch{call, {}, {}, size_};
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.writes(i) && !find(call.inputs[i])) make_batched(call.inputs[i]);
    }
    for (const Array& input : call.inputs) {
      const Array all = batch_of(input);
      batch.is_batched.push_back(all.has_value());
      batch.inputs.push_back(all.has_value() ? all : input);
    }
    const graph::Primitive& primitive = *call.primitive;
    const bool has_rule = primitive.batch != nullptr && size_ > 0;
    Arrays results = has_rule ? primitive.batch(batch) : in_a_loop(batch);
    if (results.size() != call.results.size()) {
      const array::Pause pause(this);
      results = primitive.expand(call);
      for (Array& result : results) result = array::owned(std::move(result));
      return results;
    }
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = example_of(std::move(results[i]), call.results[i]);
    return results;
  }

  bool expands(const graph::Primitive& primitive) const override { return primitive.batch == nullptr; }
  bool hides(const Array& array) const override { return find(array).has_value(); }

  void read_on_host(const Array& array) override {
    fail<ValueError>("vmap: the function reads a batched array of shape ", array.shape(),
                     " on the host, or makes one whose shape depends on its elements; use where in place of a branch "
                     "or a mask, or return the array and read it outside");
  }

  void overwritten(std::string_view writer, const Array& target) override {
    if (find(target)) fail<ValueError>("vmap: a write by ", writer, " cannot be batched; use assign or a Kernel");
  }

  void loses(std::string_view /*why*/) override {
    fail<ValueError>(
        "vmap: a batched array goes to code that cannot be batched, such as another process or a "
        "custom_vjp that captures it; pass it as an input, or return it and do that outside");
  }

  void draws(const std::uint64_t* /*birth*/) override {
    fail<ValueError>(
        "vmap: the function draws from an Rng, which would give each position the same numbers; batch "
        "keys and use keyed_uniform, or draw outside and pass the array in");
  }

 private:
  /// Gives each example its own copy of the target's storage.
  void make_batched(const Array& target) {
    if (!is_newer(target) || view_of(target).storage->exposed) refuse_write();
    const Array whole = array::whole_storage(view_of(target));
    track(target, 0, broadcast_to(whole.reshape({1, whole.size()}), {size_, whole.size()}).copy());
    written_.push_back(view_of(target).storage);
  }

  static Arrays in_a_loop(const graph::Batched& batch) {
    const graph::Call& call = batch.call;
    const ProfileRegion region("vmap's loop over " + call.primitive->label_of(call.attributes));
    Arrays results;
    for (const graph::Form& form : call.results)
      results.push_back(empty(batch.with_batch(form.shape), form.type, detail::Access::device(*form.device)));
    for (std::int64_t position = 0; position < batch.size; ++position) {
      graph::Call one = call;
      for (std::size_t i = 0; i < one.inputs.size(); ++i) {
        if (batch.is_batched[i]) one.inputs[i] = batch.inputs[i](position);
      }
      const Arrays found = graph::dispatch(one);
      for (std::size_t i = 0; i < found.size(); ++i) results[i](position).assign(found[i]);
    }
    return results;
  }

  std::int64_t size_;
  std::vector<std::weak_ptr<array::Storage>> written_;
};

Arrays run_batched(const ArrayFunction& f, const std::vector<std::optional<int>>& in_axes, Arrays inputs) {
  if (!in_axes.empty() && in_axes.size() != inputs.size())
    fail<ValueError>("vmap: there are ", inputs.size(), " inputs, but ", in_axes.size(), " axes were given");
  std::vector<std::size_t> batched;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::size_t rank = view_of(inputs[i], "vmap").layout.rank();
    const std::optional<int> axis = in_axes.empty() ? 0 : in_axes[i];
    if (!axis) continue;
    if (rank == 0) fail<ShapeError>("vmap: input ", i, " has no axis to run along; give none as its axis to share it");
    inputs[i] = moveaxis(inputs[i], static_cast<int>(check_axis("vmap", *axis, rank)), 0);
    batched.push_back(i);
    const std::int64_t size = inputs[batched[0]].shape()[0];
    if (inputs[i].shape()[0] != size)
      fail<ShapeError>("vmap: input ", batched[0], " has ", size, " positions, but input ", i, " has ",
                       inputs[i].shape()[0]);
  }
  if (batched.empty()) fail<ValueError>("vmap: no input has an axis to run along");

  const std::int64_t size = inputs[batched[0]].shape()[0];
  Batcher batcher(size);
  for (const std::size_t i : batched) {
    const array::Pause pause(batcher.outer());
    array::Form form = array::Form::of(view_of(inputs[i]));
    form.shape.erase(form.shape.begin());
    inputs[i] = batcher.example_of(inputs[i], form).read_only();
  }
  Arrays results = f(inputs);
  {
    const array::Pause pause(batcher.outer());
    for (Array& result : results) {
      Shape shape = view_of(result, "vmap").shape();
      shape.insert(shape.begin(), size);
      const Array all = batcher.batch_of(result);
      result = all.has_value() ? all : broadcast_to(result, shape);
    }
  }
  batcher.stop();
  for (Array& result : results) result = array::owned(std::move(result));
  if (!array::is_capturing() && batcher.has_kept_written()) refuse_write();
  return results;
}

}  // namespace

ArrayFunction vmap(ArrayFunction f, std::vector<std::optional<int>> in_axes) {
  if (!f) fail<ValueError>("vmap: the function is empty");
  return [f = std::move(f), in_axes = std::move(in_axes)](const Arrays& inputs) {
    return run_batched(f, in_axes, inputs);
  };
}

}  // namespace weft
