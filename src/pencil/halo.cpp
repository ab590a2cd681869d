// Halos are filled an axis at a time, each with the halos of the axes before it, so that corners need no messages of
// their own. The adjoint goes the other way, and adds each halo to the elements that it came from.
#include <algorithm>
#include <climits>

#include "pencil/gradient.hpp"
#include "pencil/state.hpp"

namespace weft::pencil {
namespace {

/// A run of one rank's elements along an axis, which another, or the same, has in its halo. Ranks are counted along the
/// line of the grid that splits the axis, and positions in a block with its halo.
struct Segment {
  struct End {
    int rank;
    std::int64_t position;
  };
  End from, to;
  std::int64_t count;
};

/// One axis of the exchange, on one rank.
class Swap {
 public:
  /// Collective.
  Swap(const Opened& x, int axis, const Shape& widths, bool periodic) : team_(x.team), axis_(axis) {
    const auto grid_axis = static_cast<std::size_t>(std::ranges::find(x.blocks.split, axis) - x.blocks.split.begin());
    const bool is_split = grid_axis < x.blocks.grid.size();
    const int stride = is_split ? x.blocks.stride(grid_axis) : 1;
    ranks_ = is_split ? static_cast<int>(x.blocks.grid[grid_axis]) : 1;
    own_ = x.team.rank() / stride % ranks_;
    if (ranks_ > 1) line_ = x.team.line(stride, ranks_);
    std::vector<std::int64_t> starts;
    for (const Box& box : x.blocks.of_ranks(x.team.rank() - own_ * stride, stride, ranks_))
      starts.push_back(box.start[axis]);
    starts.push_back(x.blocks.global[axis]);
    for (int rank = 0; rank < ranks_; ++rank) {
      add_segments(starts, rank, starts[rank] - widths[axis], widths[axis], periodic);
      add_segments(starts, rank, starts[rank + 1], widths[axis], periodic);
    }
    section_ = {widths, x.block.box.shape};
    for (int earlier = 0; earlier < axis; ++earlier) {
      section_.start[earlier] = 0;
      section_.shape[earlier] += 2 * widths[earlier];
    }
  }

  /// Collective.
  void run(const Placed& padded, bool is_adjoint, Trouble& trouble) const {
    const auto view = [&](const Segment::End& end, std::int64_t count) {
      Box box = section_;
      box.start[axis_] = end.position;
      box.shape[axis_] = count;
      return padded[box];
    };
    const auto deliver = [&](const Array& to, const Array& from) { to.assign(is_adjoint ? to + from : from); };
    std::vector<Segment> moves = segments_;
    for (Segment& move : moves)
      std::tie(move.from, move.to) = is_adjoint ? std::pair(move.to, move.from) : std::pair(move.from, move.to);
    trouble.attempt([&] {
      for (const auto& [from, to, count] : moves) {
        if (from.rank == to.rank) deliver(view(to, count), view(from, count));
      }
    });
    if (ranks_ == 1) return;

    Mail out(ranks_), in(ranks_);
    trouble.attempt([&] {
      for (const auto& [from, to, count] : moves) {
        if (from.rank == to.rank) continue;
        from.rank == own_ ? out.add(to.rank, view(from, count)) : in.add(from.rank, view(to, count));
      }
      out.lay_out([](const Array& part, std::byte* bytes, std::size_t size) { to_bytes(part, bytes, size); });
      in.lay_out([](const Array&, std::byte*, std::size_t) {});
    });
    team_.agree(trouble);
    MPI_Alltoallv(out.bytes.data(), out.counts.data(), out.offsets.data(), MPI_BYTE, in.bytes.data(), in.counts.data(),
                  in.offsets.data(), MPI_BYTE, line_);
    trouble.attempt([&] {
      in.lay_out([&](const Array& part, std::byte* bytes, std::size_t size) {
        deliver(part, from_bytes(bytes, size, part.shape(), part.dtype(), part.device()));
      });
    });
  }

 private:
  /// The views that go to each rank, or come from it, and their bytes on the host.
  struct Mail {
    explicit Mail(int ranks) : parts(ranks), counts(ranks), offsets(ranks) {}

    static std::size_t size_of(const Array& part) {
      return static_cast<std::size_t>(part.size() * itemsize(part.dtype()));
    }

