// The loop over the steps is inside the kernel. A group takes a band of rows through all of them, and so waits for no
// other. Where there are too few rows to go round, a team of groups shares a band, and each keeps its columns of the
// matrices in its core's cache.
//
// A stage runs chunk by chunk. A chunk's columns of each product are summed in tiles of registers from panels that were
// packed before the first step, and its formulas follow while those sums are in the first cache. Each sum is added up
// in order, so no result depends on the rows, the tiles or the threads.
#include <weft/creation.hpp>

#include "base/types.hpp"
#include "transforms/scan/loop.hpp"
#include "transforms/scan/phase_barrier.hpp"

namespace weft::transforms::fused {
namespace {

using ops::loop;
using Point = LoopCode::Point;

constexpr std::int64_t band_rows = 48;  // at most
/// The registers of sums that keep two multipliers busy, each of which takes four cycles.
constexpr std::int64_t busy_registers = 8;

/// A packet is the group's lanes. It is two registers if the stages are wide enough, since formulas then overlap.
struct Packet {
  std::int64_t lanes, registers;

  static Packet choose(const Target& target, const Schedule& schedule) {
    std::int64_t widest = 1;
    for (const Stage& stage : schedule.stages) widest = std::max(widest, stage.width);
    const std::int64_t one = target.vector_bytes / schedule.widest_bytes;
    const std::int64_t lanes = ops::group_size(target, std::min(2 * one, widest));
    return {lanes, ceil_div(lanes, one)};
  }
};

/// How a stage's columns are cut. The last packet overlaps the one before, if it must, so that none needs a mask.
struct Chunks {
  Chunks(const Stage& stage, const Packet& packet) : packets(ceil_div(stage.width, packet.lanes)) {
    // Even one row needs enough panels to keep the multipliers busy.
    std::int64_t most = 1;
    for (const Stage::Bundle& bundle : stage.bundles)
      most = std::max(most, ceil_div(busy_registers / packet.registers, std::ssize(bundle.products)));
    count = ceil_div(packets, most);
    each = ceil_div(packets, count);
  }

  std::int64_t packets, count, each;
};

/// The panels of a chunk of a bundle: for each product in turn, one for each packet.
std::int64_t panels_of(const Stage::Bundle& bundle, const Chunks& chunks) {
  return std::ssize(bundle.products) * chunks.each;
}

/// The local memory that a group's sums take.
std::int64_t sum_bytes(const Schedule& schedule, const Packet& packet) {
  std::int64_t panels = 0;
  for (const Stage& stage : schedule.stages) {
    for (const Stage::Bundle& bundle : stage.bundles) panels += panels_of(bundle, Chunks(stage, packet));
  }
  return panels * band_rows * packet.lanes * schedule.widest_bytes;
}

/// What a step asks of one row.
struct Load {
  Load(const Schedule& schedule, const Packet& packet) {
    for (const Stage& stage : schedule.stages) {
      std::int64_t depths = 0;
      for (const Stage::Bundle& bundle : stage.bundles)
        depths += std::ssize(bundle.products) * schedule.program.terms[bundle.left].width;
      const Chunks chunks(stage, packet);
      for (const TermId id : stage.formulas) {
        const Term& term = schedule.program.terms[id];
        if (term.mixes_columns())
          work += schedule.program.terms[term.arguments[0].term].width * chunks.packets * packet.registers;
      }
      work += (depths + 4 * std::ssize(stage.formulas) + 1) * chunks.packets * packet.registers;
      matrix_bytes += depths * stage.width * schedule.widest_bytes;
      if (depths > 0) chunks_to_share = std::min(chunks_to_share, chunks.count);
    }
  }

  std::int64_t work = 0;  // in operations on registers
  std::int64_t matrix_bytes = 0;
  std::int64_t chunks_to_share = max_array_bytes;
};

/// Who does what.
struct Sharing {
  std::int64_t bands, members;
  std::int64_t work;

