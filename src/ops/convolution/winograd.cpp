// A window of 3 x 3 gives a square of 2 x 2 outputs with 16 multiplications, and not 36, once the patch of 4 x 4 inputs
// and the weights are transformed: F(2 x 2, 3 x 3) of Lavin and Gray, "Fast algorithms for convolutional neural
// networks" (2016). Its factors are 1 and 1/2, so it rounds about as the plain sum does, and an output reads its own
// window alone.
//
// A group takes a block of squares and some panels of channels. It transforms a stretch of input channels at a time, in
// local memory, and each of a patch's 16 points is then a product of its own.
#include "ops/convolution/panels.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

using array::Layout;

constexpr std::int64_t points = 16, taps = 9;
constexpr std::int64_t most_depth = 32, most_squares = 56;  // of a stretch, and of a block
constexpr std::int64_t most_sums = 57 * 128;  // of each point: one more than a block's squares, times its channels
constexpr std::int64_t gap = 16;              // between the points' matrices, so that they fall in different sets

/// `f` on each of the columns of a small matrix, and then on each row of the result.
Values on_both_axes(const Values& matrix, std::size_t side, Values (*f)(const Values&)) {
  const auto transposing = [&](const Values& from) {
    const std::size_t width = from.size() / side;
    Values to;
    for (std::size_t column = 0; column < width; ++column) {
      Values line;
      for (std::size_t row = 0; row < side; ++row) line.push_back(from[row * width + column]);
      for (const Value& each : f(line)) to.push_back(each);
    }
    return to;
  };
  return transposing(transposing(matrix));
}

