#include "ops/matmul/gemm_code.hpp"
#include "ops/matmul/square.hpp"

namespace weft::ops {
namespace {

Lines rows_of(const Matrix& matrix, const Value& first, const Value& count) {
  return {first, count, matrix.dense_rows, [matrix](const Value& line, const Value& step) {
            return [matrix, place = matrix.position(line, step)](const Value& k, const Value& present) {
              return matrix.load_at(place + k * matrix.column_stride, present);
            };
          }};
}

}  // namespace

void gemm_on_gpu(const Product& product) {
  Launch launch(product.c.device(), "matmul");
  const Tiling tiling = Tiling::choose(launch.target(), product.sum_type(), product.meeting, product.c.count(),
                                       product.planned_m(), product.n(), product.planned_k());
  launch.depends_on(tiling);
  const ProductCode code(launch, product);
  const NumberSlot reach = launch.integer(product.lower ? 0 : product.n(), code.index);
  const Epilogue* const epilogue = join_epilogue(launch, product);
  const std::int64_t tile = tiling.tile();
  const std::array groups{ceil_div(product.n(), tile), ceil_div(product.m(), tile), product.c.count()};
  launch.run(Extent::of_groups(groups, tiling.items(), work_of(product, 4)), [&] {
    const Value top = group_id(1, code.index) * tile, left = group_id(0, code.index) * tile;
    ProductCode::Operands in = code.operands(group_id(2, code.index));
    in.a.type = in.b.type = tiling.factors(code.type);
    const auto finish = [&](const Value& row, const Value& column, const Value& sum, const Value& present) {
      code.finish(in.c, in.c.position(row, column), sum, present);
      if (epilogue != nullptr)
        if_(present, [&] {
          epilogue->finish(group_id(2, code.index) * *code.m + row, column, sum.astype(product.c.view.type));
        });
    };
    compute_square(code.target, tiling, code.type, rows_of(in.a, top, *code.m), rows_of(in.b.T(), left, *code.n),
                   where(left - top <= *reach, in.k, 0), finish);
  });
}

}  // namespace weft::ops