  static Sharing choose(const Target& target, const Loop& loop, const Packet& packet) {
    // A thread must have this much work in all, and a member of a team this much between two barriers.
    constexpr double thread_work = 1 << 15, member_work = 1 << 11;
    const auto up_to = [](double wanted, std::int64_t most) {
      return static_cast<std::int64_t>(std::clamp(wanted, 1.0, static_cast<double>(most)));
    };
    const Load load(loop.schedule, packet);
    const std::int64_t rows = loop.settings.rows, fewest_bands = ceil_div(rows, band_rows);
    const double step_work = static_cast<double>(load.work) * static_cast<double>(rows);
    const double work = step_work * static_cast<double>(loop.settings.steps);
    // Each band reads all the matrices, so it must be taller if they come from beyond its core's cache.
    const std::int64_t tall = load.matrix_bytes <= target.cache_bytes[1] ? 8 : 24;
    const std::int64_t tall_bands = std::min(std::max(rows / tall, fewest_bands), target.cores);
    const auto barriers = static_cast<double>(tall_bands * std::max<std::int64_t>(std::ssize(loop.schedule.stages), 1));
    const std::int64_t most_members = target.i64 ? std::min(target.cores / tall_bands, load.chunks_to_share) : 1;
    const std::int64_t members = up_to(step_work / barriers / member_work, most_members);
    const std::int64_t at_once =
        up_to(work / thread_work, std::min(target.cores / members, members > 1 ? ceil_div(rows, 4) : rows));
    return {std::min(round_up(fewest_bands, at_once), rows), members, up_to(work, std::int64_t{1} << 56)};
  }
};

/// One of `parts` nearly equal runs of `count` things.
std::array<Value, 2> run_of(const Value& count, const Value& part, const Value& parts) {
  const Value each = trace::unguarded_quotient(count, parts), longer = count - each * parts;
  return {each * part + minimum(part, longer), each * (part + 1) + minimum(part + 1, longer)};
}

/// The code of one stage.
class StageCode {
 public:
  /// `packed` has a memory for each bundle.
  StageCode(const Target& target, const LoopCode& code, const Stage& stage, const Packet& packet,
            std::span<const runtime::BufferSlot> packed)
      : code_(code),
        stage_(stage),
        packet_(packet),
        chunks_(stage, packet),
        packed_(packed),
        tallest_(std::min(target.vector_registers, target.max_registers) >= 32 ? 8 : 6),
        lane_(ops::local_id(code.index())),
        present_(stage.width < packet.lanes ? ops::local_id() < stage.width : Value(true)) {
    for (const Stage::Bundle& bundle : stage.bundles) {
      const DType type = accumulator_type(code.term(bundle.left).type);
      sums_.push_back(trace::Memory::local(panels_of(bundle, chunks_) * band_rows * packet.lanes, type));
    }
  }

  void pack(const Value& part, const Value& parts) const {
    if (stage_.bundles.empty()) return;
    const auto [first, end] = run_of(index(chunks_.count), part, parts);
    loop(first, end, 1, [&](const Value& chunk) {
      loop(0, index(chunks_.each), 1, [&](const Value& packet) {
        const Value column = column_of(chunk * chunks_.each + packet);
        for (std::size_t b = 0; b < stage_.bundles.size(); ++b) {
          const Stage::Bundle& bundle = stage_.bundles[b];
          for (std::size_t i = 0; i < bundle.products.size(); ++i) {
            const Value panel = panel_at(bundle, chunk, packet + i * chunks_.each);
            loop(0, index(code_.term(bundle.left).width), 1, [&](const Value& k) {
              (*packed_[b]).store(panel + k * packet_.lanes, code_.weight(bundle.products[i], k, column, present_));
            });
          }
        }
      });
    });
  }

  struct Band {
    Value step, top, rows;
  };

