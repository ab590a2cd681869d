// Products with too few columns, or too short an inner axis, for tiles to pay.
#include "ops/linalg/team.hpp"
#include "ops/matmul/gemm_code.hpp"

namespace weft::ops {
namespace {

/// Adds up the lanes of each of a power of two of vectors. Lane i of result j is the total of vector j * lanes + i.
Values fold_together(Values sums, std::int64_t lanes) {
  const Value lane = local_id();
  for (std::int64_t bit = 1; bit < lanes; bit *= 2) {
    const Value upper = (lane & bit) != 0;
    Values folded;
    for (std::size_t i = 0; i < sums.size(); i += 2) {
      const Value &even = sums[i], &odd = sums[std::min(i + 1, sums.size() - 1)];
      folded.push_back(where(upper, odd, even) + trace::shuffle(where(upper, even, odd), lane ^ bit));
    }
    sums.clear();
    sums.insert(sums.end(), folded.begin(), folded.end());
  }
  return sums;
}

struct DotTile {
  std::int64_t lanes, rows, columns;
  std::int64_t ways;  // sums of each element, which take turns so that none waits for another

  static DotTile choose(const Target& target, const Product& product) {
    const DType type = product.c.view.type;
    const std::int64_t most = floor_power_of_two(target.vector_registers / (is_complex(type) ? 4 : 2));
    const std::int64_t columns = std::min<std::int64_t>(floor_power_of_two(2 * product.n() - 1), most >= 16 ? 4 : 2);
    const std::int64_t rows = std::min({floor_power_of_two(2 * product.m() - 1), most / columns, std::int64_t{8}});
    return {lanes_for(target, type, product.k()), rows, columns, std::max<std::int64_t>(4 / (rows * columns), 1)};
  }
};

/// The tile of c whose corner is at `top` and `left`. Lines past the edge repeat the last, and are not stored.
void dot_tile(const ProductCode& code, const Team& team, const DotTile& tile, const ProductCode::Operands& in,
              const Value& top, const Value& left) {
  Values rows, columns;
  for (std::int64_t i = 0; i < tile.rows; ++i) rows.push_back(in.a.position(minimum(top + i, *code.m - 1), 0));
  for (std::int64_t j = 0; j < tile.columns; ++j) columns.push_back(in.b.position(0, minimum(left + j, *code.n - 1)));
  RegisterTile sums(code.target, tile.rows, tile.columns, code.type, tile.ways);
  const auto step = [&](const Value& k, std::int64_t way, const Value& present) {
    Values b;
    for (const Value& column : columns) b.push_back(in.b.load_at(column + k + team.lane(), present));
    sums.add(
        [&](std::int64_t row) { return in.a.load_at(rows[static_cast<std::size_t>(row)] + k + team.lane(), present); },
        b, way);
  };
  const Value whole = in.k & -(tile.ways * tile.lanes);
  loop(0, whole, tile.ways * tile.lanes, [&](const Value& k) {
    for (std::int64_t way = 0; way < tile.ways; ++way) step(k + way * tile.lanes, way, true);
  });
  loop(whole, in.k, tile.lanes, [&](const Value& k) { step(k, 0, team.is_among(in.k - k)); });
  std::int64_t first = 0;
  for (const Value& total : fold_together(sums.totals(), tile.lanes)) {
    const Value element = team.lane() + std::exchange(first, first + tile.lanes);
    const Value i = tile.columns == 1 ? element : element >> std::countr_zero(columns.size());
    const Value j = tile.columns == 1 ? trace::constant(0, code.index) : element & (tile.columns - 1);
    const Value present = i < minimum(*code.m - top, tile.rows) && j < *code.n - left;
    code.finish(in.c, in.c.position(top + i, left + j), total, present);
  }
}

}  // namespace

void gemm_by_dots(const Product& product) {
  Launch launch(product.c.device(), "matmul_dots");
  const DotTile tile = DotTile::choose(launch.target(), product);
  launch.depends_on(tile);
  const ProductCode code(launch, product);
  const std::array<std::int64_t, 3> groups{ceil_div(product.m(), tile.rows), product.c.count(), 1};
  launch.run(Extent::of_groups(groups, tile.lanes, work_of(product, tile.lanes)), [&] {
    const Team team(launch.target(), tile.lanes, code.index);
    const ProductCode::Operands in = code.operands(group_id(1, code.index));
    const Value top = group_id(0, code.index) * tile.rows;
    loop(0, *code.n, tile.columns, [&](const Value& left) { dot_tile(code, team, tile, in, top, left); });
  });
}

void gemm_by_rows(const Product& product) {
  constexpr std::int64_t run = 256;  // rows of a group
  constexpr std::int64_t vectors_ahead = 48;
  Launch launch(product.c.device(), "matmul_rows");
  const std::int64_t lanes = lanes_for(launch.target(), product.c.view.type, product.n()), k = product.k();
  const std::int64_t runs = ceil_div(product.m(), run);
  // A few rows are unrolled.
  const std::int64_t fixed_rows = product.m() <= 4 ? product.m() : 0;
  const std::int64_t vectors = ceil_div(product.n(), lanes);
  launch.depends_on(k, fixed_rows, vectors);
  const ProductCode code(launch, product);
  const Epilogue* const epilogue = join_epilogue(launch, product);
  const std::array<std::int64_t, 3> groups{product.c.count(), runs, 1};
  launch.run(Extent::of_groups(groups, lanes, work_of(product, std::min(lanes, product.n()))), [&] {
    const Team team(launch.target(), lanes, code.index);
    const ProductCode::Operands in = code.operands(group_id(0, code.index));
    const Value top = group_id(1, code.index) * run;
    struct Vector {
      Value column, present;
      Values b;
    };
    std::vector<Vector> across;
    for (std::int64_t v = 0; v < vectors; ++v) {
      Vector& each = across.emplace_back(
          Vector{team.lane() + v * lanes, v + 1 < vectors ? Value(true) : team.is_among(*code.n - v * lanes), {}});
      for (std::int64_t d = 0; d < k; ++d) each.b.push_back(in.b.load(d, each.column, each.present));
    }
    const auto compute = [&](const Value& row) {
      const Value stacked_row = group_id(0, code.index) * *code.m + row;
      Values a;
      for (std::int64_t d = 0; d < k; ++d) a.push_back(in.a.load(row, d));
      for (const auto& [column, present, b] : across) {
        Value sum = a[0] * b[0];
        for (std::size_t d = 1; d < b.size(); ++d) sum = code.multiply_add(a[d], b[d], sum);
        code.finish(in.c, in.c.position(row, column), sum, present);
        if (epilogue == nullptr) continue;
        if_(present, [&] { epilogue->finish(stacked_row, column, sum.astype(product.c.view.type)); });
      }
      for (std::int64_t v = 0; v < vectors && epilogue != nullptr; ++v)
        epilogue->prefetch(stacked_row + vectors_ahead / vectors, v * lanes);
    };
    for (std::int64_t row = 0; row < fixed_rows; ++row) compute(row);
    if (fixed_rows == 0) loop(top, minimum(top + run, *code.m), 1, compute);
  });
}

void gemm_interleaved(const Product& product) {
  Launch launch(product.c.device(), "matmul_interleaved");
  const Target& target = launch.target();
  const std::int64_t lanes = target.is_cpu ? register_lanes(target, product.c.view.type) : group_size(target, 64);
  const ProductCode code(launch, product);
  launch.run({{product.c.count(), 1, 1}, {lanes, 1, 1}, false, work_of(product, lanes / 4 + 1)}, [&] {
    const ProductCode::Operands in = code.operands(global_id(code.index));
    loop(0, *code.m, 1, [&](const Value& i) {
      loop(0, *code.n, 1, [&](const Value& j) {
        Value sum = trace::constant(0, code.type);
        loop(0, in.k, 1, [&](const Value& d) { sum = code.multiply_add(in.a.load(i, d), in.b.load(d, j), sum); });
        code.finish(in.c, in.c.position(i, j), sum);
      });
    });
  });
}

void add_parts(const Product& product, const Matrices& parts) {
  Launch launch(product.c.device(), "matmul_parts");
  const Target& target = launch.target();
  const std::int64_t lanes = target.is_cpu ? lanes_for(target, parts.view.type, product.n()) : group_size(target, 32);
  const ProductCode code(launch, product);
  const BufferSlot sums = launch.buffer(parts.view.storage->buffer.block(), code.type);
  const NumberSlot size = launch.integer(product.c.view.layout.size(), code.index),
                   end = launch.integer(parts.view.layout.size(), code.index);
  launch.run({{product.n(), product.m(), product.c.count()}, {lanes, 1, 1}, false, parts.view.layout.size() / 4}, [&] {
    const Value which = group_id(2, code.index), row = group_id(1, code.index), column = global_id(code.index);
    const Value place = (which * *code.m + row) * *code.n + column;
    Value total = trace::constant(0, code.type);
    Value part = 0;
    while_([&] { return part < *end; },
           [&] {
             total += (*sums).load(part + place);
             part += *size;
           });
    const Matrix c = code.operands(which).c;
    code.finish(c, c.position(row, column), total);
  });
}

}  // namespace weft::ops
