// The product's squares, with loads that find each element of a window where it lies. See Chetlur and others, "cuDNN:
// efficient primitives for deep learning" (2014).
#include "ops/convolution/correlation.hpp"
#include "ops/matmul/square.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {

void correlate_in_gpu_tiles(const Correlation& c) {
  Launch launch(c.device(), "convolve");
  const std::int64_t count = c.groups() * c.parts();
  const Tiling tiling =
      Tiling::choose(launch.target(), c.out.type, c.weights.type == c.input.type ? c.input.type : c.out.type, count,
                     c.channels(), c.places(), c.terms() / c.parts());
  const CorrelationCode code(launch, c);
  const auto offsets = [&](const array::Layout& layout) {
    return Offsets(launch, merged_together({layout}), code.index);
  };
  const Offsets places = offsets(c.places_in_input()), results = offsets(c.places_in_out());
  const Offsets terms = offsets(c.terms_in_input()), weights = offsets(c.terms_in_weights());
  const bool has_long_windows = c.weights.shape().back() > c.out.shape().back();
  launch.depends_on(Schedule::convolution_in_tiles, has_long_windows, tiling);
  const std::int64_t tile = tiling.tile();
  const std::array groups{ceil_div(c.places(), tile), ceil_div(c.channels(), tile), count};
  launch.run(Extent::of_groups(groups, tiling.items(), c.work(4)), [&] {
    CorrelationCode::Operands in = code.operands();
    for (Matrix* x : {&in.input, &in.weights}) x->meeting = x->type = tiling.factors(code.type);
    const auto loader = [&](const Matrix& line, const Offsets& along, const Value& step) {
      return [line, &along, first = in.begin + step](const Value& k, const Value& present) {
        return line.load(0, along.at(first + k).offsets[0], present);
      };
    };
    const Lines rows{
        group_id(1, code.index) * tile, *code.channels, true,
        [&](const Value& channel, const Value& step) { return loader(in.weights.from(channel, 0), weights, step); }};
    const Lines columns{group_id(0, code.index) * tile, *code.places, has_long_windows,
                        [&](const Value& place, const Value& step) {
                          return loader(in.input.from(0, places.at(place).offsets[0]), terms, step);
                        }};
    const auto finish = [&](const Value& channel, const Value& place, const Value& sum, const Value& present) {
      const Value position = in.out.position(channel, results.at(place).offsets[0]);
      in.out.memory.store(position, sum, present);
      if (!code.has_epilogue()) return;
      if_(present, [&] {
        const CorrelationCode::Cell cell = code.cell(position);
        code.finish(cell.row, cell.column, sum);
      });
    };
    compute_square(code.target, tiling, code.type, rows, columns, in.end - in.begin, finish);
  });
}

}  // namespace weft::ops