Values of_inputs(const Values& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
Values of_weights(const Values& g) { return {g[0], (g[0] + g[2] + g[1]) * 0.5, (g[0] + g[2] - g[1]) * 0.5, g[2]}; }
Values of_sums(const Values& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }

/// The squares, as they lie in the input, in the result, and along each axis of an image.
std::vector<Layout> squares_of(const Correlation& c) {
  std::vector<Layout> layouts{c.places_in_input(), c.places_in_out()};
  for (const Shape& strides : {Shape{0, 1, 0}, Shape{0, 0, 1}}) layouts.push_back({layouts[0].shape, strides});
  for (Layout& layout : layouts) {
    for (const std::size_t axis : {1U, 2U}) {
      layout.shape[axis] = ceil_div(layout.shape[axis], 2);
      layout.strides[axis] *= 2;
    }
  }
  return layouts;
}

/// A launch, and the body of its kernel.
class Squares {
 public:
  Squares(Launch& launch, const Correlation& c, const PanelTile& tile, std::int64_t height, std::int64_t width)
      : tile_(tile), code_(launch, c), squares_(launch, squares_of(c), code_.index) {
    const auto number = [&](std::int64_t value) { return launch.integer(value, code_.index); };
    count_ = number(squares_of(c)[0].size());
    height_ = number(height);
    width_ = number(width);
    inputs_ = number(c.weights.shape()[2]);
    image_ = {number(c.out.shape()[3]), number(c.out.shape()[4])};
    channel_stride_ = number(c.terms_in_input().strides[0]);
    row_strides_ = {number(c.places_in_input().strides[1]), number(c.places_in_out().strides[1])};
  }

  void compute() const {
    const DType index = code_.index;
    const std::int64_t columns = tile_.columns();
    const Value left = group_id(0, index) * *width_, top = group_id(1, index) * *height_;
    const auto local = [&](std::int64_t rows, std::int64_t pitch) {
      return Matrix::local(rows, pitch, f32, code_.address);
    };
    const Block block{Team(code_.target, tile_.lanes, code_.address),
                      code_.operands(),
                      top,
                      minimum(*count_ - top, *height_),
                      local(4 * (2 * most_squares + 2) + tile_.lanes, std::max(most_depth, columns)),
                      local(points * patch_rows, most_depth + gap),
                      local(most_depth * taps, tile_.lanes),
                      local(points * weight_rows, columns),
                      local(points * (most_sums / columns), columns)};
    const Value right = minimum(left + *width_, *code_.channels);
    // Rows of a last strip that have no square, and vectors of a last panel that have no channel, must hold numbers.
    loop(0, points, 1, [&](const Value& point) {
      clear(block, block.patches.from(point * patch_rows + block.height, 0), tile_.rows * (most_depth + gap));
    });
    if_((right - left) % columns != 0, [&] { clear(block, block.weights, points * weight_rows * columns); });
    loop(0, *inputs_, most_depth, [&](const Value& first) {
      const Value depth = minimum(*inputs_ - first, most_depth).astype(code_.address);
      transform_inputs(block, first, depth);
      loop(left, right, columns, [&](const Value& channel) {
        const Matrix weights = block.in.weights.from(channel, first * taps);
        transform_weights(block, weights, minimum(right - channel, columns), depth);
        const Matrix next = block.in.weights.from(where(channel + columns < right, channel + columns, left),
                                                  where(channel + columns < right, first, first + most_depth) * taps);
        multiply(block, sums_of(block, channel - left), next, depth, first == 0);
      });
    });
    loop(left, right, columns, [&](const Value& channel) {
      finish(block, sums_of(block, channel - left), channel, minimum(right - channel, columns));
    });
  }

 private:
  static constexpr std::int64_t patch_rows = most_squares + 9, weight_rows = most_depth + 1;  // of each point

  struct Block {
    Team team;
    CorrelationCode::Operands in;
    Value top, height;
    /// Some rows of pixels, with a column for each channel. Then each point's transformed inputs, a vector's weights as
    /// they are, a panel's transformed, and the sums of each panel and point.
    Matrix pixels, patches, packed, weights, sums;
  };

  Value point_pitch() const { return *height_ + 1; }
  Matrix sums_of(const Block& block, const Value& channel) const {
    return block.sums.from(trace::unguarded_quotient(channel, tile_.columns()) * points * point_pitch(), 0);
  }

  void clear(const Block& block, const Matrix& from, std::int64_t count) const {
    loop(0, trace::constant(count, code_.address), tile_.lanes,
         [&](const Value& i) { from.store(0, i + block.team.lane(), 0); });
    block.team.barrier();
  }

  void pack(const Block& block, const Matrix& from, const Value& rows, const Value& columns, const Matrix& to) const {
    block.team.read(from, rows.astype(code_.address), columns.astype(code_.address),
                    [&](const Value& row, const Value& column, const Value& lane, const Value& element, const Value&) {
                      to.store(row, column + lane, element);
                    });
  }

  /// A patch that hangs over an odd edge repeats its last pixels, which reach only outputs that are not stored.
  void transform_inputs(const Block& block, const Value& first_channel, const Value& depth) const {
    constexpr std::int64_t pitch = 2 * most_squares + 2;
    const Matrix& input = block.in.input;
    squares_.for_each_run(block.top, block.top + block.height, [&](const Value& first, const Offsets::Point& at) {
      const Value rows = *image_[0] + 2 - at.offsets[2],
                  columns = minimum(2 * at.run + 2, *image_[1] + 2 - at.offsets[3]);
      loop(0, trace::constant(4, code_.index), 1, [&](const Value& row) {
        const Value start =
            input.offset + at.offsets[0] + first_channel * *channel_stride_ + minimum(row, rows - 1) * *row_strides_[0];
        const Matrix line{input.memory,
                          start,
                          trace::constant(1, code_.address),
                          (*channel_stride_).astype(code_.address),
                          false,
                          true,
                          f32,
                          f32};
        pack(block, line, columns, depth, block.pixels.from(row * pitch, 0));
      });
      block.team.barrier();
      loop(0, at.run, 1, [&](const Value& square) {
        const Matrix patch = block.pixels.from(2 * square, 0), to = block.patches.from(first - block.top + square, 0);
        const Value last = minimum(columns - 1 - 2 * square, 3);
        loop(0, depth, tile_.lanes, [&](const Value& channel) {
          Values d;
          for (std::int64_t i = 0; i < points; ++i)
            d.push_back(patch.load_at(patch.position(i % 4 == 3 ? last : Value(0), channel + block.team.lane()) +
                                      (i / 4 * pitch + i % 4 % 3) * patch.row_stride));
          std::int64_t point = 0;
          for (const Value& each : on_both_axes(d, 4, of_inputs))
            to.memory.store(to.position(0, channel + block.team.lane()) + point++ * patch_rows * (most_depth + gap),
                            each);
        });
      });
      block.team.barrier();
    });
  }

  /// A vector of channels at a time, so that they are still in the first cache when they have been packed.
  void transform_weights(const Block& block, const Matrix& given, const Value& width, const Value& depth) const {
    const Value& lane = block.team.lane();
    loop(0, width.astype(code_.address), tile_.lanes, [&](const Value& first) {
      pack(block, given.from(first, 0).T(), depth * taps, minimum(width - first, tile_.lanes), block.packed);
      block.team.barrier();
      loop(0, depth, 1, [&](const Value& input) {
        Values g;
        for (std::int64_t tap = 0; tap < taps; ++tap)
          g.push_back(block.packed.load_at(block.packed.position(input * taps, lane) + tap * tile_.lanes));
        const Value place = block.weights.position(input, first + lane);
        std::int64_t point = 0;
        for (const Value& each : on_both_axes(g, 3, of_weights))
          block.weights.memory.store(place + point++ * weight_rows * tile_.columns(), each);
      });
      block.team.barrier();
    });
  }

  /// Meanwhile it asks for the `next` weights.
  void multiply(const Block& block, const Matrix& sums, const Matrix& next, const Value& depth,
                const Value& is_first) const {
    const std::int64_t each = ceil_div(tile_.columns(), points), line = 64 / itemsize(next.memory.dtype());
    loop(0, trace::constant(points, code_.address), 1, [&](const Value& point) {
      Value asked = trace::constant(0, code_.address);
      const Value dose =
          trace::unguarded_quotient(most_depth * taps / line * tile_.rows + block.height - 1, block.height) * line;
      loop(0, block.height, tile_.rows, [&](const Value& row) {
        loop(asked, minimum(asked + dose, most_depth * taps), line, [&](const Value& term) {
          for (std::int64_t i = 0; i < each; ++i) next.memory.prefetch(next.position(point * each + i, term), 2);
        });
        asked += dose;
        const Matrix strip = block.patches.from(point * patch_rows + row, 0);
        const auto element = [&](std::size_t r, const Value& d, std::int64_t ahead) {
          return strip.load_at(strip.position(0, d) + (static_cast<std::int64_t>(r) * (most_depth + gap) + ahead));
        };
        tile_.add(code_, element, block.weights.from(point * weight_rows, 0), depth, is_first,
                  sums.from(point * point_pitch() + row, 0));
      });
    });
    block.team.barrier();
  }

  /// Rows of pixels that follow one another in the result leave together, so that narrow images fill the vectors.
  void finish(const Block& block, const Matrix& sums, const Value& channel, const Value& width) const {
    const Value end = block.top + block.height;
    Value stored = trace::constant(0, code_.index), held = stored;  // pixels
    squares_.for_each_run(block.top, end, [&](const Value& first, const Offsets::Point& at) {
      const Value length = minimum(2 * at.run, *image_[1] - at.offsets[3]), rows_left = *image_[0] - at.offsets[2];
      loop(0, at.run, 1, [&](const Value& square) {
        loop(0, width, tile_.lanes, [&](const Value& left) {
          const Value column = left + block.team.lane();
          Values m;
          for (std::int64_t point = 0; point < points; ++point)
            m.push_back(sums.load(point * point_pitch() + first - block.top + square, column));
          const Values y = on_both_axes(m, 4, of_sums);
          for (std::size_t i = 0; i < 4; ++i)
            block.pixels.store(held + 2 * square + (i / 2 * length + i % 2), column, y[i], 2 * square + i % 2 < length);
        });
      });
      block.team.barrier();
      loop(0, minimum(rows_left, 2), 1, [&](const Value& row) {
        held += length;
        if_(length != *row_strides_[1] || row + 1 == rows_left || (row == 1 && first + at.run == end), [&] {
          const Value count = held - stored, start = at.offsets[1] + row * *row_strides_[1] + length - count;
          store_transposed(code_, block.team, block.pixels.from(stored, 0), block.in.out.from(channel, start), width,
                           count);
          stored = held;
        });
      });
      block.team.barrier();
    });
  }

  PanelTile tile_;
  CorrelationCode code_;
  Offsets squares_;
  NumberSlot count_, height_, width_, inputs_, channel_stride_;
  std::array<NumberSlot, 2> image_, row_strides_;  // the result's extents, and the input's and the result's strides
};

}  // namespace

