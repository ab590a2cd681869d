#include "schedule/map.hpp"

#include "runtime/recording.hpp"
#include "schedule/fused_rows.hpp"
#include "schedule/narrow_lines.hpp"
#include "schedule/short_rows.hpp"
#include "schedule/tiles.hpp"

namespace weft::ops {
namespace {

using Point = FusedCode::Point;

/// With no more steps than this, and none costly, a kernel's time goes on addresses and masks more than on arithmetic.
constexpr std::size_t most_light_steps = 16;
/// A CPU's lanes run along a line only if it has this many elements. Costly work wants half of them filled, up to this.
constexpr std::int64_t least_line = 3, least_costly_line = 8;
/// A line of this many packets is long.
constexpr std::int64_t least_long_packets = 4;
/// With fewer lines than this, what they share does not matter.
constexpr std::int64_t least_many_lines = 32;

/// A CPU's lines, on the second and third axes of the grid. Only a step along the third costs divisions.
class LineGrid {
 public:
  LineGrid(Launch& launch, const FusedCode& code)
      : code_(code),
        rank_(code.fusion().rank()),
        layers_(launch, code.fusion().shape(), first_axes(rank_ > 2 ? rank_ - 2 : 0), code.index()) {}

  std::array<std::int64_t, 3> with_width(std::int64_t width) const {
    return {width, rank_ > 1 ? code_.fusion().shape()[rank_ - 2] : 1, layers_.count()};
  }

  /// In the body: of the group's line.
  Point start() const {
    Point point(code_);
    layers_.unravel(group_id(2, code_.index()), point.coordinates);
    if (rank_ > 1) point.coordinates[rank_ - 2] = group_id(1, code_.index());
    return point;
  }

 private:
  const FusedCode& code_;
  std::size_t rank_;
  FlatAxes layers_;
};

class MapKernel {
 public:
  MapKernel(Launch& launch, const Fusion& fusion, std::size_t output, PointValue value, DType least_index,
            std::int64_t rounds, std::span<const Fusion::Output> others = {})
      : launch_(launch),
        target_(launch.target()),
        fusion_(fusion),
        code_(launch, fusion, least_index),
        output_(output),
        value_(value),
        others_(others),
        last_(fusion.rank() - 1),
        width_(fusion.shape().back()),
        size_(element_count(fusion.shape())),
        rounds_(std::clamp<std::int64_t>(rounds, 1, 64)),
        hint_(store_hint(target_, fusion, output)) {}

  void run() {
    launch_.depends_on(static_cast<std::uint16_t>(output_), hint_);
    const std::int64_t lanes = choose_lanes();
    const std::optional<std::size_t> across = transposed_axis(target_, fusion_);
    const std::int64_t long_lanes = group_size(target_, lanes * registers_at_once(lanes));
    switch (const Schedule schedule = choose_schedule(lanes, long_lanes, across)) {
      case Schedule::narrow_lines:
        return narrow_lines(lanes);
      case Schedule::short_rows:
      case Schedule::small_matrices:
        launch_.depends_on(schedule);
        return ShortRows(launch_, code_, schedule == Schedule::short_rows ? 1 : 2)
            .fill(output_, hint_, value_, others_);
      case Schedule::rows:
        return rows();
      case Schedule::tiles:
        return map_in_tiles(launch_, code_, *across, output_, may_repeat(),
                            [&](Point& point) { return compute(point); });
      case Schedule::long_lines:
        return long_lines(long_lanes);
      case Schedule::lines:
        return lines(lanes);
      default:
        return flat(lanes);
    }
  }

 private:
  /// In the body: stores the other outputs, and gives what the first one takes.
  Value compute(Point& point) const {
    Value first = value_(point);
    point.store(others_);
    return first;
  }