  void compute(const Band& band, const Value& part, const Value& parts) const {
    const auto [first, end] = run_of(index(chunks_.count), part, parts);
    if (sums_.empty()) {
      each_point(band, first, end - first, [&](const Point& point, const Value&) { code_.finish(stage_, point, {}); });
      return;
    }
    loop(first, end, 1, [&](const Value& chunk) {
      const Value left = chunk * chunks_.each, packets = minimum(chunks_.packets - left, chunks_.each);
      for (std::size_t bundle = 0; bundle < sums_.size(); ++bundle) multiply(band, chunk, bundle);
      each_point(band, left, packets, [&](const Point& point, const Value& first_sum) { finish(point, first_sum); });
    });
  }

 private:
  Value index(std::int64_t n) const { return trace::constant(n, code_.index()); }

  Value column_of(const Value& packet) const {
    return minimum(packet * packet_.lanes, std::max<std::int64_t>(stage_.width - packet_.lanes, 0)) + lane_;
  }

  Value panel_at(const Stage::Bundle& bundle, const Value& chunk, const Value& panel) const {
    return (chunk * panels_of(bundle, chunks_) + panel) * (code_.term(bundle.left).width * packet_.lanes) + lane_;
  }

  Value sum_at(const Value& panel, const Value& row) const { return (panel * band_rows + row) * packet_.lanes + lane_; }

  /// Visits so many `packets` of each row, from packet `left` on, each with the place of its first product's sum.
  void each_point(const Band& band, const Value& left, const Value& packets,
                  FunctionRef<void(const Point&, const Value&)> visit) const {
    loop(0, band.rows, 1, [&](const Value& row) {
      loop(0, packets, 1, [&](const Value& packet) {
        visit({band.step, band.top + row, column_of(left + packet), present_}, sum_at(packet, row));
      });
    });
  }

  void finish(const Point& point, const Value& first_sum) const {
    Values products;
    for (std::size_t b = 0; b < sums_.size(); ++b) {
      for (std::size_t i = 0; i < stage_.bundles[b].products.size(); ++i)
        products.push_back(sums_[b].load(first_sum + i * chunks_.each * band_rows * packet_.lanes));
    }
    code_.finish(stage_, point, products);
  }

  /// Tiles are `tallest_`, 4, 2 or 1 rows high, and the lower ones take more panels at a time.
  void multiply(const Band& band, const Value& chunk, std::size_t bundle) const {
    const Value whole = trace::unguarded_quotient(band.rows, index(tallest_)) * tallest_;
    // Two tiles of 4 are better than one of 6 and one of 2.
    const Value tall = tallest_ == 6 ? where(((band.rows - whole) & 2) != 0 && whole > 0, whole - 6, whole) : whole;
    const Value fours = tall + ((band.rows - tall) & -4), twos = fours + ((band.rows - fours) & 2);
    const auto sweep = [&](std::int64_t height, FunctionRef<void(const Value&, std::int64_t)> tiles) {
      const std::int64_t panels = panels_of(stage_.bundles[bundle], chunks_);
      const std::int64_t across = std::min(busy_registers / packet_.registers / height, panels);
      loop(0, index(panels - panels % across), across, [&](const Value& panel) { tiles(panel, across); });
      if (panels % across != 0) tiles(index(panels - panels % across), panels % across);
    };
    sweep(4, [&](const Value& panel, std::int64_t across) {
      loop(0, tall, tallest_, [&](const Value& row) { tile(band, chunk, bundle, {row, tallest_, panel, across}); });
      loop(tall, fours, 4, [&](const Value& row) { tile(band, chunk, bundle, {row, 4, panel, across}); });
    });
    const auto low_tiles = [&](const Value& row, std::int64_t height) {
      sweep(height,
            [&](const Value& panel, std::int64_t across) { tile(band, chunk, bundle, {row, height, panel, across}); });
    };
    if_(fours < twos, [&] { low_tiles(fours, 2); });
    if_(twos < band.rows, [&] { low_tiles(twos, 1); });
  }