    void add(int rank, const Array& part) {
      parts[rank].push_back(part);
      total += size_of(part);
      if (total > INT_MAX) refuse<Unsupported>("with_halo: a rank's halo along one axis must take under 2 GiB");
      counts[rank] += static_cast<int>(size_of(part));
    }

    template <class Use>
    void lay_out(const Use& use) {
      bytes.resize(total + 1);  // MPI refuses a null buffer
      std::size_t offset = 0;
      for (std::size_t rank = 0; rank < parts.size(); ++rank) {
        offsets[rank] = static_cast<int>(offset);
        for (const Array& part : parts[rank])
          use(part, &bytes[std::exchange(offset, offset + size_of(part))], size_of(part));
      }
    }

    std::vector<std::vector<Array>> parts;
    std::vector<int> counts, offsets;
    std::size_t total = 0;
    std::vector<std::byte> bytes;
  };

  /// Those of this rank's that fill `rank`'s halo from the global index `first` on.
  void add_segments(const std::vector<std::int64_t>& starts, int rank, std::int64_t first, std::int64_t width,
                    bool periodic) {
    const std::int64_t extent = starts.back(), stop = periodic ? first + width : std::min(first + width, extent);
    for (std::int64_t index = periodic ? first : std::max<std::int64_t>(first, 0); index < stop;) {
      const std::int64_t image = (index % extent + extent) % extent;
      const auto owner = static_cast<int>(std::ranges::upper_bound(starts, image) - starts.begin() - 1);
      const std::int64_t count = std::min(stop - index, starts[owner + 1] - image);
      if (owner == own_ || rank == own_)
        segments_.push_back({{owner, image - starts[owner] + width}, {rank, index - starts[rank] + width}, count});
      index += count;
    }
  }

  const Team& team_;
  int axis_, ranks_ = 1, own_ = 0;
  MPI_Comm line_ = MPI_COMM_NULL;
  Box section_;  // of the padded block, across the axis
  std::vector<Segment> segments_;
};

void check_widths(const Shape& global, const Shape& widths, bool periodic) {
  constexpr std::int64_t widest = 1 << 20;
  if (widths.size() != global.size() ||
      std::ranges::any_of(widths, [](auto width) { return width < 0 || width > widest; }))
    refuse<ShapeError>("with_halo: the halo ", widths, " must have a width from 0 to ", widest, " for each axis of ",
                       global);
  for (std::size_t axis = 0; axis < global.size(); ++axis) {
    if (periodic && global[axis] == 0 && widths[axis] > 0)
      refuse<ShapeError>("with_halo: axis ", axis, " of shape ", global, " has no elements to wrap around");
  }
}

/// `given` is a block, or for the adjoint a block with its halo.
Array exchange(const Decomposition& parts, const Array& given, const Shape& widths, bool periodic, bool is_adjoint) {
  const Opened x(Access::array({parts, given}), "with_halo");
  const Box inside{widths, x.block.box.shape};
  Placed padded;
  x.team.begin([&] {
    check_widths(x.blocks.global, widths, periodic);
    check_no_gradient(given, "pencil::with_halo");
    padded.box = Box::whole(inside.shape);
    for (std::size_t axis = 0; axis < widths.size(); ++axis) padded.box.shape[axis] += 2 * widths[axis];
    std::vector<PadWidth> sides;
    for (const std::int64_t width : widths) sides.push_back({width, width});
    padded.array = (is_adjoint ? given.copy() : pad(given, sides).copy()).eval();
    return cat("with_halo of ", widths, periodic ? ", periodic," : "", is_adjoint ? " backwards" : "", " for ",
               x.describe());
  });
  Trouble trouble;
  for (int step = 0, axes = static_cast<int>(widths.size()); step < axes; ++step) {
    const int axis = is_adjoint ? axes - 1 - step : step;
    if (widths[axis] > 0) Swap(x, axis, widths, periodic).run(padded, is_adjoint, trouble);
  }
  x.team.agree(trouble);
  return is_adjoint ? padded[inside] : padded.array;
}

}  // namespace

Array with_halo(const PencilArray& x, const Shape& widths, bool periodic) {
  const detail::ArrayState& state = Access::state(x, "with_halo");
  const auto way = [=, parts = state.decomposition](bool is_adjoint) {
    return [=](const Array& given) { return exchange(parts, given, widths, periodic, is_adjoint); };
  };
  if (!is_differentiating() || state.local.dtype() < f16) return way(false)(state.local);
  return linear_collective(state.local, way(false), way(true));
}

}  // namespace weft::pencil
