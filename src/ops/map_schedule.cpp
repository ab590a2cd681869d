#include "ops/map_schedule.hpp"

#include "ops/row_schedule.hpp"
#include "ops/subgroup.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;
using Point = FusedCode::Point;

enum class Schedule : std::uint8_t { flat, lines, aligned_lines, tiles, rows };

class MapKernel {
 public:
  MapKernel(Launch& launch, const Fusion& fusion, std::size_t output, PointValue value, DType least_index)
      : launch_(launch),
        target_(launch.target()),
        fusion_(fusion),
        code_(launch, fusion, least_index),
        output_(output),
        value_(value),
        last_(fusion.rank() - 1),
        width_(fusion.shape().back()),
        size_(element_count(fusion.shape())),
        hint_(store_hint(target_, fusion, output)) {}

  void run() {
    launch_.depends_on(static_cast<std::uint16_t>(output_), hint_);
    const std::int64_t lanes = fusion_lanes(target_, fusion_);
    if (fusion_.has_rows()) {
      rows();
    } else if (const std::optional<std::size_t> across = transposed_axis()) {
      tiles(*across);
    } else if (!target_.is_cpu || (last_ > 0 && width_ < std::min<std::int64_t>(lanes / 2, 8))) {
      flat(lanes);
    } else if (width_ >= 16 * lanes && stride(output_, last_) == 1 && size_ >= 1 << 18) {
      aligned_lines(lanes);
    } else {
      lines(lanes);
    }
  }

 private:
  std::int64_t stride(std::size_t stream, std::size_t axis) const {
    return fusion_.streams()[stream].walk.strides[axis];
  }

  /// Whether every stream is one element, or a dense run that starts on a multiple of `count`.
  bool is_aligned_to(std::int64_t count) const {
    return last_ == 0 && std::ranges::all_of(fusion_.streams(), [&](const Fusion::Stream& stream) {
             return stream.walk.strides[0] == 0 || (stream.walk.strides[0] == 1 && stream.walk.offset % count == 0);
           });
  }

  bool is_transposed(const Fusion::Step& step, std::size_t across) const {
    return step.form == Form::load && std::abs(stride(step.index, last_)) > 1 &&
           std::abs(stride(step.index, across)) == 1;
  }

  /// An axis along which some operand is dense, though the output is dense along the last.
  std::optional<std::size_t> transposed_axis() const {
    constexpr std::int64_t least_side = 8;
    for (std::size_t axis = last_; width_ >= least_side && axis-- > 0;) {
      const auto transposed = [&](const Fusion::Step& step) { return is_transposed(step, axis); };
      if (fusion_.shape()[axis] >= least_side && std::ranges::any_of(fusion_.steps(), transposed)) return axis;
    }
    return std::nullopt;
  }