  struct Tile {
    Value row;
    std::int64_t height;
    Value panel;
    std::int64_t across;
  };

  void tile(const Band& band, const Value& chunk, std::size_t b, const Tile& tile) const {
    const Stage::Bundle& bundle = stage_.bundles[b];
    const std::int64_t depth = code_.term(bundle.left).width, lanes = packet_.lanes;
    const std::int64_t unroll = depth >= 32 ? 4 : 1;
    const Value panel = panel_at(bundle, chunk, tile.panel);
    ops::RegisterTile registers(code_.target(), tile.height, tile.across, sums_[b].dtype());
    const auto add_term = [&](const Value& k, std::int64_t ahead) {
      Values weights;
      for (std::int64_t i = 0; i < tile.across; ++i)
        weights.push_back((*packed_[b]).load(panel + k * lanes + (i * depth + ahead) * lanes));
      registers.add(
          [&](std::int64_t row) { return code_.load(bundle.left, {band.step, band.top + tile.row, k}, row, ahead); },
          weights);
    };
    loop(0, index(depth - depth % unroll), unroll, [&](const Value& k) {
      for (std::int64_t ahead = 0; ahead < unroll; ++ahead) add_term(k, ahead);
    });
    for (std::int64_t k = depth - depth % unroll; k < depth; ++k) add_term(index(0), k);
    const Values sums = registers.totals();
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      sums_[b].store(sum_at(tile.panel, tile.row) + (i % tile.across * band_rows + i / tile.across) * lanes,
                     sums[static_cast<std::size_t>(i)]);
    }
  }

  const LoopCode& code_;
  const Stage& stage_;
  Packet packet_;
  Chunks chunks_;
  std::span<const runtime::BufferSlot> packed_;
  std::int64_t tallest_;
  Value lane_, present_;
  std::vector<trace::Memory> sums_;  // for each bundle
};

/// The kernel, which packs the matrices, runs the steps, or does both.
class Kernel {
 public:
  explicit Kernel(const Loop& loop)
      : loop_(loop),
        device_(*loop.settings.device),
        packet_(Packet::choose(device_.target, loop.schedule)),
        sharing_(Sharing::choose(device_.target, loop, packet_)) {
    for (const Stage& stage : loop.schedule.stages) {
      const Chunks chunks(stage, packet_);
      for (const Stage::Bundle& bundle : stage.bundles) {
        const Term& left = loop.schedule.program.terms[bundle.left];
        const DType type = accumulator_type(left.type);
        const std::int64_t elements = chunks.count * panels_of(bundle, chunks) * left.width * packet_.lanes;
        packed_.emplace_back(runtime::Buffer(device_, elements * itemsize(type), "scan"), type);
        packed_elements_ += elements;
      }
    }
    if (sharing_.members > 1)
      counters_ =
          zeros({sharing_.bands * PhaseBarrier::counters(sharing_.members)}, i64, detail::Access::device(device_))
              .eval();
  }

  void run() const {
    const std::int64_t groups = sharing_.bands * sharing_.members;
    if (groups > 1 && !packed_.empty()) launch(std::min(groups, device_.target.cores), true, false, packed_elements_);
    launch(groups, groups == 1, true, sharing_.work);
  }

 private:
  struct Arguments {
    SmallVector<runtime::BufferSlot, 8> packed;
    runtime::BufferSlot counters;
    runtime::NumberSlot packers, steps, rows, bands, members;
  };

  /// Side by side in memory, the rows of different bands would pass between their cores' caches at every step.
  bool holds_relays() const {
    const Target& target = device_.target;
    std::int64_t bytes = 0;
    for (const Track& track : loop_.schedule.tracks)
      bytes += track.kind == Track::Kind::relay ? band_rows * track.width * itemsize(track.type) : 0;
    return sharing_.members == 1 &&
           bytes <= std::min(target.cache_bytes[1], (target.local_bytes - sum_bytes(loop_.schedule, packet_)) / 2);
  }

