#include "transforms/scan/stage_gpu.hpp"

#include "base/types.hpp"

namespace weft::transforms::fused {

std::int64_t StageTiling::local_bytes(const Schedule& schedule, const Stage& stage) const {
  std::int64_t bytes = 0;
  for (const Stage::Bundle& bundle : stage.bundles) {
    const Term& left = schedule.program.terms[bundle.left];
    const std::int64_t size = itemsize(accumulator_type(left.type));
    bytes += std::ssize(bundle.products) * round_up(rows * shares() * columns * size, 32) +
             keeps_lefts * round_up(rows * left.width * size, 32);
  }
  return bytes;
}

StageTile::StageTile(const LoopCode& code, const Stage& stage, const StageTiling& tiling, const LocalWeights& weights,
                     const Value& step, const Value& rows)
    : code_(code),
      stage_(stage),
      tiling_(tiling),
      weights_(weights),
      step_(step),
      rows_(rows),
      top_(ops::group_id(1, code.index()) * tiling.rows),
      x_(ops::local_id(code.index()) & (tiling.columns - 1)),
      y_(ops::local_id(code.index()) >> std::countr_zero(static_cast<std::uint64_t>(tiling.columns))) {
  if (tiling.keeps_lefts == 0 || stage.bundles.empty()) return;
  for (const Stage::Bundle& bundle : stage.bundles) {
    const Term& left = code.term(bundle.left);
    lefts_.push_back(trace::Memory::local(tiling.rows * left.width, accumulator_type(left.type)));
    ops::loop(ops::local_id(code.index()), trace::constant(tiling.rows * left.width, code.index()), tiling.items,
              [&](const Value& place) {
                const Value row = trace::unguarded_quotient(place, left.width);
                lefts_.back().store(
                    place, code.load(bundle.left, {step_, minimum(top_ + row, rows_ - 1), place - row * left.width}));
              });
  }
  trace::group_barrier();
}

Value StageTile::part_at(const Value& row, const Value& share) const {
  return (share * tiling_.rows + row) * tiling_.columns + x_;
}

void StageTile::compute(const Value& first) const {
  const Value column = first + x_;
  std::vector<trace::Memory> parts;
  for (std::size_t i = 0; i < stage_.bundles.size(); ++i) {
    const Stage::Bundle& bundle = stage_.bundles[i];
    for (std::size_t k = 0; k < bundle.products.size(); ++k) {
      parts.push_back(trace::Memory::local(tiling_.rows * tiling_.shares() * tiling_.columns,
                                           accumulator_type(code_.term(bundle.left).type)));
    }
    if_(tiling_.shares() < tiling_.layers() ? y_ < tiling_.shares() : Value(true),
        [&] { multiply(i, minimum(column, stage_.width - 1), std::span(parts).last(bundle.products.size())); });
  }
  if (!parts.empty()) trace::group_barrier();
  const auto finish = [&](const Value& row) {
    if_(row < tiling_.rows && top_ + row < rows_ && column < stage_.width, [&] {
      Values products;
      for (const trace::Memory& each : parts) {
        Value total = each.load(part_at(row, 0));
        for (std::int64_t share = 1; share < tiling_.shares(); ++share) total += each.load(part_at(row, share));
        products.push_back(total);
      }
      code_.finish(stage_, {step_, top_ + row, column}, products);
    });
  };
  if (tiling_.rows <= tiling_.layers()) return finish(y_);
  ops::loop(y_, trace::constant(tiling_.rows, code_.index()), tiling_.layers(), finish);
}

void StageTile::multiply(std::size_t which, const Value& column, std::span<const trace::Memory> parts) const {
  const Stage::Bundle& bundle = stage_.bundles[which];
  const std::int64_t depth = code_.term(bundle.left).width, shares = tiling_.shares();
  ops::RegisterTile tile(code_.target(), tiling_.rows, std::ssize(bundle.products), parts[0].dtype());
  const auto add_term = [&](const Value& k, const Value& present) {
    Values weights;
    for (const TermId product : bundle.products) {
      const auto near = weights_.find(product);
      weights.push_back(near != weights_.end() ? near->second.load(k * stage_.width + column, present)
                                               : code_.weight(product, k, column, present));
    }
    tile.add(
        [&](std::int64_t row) {
          return lefts_.empty() ? code_.load(bundle.left, {step_, minimum(top_ + row, rows_ - 1), k, present})
                                : lefts_[which].load(k + row * depth, present);
        },
        weights);
  };
  const std::int64_t whole = depth / shares * shares;
  if (whole > 0)
    ops::loop(0, trace::constant(whole, code_.index()), shares, [&](const Value& k) { add_term(k + y_, true); });
  if (whole < depth) add_term(whole + y_, whole + y_ < depth);
  const Values sums = tile.totals();
  for (std::size_t i = 0; i < sums.size(); ++i) parts[i % parts.size()].store(part_at(i / parts.size(), y_), sums[i]);
}

StageTiling tiling_of_stage(const Target& target, const Schedule& schedule, const Stage& stage, std::int64_t rows) {
  const std::int64_t columns = ops::group_size(target, std::min<std::int64_t>(2 * stage.width - 1, 32));
  StageTiling tiling{ops::group_size(target, 8 * columns), columns, 1, 0};
  if (stage.bundles.empty()) return {tiling.items, columns, tiling.layers(), 0};
  const auto fits = [&](const StageTiling& each) {
    return each.local_bytes(schedule, stage) <= target.usual_local_bytes();
  };
  // Taller tiles read the matrices less often, as long as there is a group left for each core.
  for (StageTiling taller = tiling; (taller.rows *= 2) <= std::min(tiling.layers(), rows); tiling = taller) {
    if (!fits(taller) || 2 * ceil_div(rows, taller.rows) * ceil_div(stage.width, columns) <= target.cores) break;
  }
  if (tiling.rows > 1 && fits({tiling.items, columns, tiling.rows, 1})) tiling.keeps_lefts = 1;
  return tiling;
}

void launch_stage(const Loop& loop, const Stage& stage, std::size_t number, std::int64_t step) {
  Launch launch(*loop.settings.device, "scan_step");
  const std::int64_t rows = loop.settings.rows;
  const StageTiling tiling = tiling_of_stage(launch.target(), loop.schedule, stage, rows);
  launch.depends_on(number, tiling);
  const LoopCode code(launch, loop, stage.tracks, loop.index);
  const runtime::NumberSlot step_slot = launch.integer(step, loop.index), rows_slot = launch.integer(rows, loop.index);
  const std::array<std::int64_t, 3> groups{ceil_div(stage.width, tiling.columns), ceil_div(rows, tiling.rows), 1};
  launch.run(ops::Extent::of_groups(groups, tiling.items, 0), [&] {
    StageTile(code, stage, tiling, {}, *step_slot, *rows_slot).compute(ops::group_id(0, loop.index) * tiling.columns);
  });
}

}  // namespace weft::transforms::fused
