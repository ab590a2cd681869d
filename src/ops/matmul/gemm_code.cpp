#include "ops/matmul/gemm_code.hpp"

#include "base/text.hpp"

namespace weft::ops {
namespace {

bool equals(const Scalar& number, double value) {
  return number.detail_parts().real == value && number.detail_parts().imag == 0;
}

}  // namespace

ProductCode::ProductCode(Launch& launch, const Product& product)
    : target(launch.target()),
      index(std::max(index_type({&product.c, &product.a, &product.b}), array::index_type(product.whole_k))),
      type(product.sum_type()),
      factor_type(product.factor_type()),
      m(launch.integer(product.m(), index)),
      n(launch.integer(product.n(), index)),
      reads_c(!equals(product.beta, 0)),
      meeting_(product.meeting),
      scales_(!equals(product.alpha, 1)),
      has_parts_(product.whole_k > 0),
      k_(launch.integer(product.k(), index)),
      whole_k_(launch.integer(product.whole_k, index)),
      alpha_(scales_ ? launch.number(encode(product.alpha, type), type) : k_),
      beta_(reads_c ? launch.number(encode(product.beta, type), type) : k_),
      batch_(launch, product.c, index),
      c_(launch, product.c, index),
      a_(launch, product.a, index),
      b_(launch, product.b, index) {
  launch.depends_on(meeting_, reads_c, scales_, has_parts_);
  launch.describe([&] { return describe(product); });
}

ProductCode::Operands ProductCode::operands(const Value& which) const {
  const Values batch = batch_.coordinates(which);
  const auto converted = [&](const MatrixSlots& slots) {
    Matrix matrix = slots.at(batch);
    matrix.meeting = meeting_;
    matrix.type = factor_type;
    return matrix;
  };
  return {c_.at(batch), converted(a_), converted(b_), has_parts_ ? minimum(*k_, *whole_k_ - batch[0] * *k_) : *k_};
}

void ProductCode::finish(const Matrix& c, const Value& place, const Value& sum, const Value& present) const {
  const Value scaled = times_alpha(sum);
  c.memory.store(place, reads_c ? multiply_add(beta(), c.load_at(place, present), scaled) : scaled, present);
}

const Epilogue* join_epilogue(Launch& launch, const Product& product) {
  const array::View& c = product.c.view;
  return join_epilogue(launch, c.layout.is_dense() ? product.epilogue : nullptr, c.type, product.n());
}

std::string describe(const Product& product) { return cat(product.a.view.shape(), " by ", product.b.view.shape()); }

std::int64_t work_of(const Product& product, std::int64_t lanes) {
  const auto m = static_cast<double>(product.m()), k = static_cast<double>(product.k()),
             n = static_cast<double>(product.n());
  const double multiplications = m * k * n / static_cast<double>(lanes) * (is_complex(product.meeting) ? 4 : 1);
  const double each = multiplications + (m * k + k * n + m * n) / 6 + 32;
  return static_cast<std::int64_t>(std::min(each * static_cast<double>(product.c.count()), 1e17));
}

std::int64_t lanes_for(const Target& target, DType type, std::int64_t count) {
  return std::min(register_lanes(target, type), floor_power_of_two(2 * count - 1));
}

}  // namespace weft::ops
