#include "ops/convolution/panels.hpp"

#include <limits>

#include "ops/matmul/gemm_code.hpp"

namespace weft::ops {

// The model is a processor that starts two loads and two multiplications in each cycle.
PanelTile PanelTile::choose(const Target& target, const Correlation& c, std::int64_t places) {
  constexpr std::int64_t most_rows = 8, least_in_flight = 9;  // each row's address takes a register
  const std::int64_t registers =
      std::min(target.vector_registers, target.max_registers) / (is_complex(c.out.type) ? 2 : 1);
  const std::int64_t height = std::min<std::int64_t>(places, 840);  // which any count of rows divides
  PanelTile best{lanes_for(target, c.out.type, c.channels()), 1, 1};
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t vectors = 1; vectors <= 4; ++vectors) {
    for (std::int64_t rows = std::min(most_rows, (registers - vectors - 1) / vectors); rows > 0; --rows) {
      const std::int64_t loads = rows + vectors + 1,
                         step = 8 * std::max({rows * vectors, loads, least_in_flight}) + loads;
      const std::int64_t cost = step * ceil_div(height, rows) * ceil_div(c.channels(), vectors * best.lanes);
      if (cost < least) best = {best.lanes, rows, vectors};
      least = std::min(least, cost);
    }
  }
  return best;
}

void PanelTile::add(const CorrelationCode& code, Element element, const Matrix& weights, const Value& depth,
                    const Value& is_first, const Matrix& sums) const {
  constexpr std::int64_t unroll = 4;
  const Value lane = local_id(code.address);
  RegisterTile tile(code.target, rows, vectors, code.type);
  const auto step = [&](const Value& d, std::int64_t ahead) {
    Values row;
    for (std::int64_t v = 0; v < vectors; ++v)
      row.push_back(weights.load_at(weights.position(d, lane) + (ahead * vectors + v) * lanes));
    tile.add([&](std::int64_t r) { return element(static_cast<std::size_t>(r), d, ahead); }, row);
  };
  const Value whole = depth & -unroll;
  loop(0, whole, unroll, [&](const Value& d) {
    for (std::int64_t ahead = 0; ahead < unroll; ++ahead) step(d, ahead);
  });
  loop(whole, depth, 1, [&](const Value& d) { step(d, 0); });

  Values totals = tile.totals();
  const Value first = sums.position(0, lane);
  if_(!is_first, [&] {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += sums.load_at(first + i * lanes);
  });
  for (std::size_t i = 0; i < totals.size(); ++i) sums.memory.store(first + i * lanes, totals[i]);
}

void store_transposed(const CorrelationCode& code, const Team& team, const Matrix& sums, const Matrix& out,
                      const Value& channels, const Value& places) {
  const Value run = places.astype(code.address);
  team.read(sums.T(), channels.astype(code.address), run,
            [&](const Value& channel, const Value& column, const Value& lane, const Value& sum, const Value& present) {
              out.store(channel, column + lane, sum, present);
            });
  if (code.has_epilogue()) code.finish_run(team, out, channels, run);
}

}  // namespace weft::ops
