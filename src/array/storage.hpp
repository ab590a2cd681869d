// What stands behind an Array: a view of a storage, which holds either a buffer or the recipe for one.
//
// Unless a function says otherwise, its caller holds the lock of the arrays' device, or a Claim on them.
#pragma once

#include <atomic>
#include <forward_list>
#include <memory>
#include <span>
#include <string_view>
#include <weft/array.hpp>

#include "array/layout.hpp"
#include "array/overlap.hpp"
#include "base/function_ref.hpp"
#include "runtime/buffer.hpp"

namespace weft::array {

using runtime::DeviceState;
struct Node;
struct Operand;
struct Saver;
class Holds;

class Storage : public std::enable_shared_from_this<Storage> {
 public:
  explicit Storage(DeviceState& owner);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  /// Takes the lock itself.
  ~Storage();

  /// Computes the elements, if they are pending, or waits for the thread that is doing so. The caller has a share of
  /// it.
  void compute();
  /// The same with `how` in place of the node's own way.
  void compute(FunctionRef<void()> how);
  /// Takes the elements that a kernel has computed along the way, unless it has them or another thread is at it.
  void fill(runtime::Buffer elements);

  /// Computes the elements and every pending result that reads them, so that they may change. It also waits for
  /// other threads' kernels that are planned to read them. A caller that has planned one itself must not, since two
  /// such threads could wait for each other: it gets false instead.
  bool prepare_write(const Holds* own = nullptr);
  /// Notes that other code knows of the buffer, so that another storage may come to hold the same memory.
  void expose();

  /// Of the elements, computed or not.
  std::int64_t bytes() const;

  /// Goes up with each new Listener, which can so tell the storages that are newer than itself.
  static constinit inline std::atomic<std::uint64_t> epoch = 0;

  DeviceState& device;
  const std::uint64_t birth = epoch.load(std::memory_order_relaxed);
  /// Whose share of the lock guards it: see `claim.hpp`.
  std::atomic<std::size_t> seat = device.is_shared ? own_seat() : 0;
  runtime::Buffer buffer;
  std::unique_ptr<Node> pending;
  /// The operands of pending nodes that read this storage, linked through themselves.
  Operand* readers = nullptr;
  Saver* savers = nullptr;
  /// It stands for elements that only a listener knows of. See `placeholder`.
  bool is_placeholder = false;
  /// It has no memory, and its element k is k. Only nodes hold views of such a storage.
  bool counts = false;
  std::atomic<bool> exposed = false;  // shares_memory reads it without the lock
  /// While there are any, the elements may change unseen, so whatever reads them is computed at once.
  int outside_writers = 0;
  /// How many Listeners track it, and one more for a placeholder.
  std::atomic<int> listeners = 0;
  /// What they keep beside it, such as its tangent.
  std::forward_list<Array> companions;
  /// If it has room to grow: the view of all that is in use. No view reaches the rest.
  std::unique_ptr<Layout> filled;
  /// Set for pinned memory that only Weft can write, so that an upload may go on reading it. It holds the end of the
  /// last such upload, which a write waits for.
  std::unique_ptr<runtime::FencePtr> upload;

 private:
  friend class Holds;

  bool is_being_computed_ = false;
  /// How often Holds have it. While any has, it keeps itself alive.
  int holds_ = 0;
  std::shared_ptr<Storage> self_;
};

}  // namespace weft::array

namespace weft::detail {

struct View {
  std::shared_ptr<array::Storage> storage;
  array::Layout layout;
  DType type;
  bool writable;
  /// It is, or is a view of, what a `custom_vjp` gave its function, and not a handle that the function captured.
  bool is_argument = false;

  runtime::DeviceState& device() const { return storage->device; }
  const Shape& shape() const { return layout.shape; }
};

}  // namespace weft::detail

namespace weft::array {

using detail::View;

/// What is known of an array before its elements are.
struct Form {
  Shape shape;
  DType type;
  DeviceState* device;

  static Form of(const View& view) { return {view.shape(), view.type, &view.device()}; }
  /// That of all the view's storage as a row-major array of the view's type. It takes the lock itself.
  static Form of_storage(const View& view);

  bool operator==(const Form&) const = default;
};

[[noreturn]] void fail_no_array(std::string_view operation);

/// Needs no lock. Throws ValueError, naming `operation`, for a handle that holds no array.
inline const View& view_of(const Array& array, std::string_view operation = "Array") {
  const View* const view = detail::Access::view(array).get();
  if (view == nullptr) fail_no_array(operation);
  return *view;
}

/// Needs no lock.
Array make_array(View view);
/// Another view of the same storage. Needs no lock.
Array with_layout(const View& view, Layout layout);

/// Whether nothing else has the array's view or its storage.
bool is_sole_handle(const Array& array);

/// `array` if it alone holds its storage and is all of it in row-major order, else a copy that does. It takes the lock
/// itself.
Array owned(Array array);

/// All of the view's storage, as `Form::of_storage` describes it.
Array whole_storage(const View& view);

/// A row-major array of a new storage that has this buffer.
Array adopt(const Form& form, runtime::Buffer buffer);

/// A new row-major array whose elements are not set. It checks the shape, and takes the lock itself.
Array allocate(std::string_view operation, const Shape& shape, DType type, DeviceState& device);

/// Throws DeviceError unless the view is on `device`.
void check_device(std::string_view operation, DeviceState& device, const View& view);

/// Throws ValueError for a read-only view.
void check_writable(std::string_view operation, const View& view);

/// The memory of an array that a kernel will read, computed if need be.
runtime::Block for_reading(const Array& array);
/// The memory of one that it will write. Throws ValueError for a read-only view.
runtime::Block for_writing(std::string_view operation, const Array& array);

/// The view's count of elements. Throws OutOfMemory unless the host could hold so many of `type`. Needs no lock.
std::size_t size_on_host(std::string_view operation, const View& view, DType type);

/// False only if no byte is in both.
bool may_overlap(const Storage& a, const Layout& a_layout, DType a_type, const View& b);
inline bool may_overlap(const View& a, const View& b) { return may_overlap(*a.storage, a.layout, a.type, b); }

/// The type in which a kernel can index the view's elements.
inline DType index_type(const View& view) {
  const std::int64_t size = view.layout.size();
  return size == 0 ? i32 : index_type(std::max(view.layout.highest(), size), view.type);
}

}  // namespace weft::array
