#include "ops/elementwise/assign.hpp"

#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>

#include "array/claim.hpp"
#include "base/text.hpp"
#include "ops/index/selection.hpp"
#include "schedule/map.hpp"
#include "schedule/rows.hpp"

namespace weft {
namespace {

using array::View;
using array::view_of;
using ops::Fusion;

/// Whether a kernel could read an element that it has already overwritten. One that is read just where it is written
/// is safe.
bool reads_what_it_writes(const Fusion& fusion, const View& target) {
  const array::Walk written = array::Walk::of(target.layout, fusion.rank());
  return std::ranges::any_of(fusion.streams(), [&](const Fusion::Stream& stream) {
    if (stream.storage == nullptr) return false;
    if (stream.wraps) {
      const auto whole = array::Layout::row_major({stream.storage->bytes() / itemsize(stream.type)});
      return array::may_overlap(*stream.storage, whole, stream.type, target);
    }
    const bool in_place = stream.storage == target.storage.get() && stream.type == target.type &&
                          stream.walk.same(written, fusion.rank());
    return !in_place && array::may_overlap(*stream.storage, stream.walk.over(fusion.shape()), stream.type, target);
  });
}

/// `source` without the leading axes of extent 1 that the target lacks, which NumPy allows too.
Array fitted(Array source, const Shape& target) {
  const Shape given = view_of(source, "assign").shape();
  while (view_of(source).layout.rank() > target.size() && view_of(source).shape()[0] == 1)
    source = std::move(source)(0);
  if (!broadcasts_to(view_of(source).shape(), target)) {
    fail<ShapeError>("assign: a source of shape ", given, " does not broadcast to the target's ", target);
  }
  return source;
}

/// It takes the source by value, so that an expression that nobody else holds is gone before the target's pending
/// readers are computed, and is not among them.
void store(const Array& destination, Array source) {
  const View& target = view_of(destination);
  runtime::DeviceState& device = target.device();
  const array::Claim claim{&destination, &source};
  if (target.layout.size() == 0) return;
  target.storage->compute();

  Fusion fusion(target.shape());
  Fusion::StepId root = 0;
  fusion.plan(device, {.rows = ops::rows_may_fuse(device.target, target.shape())},
              [&] { root = fusion.add(view_of(source)); });
  if (reads_what_it_writes(fusion, target)) {
    fusion.forget();
    store(destination, source.copy().eval());
    return;
  }
  const auto store_in = [&](const View& out) {
    const std::size_t output =
        fusion.add_stream(array::Walk::of(out.layout, fusion.rank()), out.storage.get(), out.type);
    ops::Launch launch(device, "assign");
    launch.depends_on(root);
    ops::run_map(launch, fusion, output, [&](ops::FusedCode::Point& point) { return point[root]; });
  };
  if (view_of(source).storage->pending) source = Array();
  if (!target.storage->prepare_write(&fusion.holds())) {
    // Another thread has yet to read the target. This one lets go of its own operands before it waits.
    const Array staged = array::allocate("assign", target.shape(), target.type, device);
    store_in(view_of(staged));
    fusion = Fusion(target.shape());
    store(destination, staged);
    return;
  }
  store_in(target);
}

void write(const Array& destination, Array source) {
  const View& target = view_of(destination, "assign");
  source = fitted(std::move(source), target.shape());
  array::check_device("assign", target.device(), view_of(source));
  array::check_writable("assign", target);
  if (array::listener() == nullptr && !array::is_watched(destination, source))
    return store(destination, std::move(source));
  array::Arrays inputs{destination, Array()};
  inputs[1] = std::move(source);
  graph::apply(ops::assign_primitive, {}, std::move(inputs));
}

Array element_for(const Array& target, const Scalar& value) {
  const DType type = view_of(target, "assign").type;
  check_fits("assign", value, type);
  return full({}, value, type, target.device());
}

Array& update(Array& target, std::string_view name, Array result) {
  if (kind_of(result.dtype()) > kind_of(target.dtype())) {
    fail<TypeError>(name, ": the result is ", result.dtype(), " and the array ", target.dtype(),
                    "; use assign if the conversion is wanted");
  }
  if (result.shape() != target.shape()) {
    fail<ShapeError>(name, ": the result has shape ", result.shape(), " and the array ", target.shape());
  }
  write(target, std::move(result));
  return target;
}

}  // namespace

const graph::Primitive ops::assign_primitive({
    .name = "assign",
    .infer = [](const graph::Call& /*call*/) { return graph::Forms(); },
    .run =
        [](graph::Call& call) {
          store(call.inputs[0], std::move(call.inputs[1]));
          return array::Arrays();
        },
    .jvp =
        [](const graph::Forward& forward) {
          forward.tangents[1].has_value() ? forward.tangents[0].assign(forward.tangents[1])
                                          : forward.tangents[0].assign(0);
          return array::Arrays();
        },
    .vjp = [](const graph::Backward& back) { return array::Arrays{Array(), back.cotangents[0]}; },
    .keep = graph::Keep::nothing,
    .batch =
        [](const graph::Batched& batch) {
          batch.inputs[0].assign(batch.aligned(1, batch.call.view(0).layout.rank()));
          return array::Arrays();
        },
    .writes = graph::first_input,
    .traits = {.replays = true},
});

void Array::assign(const Array& source) const& { write(*this, source); }

void Array::assign(Array&& source) const& {
  const Array self = *this;  // in case the source is this very handle
  write(self, std::move(source));
}

void Array::assign(Scalar value) const& { write(*this, element_for(*this, value)); }

void Array::assign(const Array& source) && { std::move(*this).assign(Array(source)); }

void Array::assign(Array&& source) && {
  const ops::Selection* const selection = ops::selection_behind(*this);
  if (selection == nullptr) {
    assign(std::move(source));
    return;
  }
  // The handle is given a pending array of the new elements first, so that the old ones are never read.
  const ops::Selection chosen = *selection;
  *this = broadcast_to(fitted(std::move(source), shape()), shape()).astype(dtype());
  chosen.write(*this);
}

void Array::assign(Scalar value) && { std::move(*this).assign(element_for(*this, value)); }

Array& Array::write_back() {
  if (const ops::Selection* const selection = ops::selection_behind(*this)) selection->write(*this);
  return *this;
}

Array& Array::shared_temporary() {
  if (ops::selection_behind(*this) != nullptr) return *this;
  if (!view_of(*this, "assign").storage->exposed && array::is_sole_handle(*this)) {
    fail<ValueError>(
        "assign: the target is a temporary that shares its elements with no other array, so the write would "
        "be lost; name it first");
  }
  return *this;
}

Array& Array::operator=(const Array& source) && {  // NOLINT(bugprone-unhandled-self-assignment): it writes elements
  std::move(shared_temporary()).assign(source);
  return *this;
}

Array& Array::operator=(Array&& source) && {  // NOLINT(*-noexcept-move-*,bugprone-exception-escape)
  std::move(shared_temporary()).assign(std::move(source));
  return *this;
}

Array& Array::operator=(Scalar value) && {
  std::move(shared_temporary()).assign(value);
  return *this;
}

// The result is made in a statement of its own, so that `other` is let go before the write.
#define WEFT_UPDATE(op, function)                     \
  Array& Array::operator op(Array other)& {           \
    Array result = function(*this, std::move(other)); \
    return update(*this, #op, std::move(result));     \
  }                                                   \
  Array& Array::operator op(Scalar other)& { return update(*this, #op, function(*this, other)); }
WEFT_UPDATE(+=, add)
WEFT_UPDATE(-=, subtract)
WEFT_UPDATE(*=, multiply)
WEFT_UPDATE(/=, divide)
WEFT_UPDATE(%=, remainder)
WEFT_UPDATE(&=, bitwise_and)
WEFT_UPDATE(|=, bitwise_or)
WEFT_UPDATE(^=, bitwise_xor)
WEFT_UPDATE(<<=, bitwise_left_shift)
WEFT_UPDATE(>>=, bitwise_right_shift)
#undef WEFT_UPDATE

}  // namespace weft
