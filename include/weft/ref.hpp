// Arrays inside a kernel.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <weft/shape.hpp>
#include <weft/value.hpp>

namespace weft {
namespace detail {

struct RefState;
struct RefAccess;

/// The first index of an element, which also notes the line that it stands on.
struct LeadingIndex {
  template <class T>
    requires std::is_convertible_v<const T&, Value>
  LeadingIndex(const T& index, SourceLine line = SourceLine()) : value(index), where(line) {}

  Value value;
  SourceLine where;
};

}  // namespace detail

/// An array as a kernel sees it: any view, indexed by its own shape. Copies share elements.
///
/// Indices are integers from 0 up to the extent. They are checked on `reference`, and everywhere with WEFT_CHECK=1:
/// a bad access is then skipped, and the thread's next host read or `synchronize` throws IndexError.
class Ref {
 public:
  /// Holds the value that was there when it was indexed. Only a temporary stores: after `auto x = a(i)`, `x = ...`
  /// does not compile. A store converts as `astype` does, but an update that would lose a fraction throws TypeError.
  class Element : public Value {
   public:
    Element(const Element&) = default;
    ~Element() = default;

    void operator=(const Value& value) &&;
    /// `a(i) = b(j)` stores too.
    // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it stores, and changes no member
    void operator=(const Element& value) && { std::move(*this) = static_cast<const Value&>(value); }

    void operator+=(const Value& other) && { update(*this + other); }
    void operator-=(const Value& other) && { update(*this - other); }
    void operator*=(const Value& other) && { update(*this * other); }
    void operator/=(const Value& other) && { update(*this / other); }
    void operator%=(const Value& other) && { update(*this % other); }
    void operator&=(const Value& other) && { update(*this & other); }
    void operator|=(const Value& other) && { update(*this | other); }
    void operator^=(const Value& other) && { update(*this ^ other); }
    void operator<<=(const Value& other) && { update(*this << other); }
    void operator>>=(const Value& other) && { update(*this >> other); }

   private:
    friend struct detail::RefAccess;
    Element(const Value& held, std::shared_ptr<const detail::RefState> array, const Value& offset, const Value& valid)
        : Value(held), array_(std::move(array)), offset_(offset), valid_(valid) {}
    void update(const Value& value);

    std::shared_ptr<const detail::RefState> array_;
    Value offset_;
    Value valid_;
  };

  /// The element with one index for each axis. Throws IndexError for any other number of them.
  template <class... Rest>
  Element operator()(const detail::LeadingIndex& first, const Rest&... rest) const {
    return at({first.value, Value(rest)...}, first.where);
  }
  Element operator()(detail::SourceLine where = detail::SourceLine()) const { return at({}, where); }
  /// The same, for a kernel that serves every rank.
  Element at(const Values& index, detail::SourceLine where = detail::SourceLine()) const;

  /// The length of an axis, as i32 or i64. A negative axis counts from the end. A launch throws if it would not fit.
  Value extent(int axis, DType type = i32, detail::SourceLine where = detail::SourceLine()) const;
  int ndim() const;
  DType dtype() const;

 private:
  friend struct detail::RefAccess;
  explicit Ref(std::shared_ptr<const detail::RefState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::RefState> state_;
};

/// An array that the items of a group share. Its elements hold nothing useful until they are written.
Ref local_array(const Shape& shape, DType type, detail::SourceLine where = detail::SourceLine());

/// An array that is one work item's own, and likewise starts unwritten. Unlike Values it can be indexed by a Value.
Ref private_array(const Shape& shape, DType type, detail::SourceLine where = detail::SourceLine());

// Each of these changes an element of an argument or of a local array in one indivisible step, and returns what it
// held before. They take every type but the complex ones, and order no other access.
Value atomic_add(const Ref::Element& element, const Value& value);
Value atomic_min(const Ref::Element& element, const Value& value);
Value atomic_max(const Ref::Element& element, const Value& value);
Value atomic_exchange(const Ref::Element& element, const Value& value);
/// Stores `desired` if the element has the same bits as `expected`.
Value atomic_compare_exchange(const Ref::Element& element, const Value& expected, const Value& desired);

}  // namespace weft
