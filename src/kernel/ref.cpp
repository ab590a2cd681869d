// Indexing, loads, stores and atomics.
#include <limits>
#include <weft/control.hpp>
#include <weft/ref.hpp>

#include "kernel/body_scope.hpp"
#include "trace/tracer.hpp"

namespace weft {

using detail::SourceLine;
using detail::Tracer;
using kernel::LayoutNumber;

struct detail::RefState {
  std::string name;
  std::uint64_t tracer;
  trace::Memory memory;
  kernel::ArrayForm form;
  /// Which of the launch's arrays it is. Any other array is row-major, with the extents `shape`.
  std::optional<std::size_t> position;
  Shape shape;

  std::size_t rank() const { return form.strides.size(); }

  Value extent(std::size_t axis, DType type) const {
    return position ? number(LayoutNumber::Field::extent, axis, type) : trace::constant(shape[axis], type);
  }

  Value offset(const Values& index) const {
    Value sum = position ? number(LayoutNumber::Field::offset, 0, form.index) : trace::constant(0, i32);
    for (std::size_t axis = 0; axis < rank(); ++axis) {
      const Value at = index[axis].astype(form.index);
      const std::int8_t stride = form.strides[axis];
      if (!position) {
        sum = sum * shape[axis] + at;
      } else if (stride == kernel::ArrayForm::any_stride) {
        sum += at * number(LayoutNumber::Field::stride, axis, form.index);
      } else {
        sum += at * stride;
      }
    }
    return sum;
  }

  Value number(LayoutNumber::Field field, std::size_t axis, DType type) const {
    return trace::weak_argument(LayoutNumber{*position, field, axis}.encode(), i32).astype(type);
  }
};

struct detail::RefAccess {
  using Element = Ref::Element;

  static Ref ref(std::shared_ptr<const RefState> state) { return Ref(std::move(state)); }

  static const RefState& usable(const std::shared_ptr<const RefState>& state) {
    const Tracer* tracer = Tracer::current_or_null();
    if (tracer == nullptr) fail<ValueError>("a Ref was used outside the kernel that made it");
    if (!state) tracer->fail<TypeError>("a number argument was used as an array");
    tracer->require_kernel("a Ref");
    if (tracer->serial() != state->tracer) tracer->fail<ValueError>("a Ref was used outside the kernel that made it");
    return *state;
  }

  /// Where only a store or an atomic follows, nothing uses the load, and `simplify` drops it.
  static Element element(const std::shared_ptr<const RefState>& state, const Value& offset, const Value& valid) {
    return {state->memory.load(offset, valid), state, offset, valid};
  }

  static Value converted(const Value& value, DType type) {
    Tracer& tracer = Tracer::current();
    const Term term = tracer.read(value);
    return tracer.wrap(tracer.as(term, type, tracer.operand_type(term).kind > kind_of(type)));
  }

  static void refuse_lossy(const RefState& array, const Value& value, std::string_view what) {
    if (kind_of(value.dtype()) <= kind_of(array.form.type)) return;
    Tracer::current().fail<TypeError>(what, ": a value of type ", value.dtype(), " does not fit ", array.name,
                                      ", which holds ", array.form.type, "; convert it with astype");
  }

