// For depthwise convolutions, and others with too few channels to fill a vector or a square. Lanes take neighbouring
// places, which make a packet, and the tile of registers holds a few channels of several packets.
#include "ops/convolution/correlation.hpp"
#include "ops/matmul/gemm_code.hpp"
#include "schedule/choice.hpp"

namespace weft::ops {
namespace {

using array::Layout;

std::int64_t count_packets(const Layout& places, std::int64_t lanes, bool has_lines) {
  const std::int64_t width = has_lines ? places.shape.back() : places.size();
  return places.size() / width * ceil_div(width, lanes);
}

std::vector<Layout> without_last_axis(std::vector<Layout> layouts) {
  for (Layout& each : layouts) each.shape.back() = 1;
  return merged_together(std::move(layouts));
}

/// What the kernel is compiled for.
struct Packing {
  /// How a packet lies. A CPU's keeps to one line of places, so that its loads are vectors: the last of a long line
  /// overlaps the one before, and a short line leaves lanes idle.
  enum class Form : std::int32_t { flat, long_lines, short_lines } form;
  std::int32_t lanes;
  std::int32_t rows, vectors;  // of the tile of registers
  std::int32_t tiles;          // of a group
  std::int32_t window;         // the terms along their last axis, if they are few enough to unroll, else 0
  std::int32_t step;           // between the places of a line in the input, if a CPU can shuffle them together, else 0

  std::int64_t packets() const { return std::int64_t{tiles} * vectors; }

  static Packing choose(const Target& target, const Correlation& c, const Layout& places, const Layout& terms) {
    const auto narrow = [](std::int64_t x) { return static_cast<std::int32_t>(x); };
    const std::int64_t width = places.shape.back(), step = places.strides.back(), window = terms.shape.back();
    const std::int64_t sums = target.is_cpu ? std::min(target.vector_registers, target.max_registers) * 3 / 4 /
                                                  (is_complex(c.out.type) ? 2 : 1)
                                            : 4;
    const std::int64_t rows = ceil_div(c.channels(), ceil_div(c.channels(), std::max<std::int64_t>(sums / 2, 4)));
    const bool has_lines = target.is_cpu && width > 2;
    const std::int64_t lanes =
        !target.is_cpu ? group_size(target, 64) : lanes_for(target, c.out.type, has_lines ? width : c.places());
    const std::int64_t packets = count_packets(places, lanes, has_lines);
    return {!has_lines      ? Form::flat
            : width < lanes ? Form::short_lines
                            : Form::long_lines,
            narrow(lanes),
            narrow(rows),
            narrow(std::clamp<std::int64_t>(std::min(sums / rows, packets), 1, target.is_cpu ? 6 : 2)),
            target.is_cpu ? 16 : 1,
            narrow(window <= 7 ? window : 0),
            narrow(has_lines && step >= 1 && step <= 4 ? step : 0)};
  }
};

using Form = Packing::Form;

class Pixels {
 public:
  Pixels(Launch& launch, const Correlation& c, const Packing& packing, const std::vector<Layout>& places,
         const std::vector<Layout>& terms)
      : packing_(packing),
        code_(launch, c),
        places_(launch, places, code_.index),
        terms_(launch, packing.window > 0 ? without_last_axis(terms) : terms, code_.index),
        input_step_(launch.stride(terms[0].strides.back(), code_.index)),
        weight_step_(launch.stride(terms[1].strides.back(), code_.index)),
        results_(launch, merged_together({c.places_in_out()}), code_.index),
        width_(launch.integer(places[0].shape.back(), code_.index)),
        per_line_(launch, ceil_div(places[0].shape.back(), packing.lanes), code_.index),
        count_(launch.integer(count_packets(places[0], packing.lanes, packing.form != Form::flat), code_.index)) {}

  void compute() const {
    const DType index = code_.index;
    const CorrelationCode::Operands in = code_.operands();
    const Value top = group_id(0, index) * packing_.rows, rows = minimum(*code_.channels - top, packing_.rows);
    const Value first = group_id(1, index) * packing_.packets(), packets = minimum(*count_ - first, packing_.packets());
    const Matrix out = in.out.from(top, 0);
    const Locate locate = packing_.form == Form::flat ? in_flat_order(first) : in_lines(first, packets);
    Values weight_rows;
    for (std::int64_t r = 0; r < packing_.rows; ++r)
      weight_rows.push_back(in.weights.position(top + minimum(r, rows - 1), 0));

    loop(0, packets, packing_.vectors, [&](const Value& leading) {
      std::vector<Packet> tile;
      tile.reserve(packing_.vectors);
      for (std::int64_t v = 0; v < packing_.vectors; ++v) tile.push_back(locate(leading + v));
      const Values sums = sum_tile(in, weight_rows, tile);
      for (std::size_t r = 0; r < weight_rows.size(); ++r) {
        if_(r < rows, [&] {
          for (std::size_t v = 0; v < tile.size(); ++v)
            out.store(r, tile[v].out + tile[v].lane * places_.step(1), sums[r * tile.size() + v], tile[v].present);
        });
      }
    });
    if (!code_.has_epilogue()) return;
    if (packing_.form != Form::flat) return finish_lines(out, rows, first, packets);
    loop(0, packets, 1, [&](const Value& which) {
      const Packet packet = locate(which);
      const CorrelationCode::Cell cell = code_.cell(out.position(0, packet.out));
      const auto at = [&](const Value& r) { code_.finish(cell.row + r, cell.column, out.load(r, packet.out)); };
      if_(packet.present, [&] { loop(0, rows, 1, at); });
    });
  }