  /// Neighbouring items take neighbouring points. On a GPU each takes several: as one vector where
  /// all is aligned, and else a group apart.
  void flat(std::int64_t lanes) {
    const std::int64_t group = target_.is_cpu ? lanes : group_size(target_, 256);
    const std::int64_t each =
        !target_.is_cpu && size_ >= 1 << 16 && !fusion_.is_costly() && fusion_.steps().size() <= 16 ? 4 : 1;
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
          point.store(output_, value_(point));
        });
      };
      const auto several = [&] {
        std::vector<Point> points;
        Values results;
        for (std::int64_t k = 0; k < each; ++k) {
          const Value place = vectors ? (start + local_id(code_.index()) * each) | k : first + k * group;
          results.push_back(value_(points.emplace_back(point_at(place))));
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
    const FlatAxes outer(launch_, fusion_.shape(), first_axes(last_), code_.index());
    launch_.depends_on(Schedule::lines);
    launch_.run({{width_, outer.count(), 1}, {lanes, 1, 1}}, [&] {
      Point point(code_);
      outer.unravel(group_id(1, code_.index()), point.coordinates);
      point.coordinates[last_] = global_id(code_.index());
      point.prefetch(lanes);
      point.store(output_, value_(point));
    });
  }

  /// The same with each line shifted so that the output's vectors are aligned, as they must be to stream.
  void aligned_lines(std::int64_t lanes) {
    const FlatAxes outer(launch_, fusion_.shape(), first_axes(last_), code_.index());
    const NumberSlot width = launch_.integer(width_, code_.index());
    launch_.depends_on(Schedule::aligned_lines);
    launch_.run(Extent::of_groups({ceil_div(width_, lanes) + 1, outer.count(), 1}, lanes, work()), [&] {
      Point start(code_);
      outer.unravel(group_id(1, code_.index()), start.coordinates);
      const Value column = global_id(code_.index()) - (start.offset(output_) & (lanes - 1));
      const DType distance = unsigned_type(itemsize(code_.index()));
      if_(column.astype(distance) < (*width).astype(distance), [&] {
        Point point = start.moved(last_, column);
        point.prefetch(lanes);
        point.store(output_, value_(point), hint_);
      });
    });
  }

  /// A group takes a square of the axes `across` and last. It reads the transposed operands along `across` into local
  /// memory, and then computes along the last axis.
  void tiles(std::size_t across) {
    const DType index = code_.index();
    std::int64_t lanes = group_size(target_, 32), staged_bytes = 0;
    for (const Fusion::Step& step : fusion_.steps()) {
      if (!is_transposed(step, across)) continue;
      staged_bytes += itemsize(step.type);
      if (target_.is_cpu) lanes = std::min({lanes, register_lanes(target_, step.type), std::int64_t{16}});
    }
    std::int64_t side = target_.is_cpu ? 64 : lanes;
    while (side > 1 && side * (side + 1) * staged_bytes > target_.local_bytes - 1024) side /= 2;
    lanes = std::min(lanes, side);
    const std::int64_t depth =
        target_.is_cpu ? 1 : std::min({std::int64_t{8}, side, floor_power_of_two(target_.max_group / lanes)});
    const std::int64_t pitch = target_.is_cpu ? side : side + 1;  // a GPU's column then falls in different banks

    const FlatAxes outer(launch_, fusion_.shape(), first_axes(last_) & ~only_axis(across), index);
    const NumberSlot height = launch_.integer(fusion_.shape()[across], index), width = launch_.integer(width_, index);
    launch_.depends_on(Schedule::tiles, side);
    const Extent extent{
        {ceil_div(width_, side) * lanes, ceil_div(fusion_.shape()[across], side) * depth, outer.count()},
        {lanes, depth, 1},
        true,
        work()};
    launch_.run(extent, [&] {
      Point origin(code_);
      outer.unravel(group_id(2, index), origin.coordinates);
      const Value top = group_id(1, index) * side, left = group_id(0, index) * side;
      const Value rows = minimum(*height - top, side).astype(i32), columns = minimum(*width - left, side).astype(i32);
      const Value lane = local_id(), layer = trace::position(ir::Op::local_id, 1);
      const auto at = [&](const Value& row, const Value& column) {
        return origin.moved(across, top + row).moved(last_, left + column);
      };

      std::vector<std::pair<Fusion::StepId, trace::Memory>> staged;
      for (const Fusion::Step& step : fusion_.steps()) {
        if (!is_transposed(step, across)) continue;
        const trace::Memory tile = trace::Memory::local(side * pitch, step.type);
        staged.emplace_back(&step - fusion_.steps().data(), tile);
        const auto fetch = [&](const Value& row, const Value& column) {
          return at(row, column).load(step.index, row < rows && column < columns);
        };
        if (!target_.is_cpu) {
          loop(0, side, depth,
               [&](const Value& column) { tile.store(lane * pitch + column + layer, fetch(lane, column + layer)); });
          continue;
        }
        loop(0, columns, lanes, [&](const Value& column) {
          loop(0, rows, lanes, [&](const Value& row) {
            Values square;
            for (std::int64_t k = 0; k < lanes; ++k)
              square.push_back(fetch(row + lane, minimum(column + k, columns - 1)));
            transpose_subgroup(square);
            for (std::size_t k = 0; k < square.size(); ++k)
              tile.store(row * pitch + column + lane + k * pitch, square[k]);
          });
        });
      }
      trace::group_barrier();
      loop(layer, rows, depth, [&](const Value& row) {
        loop(0, columns, lanes, [&](const Value& first) {
          if_(first + lane < columns, [&] {
            Point point = at(row, first + lane);
            for (const auto& [step, tile] : staged) point.set(step, tile.load(row * pitch + first + lane));
            point.store(output_, value_(point), hint_);
          });
        });
      });
    });
  }

  /// A group takes a row, folds its reductions, and then computes it while it is still in the cache.
  void rows() {
    const FlatAxes outer(launch_, fusion_.shape(), first_axes(last_), code_.index());
    const NumberSlot width = launch_.integer(width_, code_.index());
    const std::int64_t group = row_group(target_, fusion_, width_);

    launch_.depends_on(Schedule::rows);
    launch_.run(Extent::of_groups({outer.count(), 1, 1}, group, work()), [&] {
      Point start(code_);
      outer.unravel(group_id(0, code_.index()), start.coordinates);
      RowSweep row(target_, code_, start, last_, group, 0, *width);
      row.fold_row_steps();
      row.for_each([&](Point& point) { point.store(output_, value_(point), hint_); });
    });
  }

  std::int64_t work() const { return fusion_work(fusion_); }

  Launch& launch_;
  const Target& target_;
  const Fusion& fusion_;
  FusedCode code_;
  std::size_t output_;
  PointValue value_;
  std::size_t last_;
  std::int64_t width_;
  std::int64_t size_;
  ir::StoreHint hint_;
};

}  // namespace

void run_map(Launch& launch, Fusion& fusion, std::size_t output, PointValue value, DType least_index) {
  fusion.simplify_axes(output);
  MapKernel(launch, fusion, output, value, least_index).run();
}

}  // namespace weft::ops