  static Value atomic(std::string_view name, const Element& element, ir::Atomic operation, const Value& value,
                      const Value& expected = 0) {
    const RefState& array = usable(element.array_);
    Tracer& tracer = Tracer::current();
    const DType type = array.form.type;
    if (is_complex(type)) tracer.fail<TypeError>(name, ": not defined for ", type, "; reinterpret the array as real");
    if (tracer.context().kernel.memories[array.memory.id()].space == ir::Space::private_) {
      tracer.fail<ValueError>(name, ": a private array is shared with no other item; update it with + and =");
    }
    refuse_lossy(array, value, name);
    Value old = trace::constant(0, type);
    if_(element.valid_, [&] {
      old = operation == ir::Atomic::compare_exchange
                ? array.memory.compare_exchange(element.offset_, converted(expected, type), converted(value, type))
                : array.memory.atomic(operation, element.offset_, converted(value, type));
    });
    return old;
  }
};

using detail::RefAccess;
using detail::RefState;

namespace {

Ref make_array(std::string_view kind, trace::Memory (*allocate)(std::int64_t, DType), const Shape& shape, DType type,
               const SourceLine& where) {
  Tracer& tracer = Tracer::current();
  const std::int64_t count = check_shape(cat(kind, "_array"), shape, type);
  if (count * itemsize(type) > std::numeric_limits<std::int32_t>::max()) {
    tracer.fail<Unsupported>("no device has room for a ", kind, " array of shape ", shape);
  }
  tracer.note_origin(type, where);
  const kernel::ArrayForm form{type, i32, SmallVector<std::int8_t, 8>(shape.size())};
  return RefAccess::ref(std::make_shared<RefState>(RefState{cat("a ", kind, " array of shape ", shape), tracer.serial(),
                                                            allocate(std::max<std::int64_t>(count, 1), type), form,
                                                            std::nullopt, shape}));
}

}  // namespace

Ref kernel::argument_ref(std::size_t position, const ArrayForm& form, std::string name) {
  const trace::Memory memory =
      trace::Memory::buffer(static_cast<std::uint32_t>(first_array_slot + position), form.type);
  return RefAccess::ref(
      std::make_shared<RefState>(RefState{std::move(name), Tracer::current().serial(), memory, form, position, {}}));
}

Ref kernel::number_in_place_of_array() { return RefAccess::ref(nullptr); }

Ref local_array(const Shape& shape, DType type, SourceLine where) {
  return make_array("local", trace::Memory::local, shape, type, where);
}

Ref private_array(const Shape& shape, DType type, SourceLine where) {
  return make_array("private", trace::Memory::private_, shape, type, where);
}

Ref::Element Ref::at(const Values& index, SourceLine where) const {
  const RefState& array = RefAccess::usable(state_);
  Tracer& tracer = Tracer::current();
  if (index.size() != array.rank()) {
    tracer.fail<IndexError>(array.name, " has rank ", array.rank(), ", but was given ", index.size(),
                            index.size() == 1 ? " index" : " indices");
  }
  tracer.note_line(where);
  tracer.note_origin(array.form.type, where);
  tracer.note_origin(array.form.index, where);
  kernel::BodyScope* const scope = kernel::BodyScope::current();
  Value valid = true;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const DType type = index[axis].dtype();
    if (!is_integer(type)) tracer.fail<TypeError>("an index of ", array.name, " must be an integer, not ", type);
    if (scope == nullptr || !scope->checks()) continue;
    const std::string line = trace::describe(where);
    const std::string place = cat("kernel ", quote(tracer.context().kernel.name), line.empty() ? "" : " at " + line,
                                  ": along axis ", axis, " of ", array.name);
    valid = valid && scope->check(place, index[axis], array.extent(axis, array.form.index));
  }
  return RefAccess::element(state_, array.offset(index), valid);
}

Value Ref::extent(int axis, DType type, SourceLine where) const {
  const RefState& array = RefAccess::usable(state_);
  Tracer& tracer = Tracer::current();
  if (type != i32 && type != i64)
    tracer.fail<TypeError>("extent: gives i32 or i64, not ", type, "; convert with astype");
  const int rank = ndim();
  if (axis < -rank || axis >= rank)
    tracer.fail<IndexError>("extent: ", array.name, " has rank ", rank, " and no axis ", axis);
  tracer.note_origin(type, where);
  return array.extent(static_cast<std::size_t>(axis < 0 ? axis + rank : axis), type);
}

int Ref::ndim() const { return static_cast<int>((state_ ? *state_ : RefAccess::usable(state_)).rank()); }

DType Ref::dtype() const { return (state_ ? *state_ : RefAccess::usable(state_)).form.type; }

void Ref::Element::operator=(const Value& value) && {
  const RefState& array = RefAccess::usable(array_);
  array.memory.store(offset_, RefAccess::converted(value, array.form.type), valid_);
}

void Ref::Element::update(const Value& value) {
  RefAccess::refuse_lossy(*array_, value, "an update of an element");
  std::move(*this) = value;
}

Value atomic_add(const Ref::Element& element, const Value& value) {
  return RefAccess::atomic("atomic_add", element, ir::Atomic::add, value);
}

Value atomic_min(const Ref::Element& element, const Value& value) {
  return RefAccess::atomic("atomic_min", element, ir::Atomic::min, value);
}

Value atomic_max(const Ref::Element& element, const Value& value) {
  return RefAccess::atomic("atomic_max", element, ir::Atomic::max, value);
}

Value atomic_exchange(const Ref::Element& element, const Value& value) {
  return RefAccess::atomic("atomic_exchange", element, ir::Atomic::exchange, value);
}

Value atomic_compare_exchange(const Ref::Element& element, const Value& expected, const Value& desired) {
  return RefAccess::atomic("atomic_compare_exchange", element, ir::Atomic::compare_exchange, desired, expected);
}

}  // namespace weft
