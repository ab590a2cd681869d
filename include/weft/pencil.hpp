// Arrays that are split among the ranks of an MPI communicator, and their transforms. Link to Weft::pencil.
//
// Every rank must make the calls that are marked collective, in the same order. If such a call fails on any rank, or
// the ranks' arguments differ, it throws the same error on all of them. As with MPI's own collectives, one thread at a
// time may use a communicator. A process that no launcher started need not start MPI.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <numbers>
#include <string>
#include <vector>
#include <weft/weft.hpp>

namespace weft::pencil {
namespace detail {
struct Access;
struct ArrayState;
struct DecompositionState;
struct PlanState;
}  // namespace detail

/// The indices from `start` up to but without `stop`.
struct Range {
  std::int64_t start, stop;

  operator Slice() const { return {start, stop}; }
  bool operator==(const Range&) const = default;
};

/// Which block of a global shape each rank holds. A cheap handle.
class Decomposition {
 public:
  /// Collective. The ranks fill `process_grid` in row-major order, and its axis `i` splits the array's axis `split[i]`
  /// into runs whose lengths differ by 1 at most. One split axis gives slabs, and two give pencils. An empty grid is
  /// chosen. Throws ShapeError or IndexError, and ValueError for a grid that does not match.
  Decomposition(MPI_Comm communicator, const Shape& global, const Axes& split, const Shape& process_grid = {});

  const Shape& global_shape() const;
  const Axes& split_axes() const;
  const Shape& process_grid() const;

  /// The shape of this rank's block, which may be empty.
  Shape local_shape() const;
  /// The global indices that this rank holds along `axis`, or that another does. Throws IndexError.
  Range range(int axis) const;
  Range range(int axis, int rank) const;

  int rank() const;
  int ranks() const;
  /// Where this rank stands in the process grid.
  Shape grid_position() const;
  /// This rank's part of `points`, the coordinates of the whole array along `axis`, in a shape that broadcasts against
  /// its block. Throws ShapeError unless that is a vector with one for each index.
  Array coordinates(int axis, const Array& points) const;

 private:
  friend struct detail::Access;
  explicit Decomposition(std::shared_ptr<const detail::DecompositionState> state) : state_(std::move(state)) {}
  std::shared_ptr<const detail::DecompositionState> state_;
};

/// One rank's block of a global array. A handle, like Array.
class PencilArray {
 public:
  /// No array. Anything but assigning to it or asking `has_value()` throws ValueError.
  PencilArray() = default;

  /// An array whose elements are not set. `memory_order` lists the axes from the outermost in memory to the innermost;
  /// by default it is row-major.
  PencilArray(const Decomposition& decomposition, DType type, Device device = default_device(),
              const Axes& memory_order = {});

  /// The array of which `local`, any view or expression, is this rank's block. Throws ShapeError if it cannot be.
  PencilArray(const Decomposition& decomposition, const Array& local);

  bool has_value() const { return state_ != nullptr; }
  /// A writable view, whose axes are in the global order whatever the memory order.
  Array local() const;
  /// The global indices that `local()` holds.
  Range range(int axis) const;
  const Shape& global_shape() const;
  const Decomposition& decomposition() const;

  /// A copy in memory of its own. A plan takes copies of its arrays as it does those.
  PencilArray copy() const;

  /// Collective. The whole array, on every rank.
  Array gather() const;
  /// Collective. The whole array on rank `root`, and no array on the others.
  Array gather(int root) const;
  /// Collective. Sets the elements to those of rank `root`'s `whole`, which has the global shape and this array's type
  /// and device. The other ranks' `whole` is ignored.
  void scatter(const Array& whole, int root = 0) const;

