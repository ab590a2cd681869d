// The array type.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>
#include <weft/device.hpp>
#include <weft/dtype.hpp>
#include <weft/error.hpp>
#include <weft/scalar.hpp>
#include <weft/shape.hpp>

namespace weft {

class Array;

/// In a subscript, a new axis of extent 1. `none` means the same there.
inline constexpr struct NewAxis {
} newaxis;

/// In a subscript, as many whole axes as the other positions leave.
inline constexpr struct Ellipsis {
} ellipsis;

namespace detail {

struct View;

/// One position of a subscript.
struct Subscript {
  enum class Form : std::uint8_t { integer, slice, new_axis, ellipsis, array };

  template <Position T>
  Subscript(T position) : form(Form::integer), index(AnyInteger<std::int64_t>(position)) {}
  template <std::convertible_to<Slice> T>
  Subscript(const T& range) : form(Form::slice), slice(range) {}
  Subscript(NewAxis) : form(Form::new_axis) {}
  Subscript(std::nullopt_t) : form(Form::new_axis) {}
  Subscript(Ellipsis) : form(Form::ellipsis) {}
  Subscript(const Array& picks) : form(Form::array), array(&picks) {}

  Form form;
  std::int64_t index = 0;
  Slice slice;
  const Array* array = nullptr;
};

}  // namespace detail

/// An n-dimensional array on a device: row-major, counted from 0, with NumPy's view and broadcast rules.
///
/// It is a handle: copies share elements, and `const` protects the handle alone. Reads are lazy and writes are
/// ordered, so a program sees what it would see if each line ran at once. Threads may share arrays that none of
/// them writes.
///
/// The members marked `&&` let go of a temporary early. That is how Weft knows that nobody can read it again.
class Array {
 public:
  /// No array. Anything but assigning to it or asking `has_value()` throws ValueError.
  Array() = default;
  Array(const Array&) = default;
  Array(Array&&) noexcept = default;
  ~Array() = default;

  /// `a = b` rebinds the handle.
  Array& operator=(const Array&) & = default;
  Array& operator=(Array&&) & noexcept = default;

  /// `a(i, all()) = b` writes into `a`, as `assign` does. Assigning to a temporary that shares its elements with no
  /// other array, such as `a + b` or a reshape that had to copy, throws ValueError.
  Array& operator=(const Array& source) &&;
  Array& operator=(Array&& source) &&;  // NOLINT(*-noexcept-move-*): it writes elements
  Array& operator=(Scalar value) &&;

  bool has_value() const { return view_ != nullptr; }
  Shape shape() const;
  /// The step in elements along each axis.
  Shape strides() const;
  std::int64_t size() const;
  int ndim() const;
  DType dtype() const;
  Device device() const;
  /// False for broadcast and `read_only` views, and for views of them.
  bool writable() const;

  /// NumPy's indexing. Integers, Slices, `newaxis` and `ellipsis` give a view. Throws IndexError.
  ///
  /// With arrays of indices or boolean masks among them it gives a copy, but a write to that very temporary, as in
  /// `a(a < 0) = 0` or `a(rows) += b`, goes into `a`. Of repeated indices the last one wins, and bad ones are reported
  /// as by `take`. A mask waits for the device, since its count decides the shape.
  template <class... Index>
  Array operator()(Index... index) const& {  // NOLINT(performance-unnecessary-value-param): most are integers
    if constexpr ((std::is_same_v<Index, Array> || ...)) {
      return select({detail::Subscript(index)...});
    } else {
      return subscript({detail::Subscript(index)...});
    }
  }
  template <class... Index>
  Array operator()(Index... index) && {
    return static_cast<const Array&>(released())(std::move(index)...);
  }

  /// A view with the last two axes swapped. Below rank 2 it changes nothing.
  Array T() const&;
  Array T() && { return static_cast<const Array&>(released()).T(); }

  /// A view whose axis `i` is this array's axis `order[i]`.
  Array permute(const Axes& order) const&;
  Array permute(const Axes& order) && { return static_cast<const Array&>(released()).permute(order); }