 private:
  struct Packet {
    /// The offsets of the line's first place in it, and how far along the line the lane is from there.
    Value input, out, lane;
    /// Whether the lane has a place.
    Value present;
  };
  /// Gives one of the group's packets. Those past the last repeat it, or have no place.
  using Locate = std::function<Packet(const Value& which)>;

  Locate in_flat_order(const Value& first) const {
    return [this, first](const Value& which) {
      const Value place = (first + which) * packing_.lanes + local_id(code_.index), present = place < *code_.places;
      const Offsets::Point point = places_.at(minimum(place, *code_.places - 1));
      return Packet{point.offsets[0], point.offsets[1], trace::constant(0, code_.address), present};
    };
  }

  /// The divisions for all the group's packets are done first, as vectors.
  Locate in_lines(const Value& first, const Value& packets) const {
    const DType index = code_.index;
    const std::int64_t lanes = packing_.lanes, size = round_up(packing_.packets(), lanes);
    const trace::Memory table = trace::Memory::local(2 * size, index);
    loop(0, minimum(packets + packing_.vectors, size), lanes, [&](const Value& i) {
      const Value entry = i + local_id(index);
      Value line = first + minimum(entry, packets - 1);
      const Value column = maximum(minimum(per_line_.take_from(line) * lanes, *width_ - lanes), 0);
      const Offsets::Point point = places_.at(line * *width_ + column);
      table.store(entry, point.offsets[0]);
      table.store(entry + size, point.offsets[1]);
    });
    trace::group_barrier();
    return [this, table, size](const Value& which) {
      const Value lane = local_id(code_.index),
                  present = packing_.form == Form::long_lines ? Value(true) : lane < *width_;
      return Packet{table.load(which).astype(code_.address), table.load(which + size).astype(code_.address),
                    local_id(code_.address), present};
    };
  }

  /// Runs the epilogue on the places that the group's packets are the first to have. Those follow one another.
  void finish_lines(const Matrix& out, const Value& rows, const Value& first, const Value& packets) const {
    const auto first_place = [&](Value packet) {
      const Value column = per_line_.take_from(packet) * packing_.lanes;
      return packet * *width_ + column;
    };
    const Team team(code_.target, packing_.lanes, code_.address);
    team.barrier();
    results_.for_each_run(first_place(first), first_place(first + packets),
                          [&](const Value&, const Offsets::Point& at) {
                            code_.finish_run(team, out.from(0, at.offsets[0]), rows, at.run.astype(code_.address));
                          });
  }

  Values sum_tile(const CorrelationCode::Operands& in, const Values& weight_rows,
                  const std::vector<Packet>& tile) const {
    const DType address = code_.address;
    const Value apart = packing_.step > 0 ? trace::constant(packing_.step, address) : places_.step(0).astype(address);
    const Value present = packing_.form == Form::short_lines ? tile[0].present : Value(true);
    const Value input_step = (*input_step_).astype(address), weight_step = (*weight_step_).astype(address);
    RegisterTile sums(code_.target, packing_.rows, packing_.vectors, code_.type);
    const auto add = [&](const Value& from, const Value& weight, std::int64_t i) {
      Values elements;
      for (const Packet& packet : tile)
        elements.push_back(in.input.load_at(from + packet.input + packet.lane * apart + i * input_step, present));
      sums.add(
          [&](std::int64_t r) {
            return in.weights.load_at(weight_rows[static_cast<std::size_t>(r)] + weight + i * weight_step);
          },
          elements);
    };
    const std::int64_t unrolled = std::max(packing_.window, 1);
    const auto counted = [&](const Value& term) { return trace::unguarded_quotient(term, unrolled); };
    terms_.for_each_run(counted(in.begin), counted(in.end), [&](const Value& /*first*/, const Offsets::Point& point) {
      loop(0, point.run.astype(address), 1, [&](const Value& k) {
        const auto offset = [&](std::size_t layout) {
          return point.offsets[layout].astype(address) + k * terms_.step(layout).astype(address);
        };
        for (std::int64_t i = 0; i < unrolled; ++i) add(in.input.offset + offset(0), offset(1), i);
      });
    });
    return sums.totals();
  }

  Packing packing_;
  CorrelationCode code_;
  /// The terms count whole windows, if those are unrolled.
  Offsets places_, terms_;
  NumberSlot input_step_, weight_step_;  // within a window
  Offsets results_;
  NumberSlot width_;
  Divisor per_line_;
  NumberSlot count_;
};

}  // namespace

void correlate_by_pixels(const Correlation& c) {
  Launch launch(c.device(), "convolve");
  const std::vector<Layout> places = merged_together({c.places_in_input(), c.places_in_out()});
  const std::vector<Layout> terms = merged_together({c.terms_in_input(), c.terms_in_weights()});
  const Packing packing = Packing::choose(launch.target(), c, places[0], terms[0]);
  launch.depends_on(Schedule::convolution_by_pixels, packing);
  const Pixels pixels(launch, c, packing, places, terms);
  const std::int64_t packets = count_packets(places[0], packing.lanes, packing.form != Form::flat);
  const std::array groups{ceil_div(c.channels(), packing.rows), ceil_div(packets, packing.packets()),
                          c.groups() * c.parts()};
  launch.run(Extent::of_groups(groups, packing.lanes, c.work(4)), [&] { pixels.compute(); });
}

}  // namespace weft::ops