 private:
  friend struct detail::Access;
  explicit PencilArray(std::shared_ptr<const detail::ArrayState> state) : state_(std::move(state)) {}
  std::shared_ptr<const detail::ArrayState> state_;
};

/// How a global transpose moves its data: by a message to each peer, sent as soon as it is packed, or by MPI's
/// all-to-all. Either way, one round of messages travels while the next is prepared.
enum class Method : std::uint8_t { point_to_point, all_to_all };

/// Collective. The global transpose: copies `source` to `target`, which has the same communicator, global shape, type
/// and device, and any decomposition and memory order.
void transpose(const PencilArray& source, const PencilArray& target, Method method = Method::point_to_point);

// Collective. Each reduces the whole array to one of rank 0, with the same bits on all ranks whose devices are alike.
// Types, NaN and empty arrays are treated as by the functions of these names for an Array.
Array sum(const PencilArray& x);
Array prod(const PencilArray& x);
Array mean(const PencilArray& x);
Array min(const PencilArray& x);
Array max(const PencilArray& x);
Array all(const PencilArray& x);
Array any(const PencilArray& x);

/// Collective. This rank's block, with `widths[axis]` more elements on both sides of each axis, corners included. They
/// come from whichever ranks hold them. Past the array's ends they wrap around if `periodic`, and are 0 otherwise.
/// An empty block gets its halo too. Throws ShapeError unless there is a width from 0 to 2^20 for each axis.
Array with_halo(const PencilArray& x, const Shape& widths, bool periodic = true);

/// Collective. For a loss that has the same value on every rank, the gradient by this rank's `parameters`. Those named
/// in `shared` are the same on all ranks, and get the sum of all ranks' gradients. Within it, gradients pass through
/// `Plan::forward(local)`, `Plan::inverse(local)`, `transpose`, `with_halo`, `sum` and `mean`; within
/// `weft::value_and_grad` those throw. Throws ValueError if the ranks' losses differ.
std::pair<Array, Tree> value_and_grad(MPI_Comm communicator, const std::function<Array(const Tree&)>& loss,
                                      const Tree& parameters, const std::vector<std::string>& shared = {});

// For training on many ranks, each with its own examples. The ranks' trees must have the same names, shapes and types.

/// Collective. Rank `root`'s arrays, on the devices of this rank's.
Tree broadcast(MPI_Comm communicator, const Tree& arrays, int root = 0);

/// Collective. The mean of the ranks' floating arrays, such as gradients, with the same bits on all. A rank's
/// `weight` is the number of its examples, if those differ. Arrays of other types, such as generators, stay as they
/// are.
Tree mean_over_ranks(MPI_Comm communicator, const Tree& arrays, double weight = 1);

/// Collective. Each rank writes its block of one npy file, which all must reach by `path`. A save that fails leaves the
/// old file whole.
void save(const std::filesystem::path& path, const PencilArray& x);
/// Collective. Each rank reads its block of an npy file of the decomposition's global shape, whoever wrote it.
PencilArray load(const std::filesystem::path& path, const Decomposition& decomposition,
                 Device device = default_device());

/// Collective. The same for a dataset of an HDF5 file, whose other datasets stay.
void save_hdf5(const std::filesystem::path& path, const std::string& dataset, const PencilArray& x);
PencilArray load_hdf5(const std::filesystem::path& path, const std::string& dataset, const Decomposition& decomposition,
                      Device device = default_device());

/// What a plan does along one axis. The cosine and sine transforms are those of `fft::dct` and `fft::dst`.
enum class Transform { none, fft, rfft, dct1, dct2, dct3, dct4, dst1, dst2, dst3, dst4 };

struct Options {
  /// Its axis `i` splits the input's axis `i`, so it has fewer axes than the array. Empty: it is chosen.
  Shape process_grid = {};
  bool in_place = false;
  Method method = Method::point_to_point;
  /// The extents of more axes, which come before the others in the arrays, and are neither split nor transformed.
  Shape batch = {};
  /// Lets the output's memory order be the fastest one. Without it that is row-major, as the input's always is.
  bool permute_output = true;
};

/// What one stage of a plan has cost this rank: its transforms, and the global transpose after them.
struct StageReport {
  Axes axes;  ///< of the arrays, that it transforms
  /// Before an exchange a GPU is not waited for, so what is left of its transform counts as packing.
  double transform_seconds = 0;
  double packing_seconds = 0;  ///< unpacking and copies to and from the host too
  double mpi_seconds = 0;
  std::int64_t bytes_sent = 0;
  std::int64_t messages_sent = 0;
};

/// The stages of each direction, in the order in which they run.
struct Report {
  std::vector<StageReport> forward, inverse;
};

/// One transform along each axis of a distributed array. Forward is unscaled, as NumPy's and SciPy's are, and inverse
/// undoes it. A handle.
class Plan {
 public:
  /// Collective. `global` has two axes or more, and `type`, the input's, is f32, f64, c64 or c128. rfft may stand on
  /// the last axis of a real input. Throws ShapeError, TypeError or ValueError otherwise.
  Plan(MPI_Comm communicator, const Shape& global, const std::vector<Transform>& transforms, DType type,
       Device device = default_device(), const Options& options = {});

  /// With `in_place` both are views of one allocation, and a transform overwrites its source. Without it the source is
  /// left as it was.
  struct Buffers {
    PencilArray input;
    PencilArray output;
  };
  Buffers allocate() const;
  PencilArray allocate_input() const;
  PencilArray allocate_output() const;

  /// Collective. They take any arrays of the plan's decompositions, allocate nothing for the plan's own, and have
  /// finished when they return. Throws ValueError for an array of another decomposition.
  void forward(const PencilArray& input, PencilArray& output) const;
  void inverse(const PencilArray& output, PencilArray& input) const;

  /// Collective. From any expression of this rank's block shape, into a new array.
  PencilArray forward(const Array& local) const;
  PencilArray inverse(const Array& local) const;

  /// Their grids leave out the axes of extent 1.
  const Decomposition& input_decomposition() const;
  const Decomposition& output_decomposition() const;

  /// The wavenumbers of this rank's block of the output along `axis` of `global`, for a domain of that `length`, in a
  /// shape that broadcasts against the block. Throws IndexError, and ValueError if the axis is not transformed.
  Array wavenumbers(int axis, double length = 2 * std::numbers::pi) const;

  /// Totals since the plan was made, or since `reset_report`.
  Report report() const;
  void reset_report() const;

 private:
  detail::PlanState& state() const;
  std::shared_ptr<detail::PlanState> state_;
};

}  // namespace weft::pencil