  void launch(std::int64_t groups, bool packs, bool runs, std::int64_t work) const {
    Launch launch(device_, "scan");
    // Indices as wide as addresses make the best code.
    const DType index = device_.target.i64 ? i64 : std::max(loop_.index, array::index_type(packed_elements_));
    const LoopCode code(launch, loop_, loop_.schedule.used, index);
    Arguments arguments{};
    for (const auto& [buffer, type] : packed_) arguments.packed.push_back(launch.buffer(buffer.block(), type));
    if (sharing_.members > 1) arguments.counters = launch.buffer(array::for_reading(counters_), i64);
    arguments.packers = launch.integer(packs ? groups : 0, index);
    arguments.steps = launch.integer(runs ? loop_.settings.steps : 0, index);
    arguments.rows = launch.integer(loop_.settings.rows, index);
    arguments.bands = launch.integer(sharing_.bands, index);
    arguments.members = launch.stride(sharing_.members, index);
    launch.run(runtime::Extent::of_groups({groups, 1, 1}, packet_.lanes, work), [&] { body(code, arguments); });
  }

  void body(LoopCode code, const Arguments& arguments) const {
    std::span<const runtime::BufferSlot> packed(arguments.packed.data(), arguments.packed.size());
    std::vector<StageCode> prologue, stages;
    for (const Stage& stage : loop_.schedule.prologue)
      prologue.emplace_back(device_.target, code, stage, packet_, packed);
    for (const Stage& stage : loop_.schedule.stages) {
      stages.emplace_back(device_.target, code, stage, packet_, packed);
      packed = packed.subspan(stage.bundles.size());
    }
    const Value group = ops::group_id(0, code.index()), size = *arguments.members;
    if_(*arguments.packers > 0, [&] {
      for (const StageCode& stage : stages) stage.pack(group, *arguments.packers);
    });
    if_(*arguments.steps > 0, [&] {
      const Value band = trace::unguarded_quotient(group, size);
      const std::array<Value, 2> rows = run_of(*arguments.rows, band, *arguments.bands);
      if (holds_relays()) code.hold_relays(rows[0], band_rows);
      std::optional<PhaseBarrier> barrier;
      if (sharing_.members > 1) barrier.emplace(*arguments.counters, band, size, group - band * size);
      const auto compute = [&](const StageCode& stage, const Value& step) {
        const auto work = [&](const Value& part) {
          stage.compute({step, rows[0], rows[1] - rows[0]}, part, size);
          trace::group_barrier();
        };
        barrier ? barrier->share(work) : work(trace::constant(0, code.index()));
      };
      for (const StageCode& stage : prologue) compute(stage, trace::constant(-1, code.index()));
      loop(0, *arguments.steps, 1, [&](const Value& step) {
        for (const StageCode& stage : stages) compute(stage, step);
      });
    });
  }

  const Loop& loop_;
  runtime::DeviceState& device_;
  Packet packet_;
  Sharing sharing_;
  std::vector<std::pair<runtime::Buffer, DType>> packed_;  // for each bundle
  std::int64_t packed_elements_ = 0;
  Array counters_;
};

}  // namespace

bool fits_cpu(const Schedule& schedule, const Target& target) {
  std::int64_t buffers = std::ssize(schedule.used) + 2;  // with the teams' counters, and for spills
  for (const Stage& stage : schedule.stages) buffers += std::ssize(stage.bundles);
  return buffers <= target.max_buffers && sum_bytes(schedule, Packet::choose(target, schedule)) <= target.local_bytes &&
         number_bytes(schedule, schedule.used.size()) <= target.number_bytes;
}

void run_on_cpu(const Loop& loop) { Kernel(loop).run(); }

}  // namespace weft::transforms::fused