  /// The same elements in another shape: a view where NumPy gives one, else a copy. One extent may be -1.
  Array reshape(const Shape& shape) const&;
  Array reshape(const Shape& shape) && { return static_cast<const Array&>(released()).reshape(shape); }

  /// A view of the same bytes as another type. If the sizes differ the last axis, which must be dense, is rescaled.
  Array reinterpret(DType type) const&;
  Array reinterpret(DType type) && { return static_cast<const Array&>(released()).reinterpret(type); }

  /// A view through which nothing can be written.
  Array read_only() const;

  /// The elements converted, never as a view. Floats saturate when they become integers, and NaN gives 0.
  Array astype(DType type) const&;
  Array astype(DType type) && { return static_cast<const Array&>(released()).astype(type); }

  /// A row-major copy.
  Array copy() const;

  /// A copy on another device, or this handle if it is there already.
  Array to(Device target) const;

  /// Writes `source`, broadcast and converted, as if it were read in full first, whatever overlaps. Throws
  /// ValueError for a read-only view. Unlike `=` it takes any temporary, even one that nothing else can see.
  void assign(const Array& source) const&;
  void assign(Array&& source) const&;
  void assign(Scalar value) const&;
  void assign(const Array& source) &&;
  void assign(Array&& source) &&;
  void assign(Scalar value) &&;

  // `a += b` is `a.assign(a + b)`, but throws TypeError where that would turn a float into an integer.
#define WEFT_UPDATE(op)                                                                               \
  Array& operator op(Array other)&;                                                                   \
  Array& operator op(Scalar other)&;                                                                  \
  Array& operator op(Array other)&& { return (shared_temporary() op std::move(other)).write_back(); } \
  Array& operator op(Scalar other)&& { return (shared_temporary() op other).write_back(); }
  WEFT_UPDATE(+=)
  WEFT_UPDATE(-=)
  WEFT_UPDATE(*=)
  WEFT_UPDATE(/=)
  WEFT_UPDATE(%=)
  WEFT_UPDATE(&=)
  WEFT_UPDATE(|=)
  WEFT_UPDATE(^=)
  WEFT_UPDATE(<<=)
  WEFT_UPDATE(>>=)
#undef WEFT_UPDATE

  /// Starts the pending work that gives this array its elements, and returns the same handle.
  Array eval() const&;
  Array eval() && { return static_cast<const Array&>(released()).eval(); }

  /// The only element, converted as by `astype`. Throws ShapeError unless `size()` is 1.
  template <detail::Number T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>);
    return value;
  }

  /// The elements in row-major order, converted on the host as by `astype`.
  template <detail::Number T>
  std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<std::uint8_t> bytes(readable_size(boolean));
      read(bytes.data(), boolean);
      return std::vector<bool>(bytes.begin(), bytes.end());
    } else {
      std::vector<T> values(readable_size(dtype_of<T>));
      read(values.data(), dtype_of<T>);
      return values;
    }
  }

 private:
  friend struct detail::Access;

  Array released() { return std::move(*this); }
  Array& shared_temporary();
  Array& write_back();
  Array select(std::initializer_list<detail::Subscript> index) const;
  Array subscript(std::initializer_list<detail::Subscript> index) const;
  std::size_t readable_size(DType type) const;
  void read(void* host, DType type) const;
  void read_item(void* host, DType type) const;

  std::shared_ptr<const detail::View> view_;
};

/// Is there a byte that both arrays hold? Exact: interleaved views share nothing.
bool shares_memory(const Array& a, const Array& b);

/// Does what `eval()` does for each of the arrays, in fewer launches: those that share pending work get one kernel, and
/// small ones share a launch whatever their shapes.
void eval_together(const std::vector<Array>& arrays);

/// Each array on `target`.
std::vector<Array> to(const std::vector<Array>& arrays, Device target);

/// The elements as NumPy's `str` shows them. Of a large array only the edges are fetched and shown.
std::string to_string(const Array& array);
std::ostream& operator<<(std::ostream& out, const Array& array);

}  // namespace weft
