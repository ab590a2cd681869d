#include <cmath>

#include "base/text.hpp"
#include "ops/attention/attention.hpp"

namespace weft::ops {

std::int64_t Attention::work(std::int64_t lanes) const {
  const double scores = static_cast<double>(q.count() * q.rows()) * static_cast<double>(k.rows());
  const std::int64_t vectors = (q.columns() + v.columns()) / lanes + 1;
  return static_cast<std::int64_t>(std::min(scores * static_cast<double>(vectors), 1e17));
}

AttentionCode::AttentionCode(Launch& launch, const Attention& a, DType least_index)
    : target(launch.target()),
      index(std::max(least_index, index_type({&a.q, &a.k, &a.v, &a.norms, a.mask ? &*a.mask : &a.q}))),
      type(a.type()),
      key_features(a.k.columns()),
      value_features(a.v.columns()),
      queries(launch.integer(a.q.rows(), index)),
      keys(launch.integer(a.k.rows(), index)),
      scale(launch.number(encode(a.scale, type), type)),
      q(launch, a.q, index),
      k(launch, a.k, index),
      v(launch, a.v, index),
      norms(launch, a.norms, index),
      heads_(launch, a.q, index),
      causal_(a.causal) {
  if (a.mask) mask_.emplace(launch, *a.mask, index);
  launch.depends_on(key_features, value_features, causal_);
  launch.describe([&] { return cat(a.q.view.shape(), " by ", a.k.rows(), " keys"); });
}

Matrix AttentionCode::operator[](const MatrixSlots& slots) const {
  Matrix matrix = slots.at(heads_.coordinates(group_id(1, index)));
  matrix.type = type;
  return matrix;
}

Value AttentionCode::keys_seen(const Value& end) const { return causal_ ? end + (*keys - *queries) : *keys; }

Value AttentionCode::may_mask(const Value& first_query, const Value& keys_end) const {
  return mask_ || !causal_ ? Value(mask_.has_value()) : keys_end > keys_seen(first_query + 1);
}

Value AttentionCode::masked(const Value& score, const Value& query, const Value& key) const {
  Value result = score;
  if (mask_) {
    const Value element = mask_->at(heads_.coordinates(group_id(1, index))).load(minimum(query, *queries - 1), key);
    result = element.dtype() == boolean ? where(element, score, minus_infinity())
                                        : where(element == -HUGE_VAL, minus_infinity(), score + element.astype(type));
  }
  return causal_ ? where(key < keys_seen(query + 1), result, minus_infinity()) : result;
}

Value AttentionCode::minus_infinity() const { return trace::constant(-HUGE_VAL, type); }

Value AttentionCode::origin(const Value& largest) { return where(largest == -HUGE_VAL, 0, largest); }

}  // namespace weft::ops