  Schedule choose_schedule(std::int64_t lanes, std::int64_t long_lanes, std::optional<std::size_t> across) const {
    Candidate narrow = NarrowLines::candidate(target_, fusion_, least_long_packets * lanes);
    narrow.is_legal = narrow.is_legal && may_repeat();
    narrow.pays = narrow.is_legal && narrow.pays && gains_from_narrow_lines();
    Candidate short_rows = ShortRows::candidate(launch_.device(), fusion_);
    short_rows.is_legal = short_rows.is_legal && stride(output_, last_) == 1;
    Candidate matrices = ShortRows::matrices_candidate(target_, fusion_);
    matrices.is_legal = matrices.is_legal && stride(output_, last_) == 1;
    const bool has_rows = fusion_.has_rows(), takes_lines = target_.is_cpu && !has_rows;
    const bool fills_lanes =
        last_ == 0 || width_ >= (fusion_.is_costly() ? std::min(lanes / 2, least_costly_line) : least_line);
    const bool is_long = width_ >= least_long_packets * lanes || (fusion_.is_costly() && width_ % long_lanes == 0);
    return choose(
        {matrices,
         narrow,
         short_rows,
         {Schedule::rows, has_rows, true},
         {Schedule::tiles, across && !has_rows, true},
         {Schedule::long_lines, takes_lines && width_ >= long_lanes, fills_lanes && is_long && repays_long_code()},
         {Schedule::lines, takes_lines, fills_lanes},
         {Schedule::flat, !has_rows, true}});
  }

  /// A plan is run many times, so a smaller array repays it there.
  bool repays_long_code() const {
    return size_ >= least_for_special_kernel / (runtime::Recording::on(launch_.device()) != nullptr ? 8 : 1);
  }

  std::int64_t stride(std::size_t stream, std::size_t axis) const {
    return fusion_.streams()[stream].walk.strides[axis];
  }

  /// What is the same all along a line, such as the index of a row that is gathered, takes no room in the vectors.
  std::int64_t choose_lanes() const {
    const bool varies = std::ranges::any_of(
        fusion_.steps(), [&](const Fusion::Step& step) { return step.has_stream() && stride(step.index, last_) != 0; });
    const std::int64_t two_registers =
        group_size(target_, 2 * register_lanes(target_, fusion_.streams()[output_].type));
    return varies || last_ == 0 || width_ < 4 * two_registers ? fusion_lanes(target_, fusion_) : two_registers;
  }

  /// Whether an element may be computed twice, which it may unless the kernel reads what it writes.
  bool may_repeat() const {
    const auto is_read = [&](std::size_t output) {
      const auto is_output = [&](std::size_t stream) {
        return stream == output_ || std::ranges::count(others_, stream, &Fusion::Output::stream) > 0;
      };
      const std::span<const Fusion::Stream> streams = fusion_.streams();
      for (std::size_t stream = 0; stream < streams.size(); ++stream) {
        if (streams[stream].storage == streams[output].storage && !is_output(stream)) return true;
      }
      return false;
    };
    return !is_read(output_) && std::ranges::none_of(others_, is_read, &Fusion::Output::stream);
  }

  /// With so little arithmetic, masks or shuffles would be most of the work. Where there are many lines one after
  /// another, though, a transposed operand is better read across them, and the shortest better take a lane each.
  bool gains_from_narrow_lines() const {
    if (fusion_.is_costly() || fusion_.steps().size() > most_light_steps) return false;
    if (fusion_.shape()[last_ - 1] < least_many_lines) return true;
    const auto is_plain = [&](const Fusion::Stream& stream) { return std::abs(stream.walk.strides[last_]) <= 1; };
    const std::int64_t least_width = std::max<std::int64_t>(target_.vector_bytes / 8, 4);
    return std::ranges::all_of(fusion_.streams(), is_plain) &&
           (width_ >= least_width || stride(output_, last_ - 1) != width_);
  }

  /// Whether every stream is one element, or a dense run that starts on a multiple of `count`.
  bool is_aligned_to(std::int64_t count) const {
    return last_ == 0 && std::ranges::all_of(fusion_.streams(), [&](const Fusion::Stream& stream) {
             return stream.walk.strides[0] == 0 || (stream.walk.strides[0] == 1 && stream.walk.offset % count == 0);
           });
  }