Candidate winograd_candidate(const Correlation& c) {
  constexpr std::int64_t least_channels = 32;
  const Target& target = c.device().target;
  const Layout places = c.places_in_input(), terms = c.terms_in_input();
  const bool is_legal = target.is_cpu && target.local_bytes >= 4 << 20 && c.input.type == f32 && c.part == 0 &&
                        places.rank() == 3 && terms.shape[1] == 3 && terms.shape[2] == 3 &&
                        places.strides[1] == terms.strides[1] && places.strides[2] == 1 && terms.strides[2] == 1 &&
                        c.terms_in_weights().is_dense() && c.out.layout.strides.back() == 1;
  // With its transforms, a square takes as long as 24 plain multiplications.
  return {
      Schedule::convolution_by_winograd, is_legal,
      is_legal && std::min(c.channels(), terms.shape[0]) >= least_channels &&
          24 * ceil_div(places.shape[1], 2) * ceil_div(places.shape[2], 2) < taps * places.shape[1] * places.shape[2]};
}

void correlate_by_winograd(const Correlation& c) {
  Launch launch(c.device(), "convolve");
  const std::int64_t count = squares_of(c)[0].size(), share = ceil_div(count, ceil_div(count, most_squares - 7));
  const PanelTile tile = PanelTile::choose(launch.target(), c, share);
  const std::int64_t height = round_up(share, tile.rows), blocks = ceil_div(count, height) * c.groups();
  // As wide as the sums have room for, in equal parts, of which each thread gets as many.
  const std::int64_t panels = ceil_div(c.channels(), tile.columns());
  std::int64_t across = ceil_div(panels, most_sums / (height + 1) / tile.columns());
  while (across < panels && across * blocks < 4 * launch.target().cores && across * blocks % launch.target().cores != 0)
    ++across;
  const std::int64_t width = ceil_div(panels, across) * tile.columns();
  launch.depends_on(Schedule::convolution_by_winograd, tile);
  const Squares squares(launch, c, tile, height, width);
  const std::array groups{ceil_div(c.channels(), width), ceil_div(count, height), c.groups()};
  launch.run(Extent::of_groups(groups, tile.lanes, c.work(2 * tile.lanes)), [&] { squares.compute(); });
}

}  // namespace weft::ops
