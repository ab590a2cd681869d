// Attention as a function. Broadcasting and shared heads are views, whose gradients are summed as any view's are.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/attention.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

Shape with_matrix(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  const auto fits = [](std::int64_t extent, std::int64_t wanted) { return extent == 1 || extent == wanted; };
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(), fits);
}

/// The shapes of a call, which are checked.
class Shapes {
 public:
  Shapes(const Array& q, const Array& k, const Array& v) : q_(q.shape()), k_(k.shape()), v_(v.shape()) {
    if (std::min({q_.size(), k_.size(), v_.size()}) < 2) refuse("each needs an axis of positions and one of features");
    if (q_.back() != k_.back()) refuse("queries and keys need the same features");
    if (k_[-2] != v_[-2]) refuse("there must be a value for each key");
    if (q_.back() == 0) refuse("the keys have no features");
    heads = heads_of(q_) == 1 ? std::max(heads_of(k_), heads_of(v_)) : heads_of(q_);
    key_heads = heads_of(k_) == 1 ? heads_of(v_) : heads_of(k_);
    if (heads_of(v_) != key_heads && heads_of(v_) != 1) refuse("keys and values need the same heads");
    if (key_heads == 0 ? heads != 0 : heads % key_heads != 0)
      refuse("their ", key_heads, " heads do not divide the queries' ", heads);
    try {
      batch = broadcast_shapes({batch_of(q_), batch_of(k_), batch_of(v_)});
    } catch (const ShapeError&) {
      refuse("their leading axes do not broadcast");
    }
  }

  /// As the user has it, with `last` for each query.
  Shape whole(std::int64_t last) const {
    Shape shape = batch;
    if (std::max({q_.size(), k_.size(), v_.size()}) > 2) shape.push_back(heads);
    return with_matrix(shape, q_[-2], last);
  }

  /// With an axis for the heads of the keys, and one for those of the queries that share each.
  Array grouped(const Array& x, std::int64_t rows, std::int64_t columns, bool is_shared) const {
    Shape given = batch, shape = batch;
    given.push_back(is_shared ? key_heads : heads);
    shape.push_back(key_heads);
    shape.push_back(is_shared ? 1 : heads / key_heads);
    const Array split = broadcast_to(x, with_matrix(given, rows, columns)).reshape(with_matrix(shape, rows, columns));
    shape.back() = heads / key_heads;
    return broadcast_to(split, with_matrix(shape, rows, columns));
  }

  Shape batch;
  std::int64_t heads, key_heads;

 private:
  static std::int64_t heads_of(const Shape& shape) { return shape.size() > 2 ? shape[-3] : 1; }
  static Shape batch_of(const Shape& shape) {
    return {shape.begin(), shape.end() - std::min<std::size_t>(shape.size(), 3)};
  }

  [[noreturn]] void refuse(const auto&... why) const {
    fail<ShapeError>("nn::attention: queries of shape ", q_, ", keys of ", k_, " and values of ", v_,
                     " do not fit: ", why...);
  }

  Shape q_, k_, v_;
};

void check_mask(const Array& mask, const Array& q, const Shape& scores) {
  check_together("nn::attention", {&q, &mask});
  if (mask.dtype() != boolean && !is_real_floating(mask.dtype()))
    fail<TypeError>("nn::attention: the mask must be booleans, or floats to add, not ", mask.dtype(),
                    "; write mask != 0");
  if (!broadcasts_to(mask.shape(), scores))
    fail<ShapeError>("nn::attention: a mask of shape ", mask.shape(), " does not broadcast to the scores' ", scores);
}

}  // namespace

Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options) {
  constexpr std::string_view name = "nn::attention";
  check_together(name, {&q, &k, &v});
  for (const Array* each : {&q, &k, &v}) check_real_floating(name, "each operand", *each);
  const Shapes shapes(q, k, v);
  const std::int64_t queries = q.shape()[-2], keys = k.shape()[-2];
  if (options.mask.has_value()) check_mask(options.mask, q, shapes.whole(keys));
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape().back())));
  check_range(name, "the scale", scale, -HUGE_VAL, HUGE_VAL);
  const DType type = result_type(result_type(q.dtype(), k.dtype()), v.dtype());
  const Shape shape = shapes.whole(v.shape().back());
  if (std::ranges::count(shape, 0) > 0 || keys == 0) return zeros(shape, type, q.device());

  const auto operand = [&](const Array& x, bool is_shared) {
    return shapes.grouped(converted(x, type), x.shape()[-2], x.shape().back(), is_shared);
  };
  const Array mask = options.mask.has_value() ? shapes.grouped(options.mask, queries, keys, false) : Array();
  const Array out =
      weft::detail::attend(operand(q, false), operand(k, true), operand(v, true), mask, options.causal, scale);
  return converted(out.reshape(shape), type);
}

Array rotary(const Array& x, const Array& positions, const RotaryOptions& options) {
  constexpr std::string_view name = "nn::rotary";
  check_together(name, {&x, &positions});
  check_real_floating(name, "the input", x);
  check_range(name, "the base", options.base, 1, HUGE_VAL);
  Shape pairs = x.shape();
  if (pairs.size() < 2 || pairs.back() % 2 != 0)
    fail<ShapeError>(name, ": an input of shape ", pairs, " is not [..., length, an even number of features]");
  const std::int64_t half = pairs.back() / 2;
  pairs.pop_back();
  if (!broadcasts_to(positions.shape(), pairs))
    fail<ShapeError>(name, ": positions of shape ", positions.shape(), " do not fit an input of shape ", x.shape());
  const DType type = working_type(x.dtype());
  const double step = -std::log(options.base) / static_cast<double>(std::max<std::int64_t>(half, 1));
  const int axis = options.interleaved ? -1 : -2;
  const Array angles =
      expand_dims(expand_dims(positions.astype(type), -1) * exp(arange(half, type, x.device()) * step), axis);
  const Array signs = arange(-1, 2, 2, type, x.device()).reshape(options.interleaved ? Shape{2} : Shape{2, 1});
  const Array paired =
      widened(x).reshape(options.interleaved ? with_matrix(pairs, half, 2) : with_matrix(pairs, 2, half));
  return converted(paired * cos(angles) + flip(paired, axis) * (sin(angles) * signs), x.dtype()).reshape(x.shape());
}

}  // namespace weft::nn