  int widest_stream() const {
    return itemsize(std::ranges::max(fusion_.streams(), {}, [](const Fusion::Stream& stream) {
                      return itemsize(stream.type);
                    }).type);
  }

  /// Neighbouring items take neighbouring points. On a GPU each takes several: as one vector where
  /// all is aligned, and else a group apart.
  void flat(std::int64_t lanes) {
    const std::int64_t group = target_.is_cpu ? lanes : group_size(target_, 256);
    const std::int64_t each =
        !target_.is_cpu && size_ >= 1 << 16 && fusion_.steps().size() <= (fusion_.is_costly() ? 8 : 16)
            ? std::min(4, 16 / widest_stream())
            : 1;
    const FlatAxes axes(launch_, fusion_.shape(), first_axes(fusion_.rank()), code_.index());
    const NumberSlot size = launch_.integer(size_, code_.index());
    const bool vectors = each > 1 && is_aligned_to(each);
    launch_.depends_on(Schedule::flat, each, vectors);
    launch_.run(Extent::of_groups({ceil_div(size_, group * each), 1, 1}, group, work()), [&] {
      const Value start = group_id(0, code_.index()) * (group * each), first = start + local_id(code_.index());
      const auto point_at = [&](const Value& place) {
        Point point(code_);
        point.flat.emplace(place);
        point.alignment = vectors ? each : 1;
        axes.unravel(place, point.coordinates);
        return point;
      };
      const auto one = [&](const Value& place) {
        if_(place < *size, [&] {
          Point point = point_at(place);
          point.store(output_, compute(point));
        });
      };
      const auto several = [&] {
        std::vector<Point> points;
        Values results;
        for (std::int64_t k = 0; k < each; ++k) {
          const Value place = vectors ? (start + local_id(code_.index()) * each) | k : first + k * group;
          results.push_back(compute(points.emplace_back(point_at(place))));
        }
        for (std::size_t k = 0; k < results.size(); ++k) points[k].store(output_, results[k]);
      };
      if (each == 1) {
        one(first);
      } else {
        if_(start + group * each <= *size, several,
            [&] { loop(0, each * group, group, [&](const Value& k) { one(first + k); }); });
      }
    });
  }

  /// A CPU's lanes run along the last axis.
  void lines(std::int64_t lanes) {
    const LineGrid grid(launch_, code_);
    launch_.depends_on(Schedule::lines);
    launch_.run({grid.with_width(width_), {lanes, 1, 1}, false, work()}, [&] {
      Point point = grid.start();
      point.coordinates[last_] = global_id(code_.index());
      point.prefetch(lanes);
      point.store(output_, compute(point));
    });
  }

  void narrow_lines(std::int64_t lanes) {
    NarrowLines lines(launch_, code_, lanes);
    launch_.depends_on(Schedule::narrow_lines);
    lines.for_each(
        [&](Point& start) { lines.along(start, [&](Point& point) { point.store(output_, compute(point)); }); });
  }

  /// Two cache lines at a time share the work on addresses, and four hide the latencies of a long formula. The longer
  /// code takes a large array to repay its compilation. The last packet of a line must waste little.
  std::int64_t registers_at_once(std::int64_t lanes) const {
    const std::int64_t most = fusion_.steps().size() > 32 ? 2 : 4, most_bytes = fusion_.is_costly() ? 256 : 128;
    std::int64_t count = 1;
    while (repays_long_code() && count < most && 2 * count * lanes * widest_stream() <= most_bytes &&
           (width_ >= 32 * count * lanes || width_ % (2 * count * lanes) == 0))
      count *= 2;
    return count;
  }

  /// A CPU's lines in a large array. They are shifted so that the output's vectors are aligned, as they must be to
  /// stream. A packet that would hang over an end of its line overlaps its neighbour instead, if it may, since a masked
  /// store is slow.
  void long_lines(std::int64_t lanes) {
    const DType index = code_.index(), distance = unsigned_type(itemsize(index));
    const LineGrid grid(launch_, code_);
    const NumberSlot width = launch_.integer(width_, index);
    const bool shifts = width_ >= 16 * lanes && stride(output_, last_) == 1, overlaps = may_repeat();
    launch_.depends_on(Schedule::long_lines, shifts, overlaps);
    launch_.run(Extent::of_groups(grid.with_width(ceil_div(width_, lanes) + (shifts ? 1 : 0)), lanes, work()), [&] {
      const Point start = grid.start();
      const Value first = group_id(0, index) * lanes - (start.offset(output_) & (shifts ? lanes - 1 : 0));
      const auto packet = [&](const Value& from) {
        Point point = start.moved(last_, from + local_id(index));
        point.packet_ends = {from, from + (lanes - 1)};
        point.prefetch_in_order(lanes);
        point.store(output_, compute(point), shifts ? hint_ : ir::StoreHint::none);
      };
      const auto anywhere = [&] {
        if (overlaps) return packet(minimum(shifts ? maximum(first, 0) : first, *width - lanes));
        if_((first + local_id(index)).astype(distance) < (*width).astype(distance), [&] { packet(first); });
      };
      // Packets that lie inside have code of their own, unless the arithmetic dwarfs what that saves.
      if (fusion_.steps().size() > most_light_steps || (overlaps && !shifts)) return anywhere();
      if_(first.astype(distance) <= (*width - lanes).astype(distance), [&] { packet(first); }, anywhere);
    });
  }

  /// A team takes a row, folds its reductions, and then computes it while it is still in the cache.
  void rows() {
    const ir::StoreHint hint = store_hint_by_lines(target_, fusion_, output_);
    launch_.depends_on(Schedule::rows, hint);
    SmallVector<Fusion::Output, 4> along, totals;
    SmallVector<std::size_t, 4> written;
    if (hint == ir::StoreHint::none) written.push_back(output_);
    for (const Fusion::Output& other : others_) (stride(other.stream, last_) != 0 ? along : totals).push_back(other);
    for (const Fusion::Output& other : along) written.push_back(other.stream);
    const auto finish = [&](RowSweep& row, const Value& is_own) {
      if_(is_own, [&] {
        if (!totals.empty()) if_(row.member() == 0, [&] { row.start().store(totals); });
        row.for_each([&](Point& point) {
          const Value first = value_(point);
          point.store(along);
          point.store(output_, first, hint);
        });
      });
    };
    FusedRows(launch_, code_, RowTeam::choose(target_, fusion_, width_)).run(finish, written);
  }

  std::int64_t work() const { return std::min(fusion_work(fusion_), max_array_bytes / rounds_) * rounds_; }

  Launch& launch_;
  const Target& target_;
  const Fusion& fusion_;
  FusedCode code_;
  std::size_t output_;
  PointValue value_;
  std::span<const Fusion::Output> others_;
  std::size_t last_;
  std::int64_t width_;
  std::int64_t size_, rounds_;
  ir::StoreHint hint_;
};

}  // namespace

void run_map(Launch& launch, Fusion& fusion, std::size_t output, PointValue value, DType least_index,
             std::int64_t rounds) {
  fusion.simplify_axes(output);
  MapKernel(launch, fusion, output, value, least_index, rounds).run();
}

void run_map(Launch& launch, Fusion& fusion, std::span<const Fusion::Output> outputs) {
  for (const Fusion::Output& each : outputs) launch.depends_on(each.step, static_cast<std::uint16_t>(each.stream));
  fusion.simplify_axes(outputs[0].stream);
  const auto value = [&](Point& point) { return point[outputs[0].step]; };
  MapKernel(launch, fusion, outputs[0].stream, value, i32, 1, outputs.subspan(1)).run();
}

}  // namespace weft::ops
