// Multi-head attention and the transformer's block: Vaswani and others, "Attention is all you need" (2017).
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/attention.hpp>
#include <weft/nn/layers.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"
#include "nn/padding.hpp"

namespace weft::nn {
namespace {

using Arrays = std::vector<Array>;

Array optional_input(const Arrays& inputs, std::size_t place) {
  return place < inputs.size() ? inputs[place] : Array();
}

void check_count(const Context& context, const Arrays& inputs, std::size_t least, std::size_t most) {
  if (inputs.size() < least || inputs.size() > most)
    fail<ValueError>("nn::apply: ", context.title(), " takes ", least, " to ", most, " inputs, but was given ",
                     inputs.size());
}

/// A layer's forward function.
class Heads {
 public:
  Heads(std::int64_t features, std::int64_t heads, const MultiHeadOptions& options)
      : features_(features),
        width_(features / heads),
        key_features_(options.key_heads.value_or(heads) * width_),
        options_(options) {}

  std::int64_t projected_features() const { return features_ + 2 * key_features_; }

  Arrays operator()(Context& context, const Arrays& inputs) const {
    check_count(context, inputs, 1, 3);
    const Array &x = inputs[0], source = optional_input(inputs, 2);
    check_sequence(context, "input", x, x);
    Array mask = optional_input(inputs, 1);
    Arrays qkv;
    if (source.has_value()) {
      check_sequence(context, "source", source, x);
      qkv = split(project(context, source, slice(features_, none)), 2, -1);
      qkv.insert(qkv.begin(), project(context, x, slice(0, features_)));
    } else {
      qkv = split_with_sizes(project(context, x, all()), {features_, key_features_, key_features_}, -1);
    }
    for (Array& each : qkv)
      each = each.reshape({each.shape()[0], each.shape()[1], each.shape()[2] / width_, width_}).permute({0, 2, 1, 3});

    const bool caches = options_.cache > 0 && context.mode() == Mode::test && !source.has_value();
    const Array cached = caches ? context.find_state("keys") : Array();
    const std::int64_t start = cached.has_value() && cached.ndim() == 4 ? cached.shape()[2] : 0;
    for (std::size_t i = 0; i < 2 && options_.rotary; ++i)
      qkv[i] = rotary(qkv[i], arange(start, start + qkv[i].shape()[2], 1, i32, x.device()), *options_.rotary);
    if (caches) extend_cache(context, start, qkv[1], qkv[2]);
    const Array y = naming_layer(context, [&] {
      if (context.lengths().has_value() && !source.has_value()) mask = without_padding(context, mask, x.shape());
      return attention(qkv[0], qkv[1], qkv[2], {.causal = options_.causal, .mask = mask});
    });
    return {context.apply(0, y.permute({0, 2, 1, 3}).reshape(x.shape()))};
  }

 private:
  void check_sequence(const Context& context, std::string_view what, const Array& given, const Array& x) const {
    if (given.ndim() != 3 || given.shape()[2] != features_ || given.shape()[0] != x.shape()[0]) {
      fail<ShapeError>("nn::apply: ", context.title(), " takes [batch, length, ", features_, "], but its ", what,
                       " has shape ", given.shape(), &given == &x ? "" : cat(" and its input ", x.shape()));
    }
  }

  Array project(const Context& context, const Array& x, const Slice& rows) const {
    return affine(x, context.parameter("in_proj_weight")(rows),
                  options_.bias ? context.parameter("in_proj_bias")(rows) : Array());
  }

  void extend_cache(Context& context, std::int64_t start, Array& keys, Array& values) const {
    if (context.lengths().has_value())
      fail<ValueError>("nn::apply: ", context.title(),
                       " cannot keep a padded batch in its cache; pad at the start, and give a mask");
    if (start + keys.shape()[2] > options_.cache) {
      fail<ShapeError>("nn::apply: the cache of ", context.title(), " is full: it holds ", start, " of ",
                       options_.cache, " positions, and the new keys have shape ", keys.shape(),
                       "; nn::reset empties it");
    }
    Shape shape = keys.shape();
    shape[2] = start;
    for (const auto& [name, added] : {std::pair("keys", &keys), std::pair("values", &values)}) {
      Array kept = context.find_state(name);
      if (start == 0 && !kept.has_value()) kept = (*added)(all(), all(), slice(0, 0));
      if (!kept.has_value() || kept.shape() != shape || kept.dtype() != added->dtype())
        check_array("nn::apply", named("state", context.full_name(name)), kept, shape, added->dtype(), added->device());
      *added = weft::detail::appended(kept, *added, 2, options_.cache);
      context.set_state(name, *added);
    }
  }

  static Array without_padding(const Context& context, const Array& mask, const Shape& shape) {
    const Array within = steps_within(context.lengths(), shape, false).reshape({shape[0], 1, 1, shape[1]});
    if (!mask.has_value()) return within;
    return is_real_floating(mask.dtype()) ? where(within, mask, -HUGE_VAL) : where(within, mask, false);
  }

  std::int64_t features_, width_, key_features_;
  MultiHeadOptions options_;
};

}  // namespace

Layer multi_head_attention(std::int64_t features, std::int64_t heads, const MultiHeadOptions& options) {
  constexpr std::string_view name = "nn::multi_head_attention";
  const std::int64_t key_heads = options.key_heads.value_or(heads);
  check_size(name, "the number of features", features);
  check_size(name, "the number of heads", heads);
  check_size(name, "the number of the keys' heads", key_heads);
  if (options.cache != 0) check_size(name, "the cache's size", options.cache);
  if (features % heads != 0) fail<ShapeError>(name, ": ", heads, " heads do not divide ", features, " features");
  if (heads % key_heads != 0)
    fail<ShapeError>(name, ": the keys' ", key_heads, " heads do not divide the queries' ", heads);
  if (options.rotary && features / heads % 2 != 0)
    fail<ShapeError>(name, ": rotary positions need an even number of features in a head, not ", features / heads);

  const Heads forward(features, heads, options);
  std::vector<Variable> parameters{
      {"in_proj_weight", {forward.projected_features(), features}, init::glorot_uniform()}};
  if (options.bias) parameters.push_back({"in_proj_bias", {forward.projected_features()}});
  return Layer(
      {.description = describe("multi_head_attention", features, heads, options.causal ? "causal" : "", options.bias),
       .features = features,
       .parameters = std::move(parameters),
       .children = {{"out_proj",
                     dense(features, features, {}, {.bias = options.bias, .init_bias = init::constant(0)})}},
       .carried = options.cache > 0 ? std::vector<std::string>{"keys", "values"} : std::vector<std::string>(),
       .time_major = false,
       .forward_many = forward});
}

Layer transformer_block(std::int64_t features, std::int64_t heads, const TransformerOptions& options) {
  check_size("nn::transformer_block", "the number of features", features);
  const std::int64_t hidden = options.hidden.value_or(4 * features);
  const DenseOptions bias{.bias = options.attention.bias};
  const Layer norm = layer_norm(features, {.epsilon = options.epsilon, .bias = bias.bias});
  enum Child : std::uint8_t { own, first, second, drop, norms, cross = norms + 3 };
  LayerDefinition block{.description = cat("transformer_block(", features, ", ", heads, ")"),
                        .features = features,
                        .children = {{"self_attn", multi_head_attention(features, heads, options.attention)},
                                     {"linear1", dense(features, hidden, options.activation, bias)},
                                     {"linear2", dense(hidden, features, {}, bias)},
                                     {"dropout", options.dropout != 0 ? dropout(options.dropout) : activation({})},
                                     {"norm1", norm},
                                     {"norm2", norm}}};
  if (options.cross_attention) {
    block.children.emplace_back("norm3", norm);
    block.children.emplace_back(
        "multihead_attn",
        multi_head_attention(features, heads, {.bias = bias.bias, .key_heads = options.attention.key_heads}));
  }
  block.forward_many = [crosses = options.cross_attention, norm_first = options.norm_first](Context& context,
                                                                                            Arrays inputs) {
    check_count(context, inputs, crosses ? 3 : 1, crosses ? 4 : 2);
    if (crosses && !inputs[2].has_value())
      fail<ValueError>("nn::apply: the source of ", context.title(), " holds no array");
    std::size_t next_norm = norms;
    const auto add = [&, &x = inputs[0]](const std::function<Array(const Array&)>& branch) {
      // Both are read several times. Left pending, they would make one chain through all the blocks.
      x = (x + context.apply(drop, branch(norm_first ? context.apply(next_norm, x) : x))).eval();
      if (!norm_first) x = context.apply(next_norm, x).eval();
      ++next_norm;
    };
    add([&](const Array& x) { return context.apply_many(own, {x, optional_input(inputs, 1)})[0]; });
    if (crosses)
      add([&](const Array& x) { return context.apply_many(cross, {x, optional_input(inputs, 3), inputs[2]})[0]; });
    add([&](const Array& x) { return context.apply(second, context.apply(drop, context.apply(first, x))); });
    return inputs;
  };
  return Layer(std::move(block));
}

}  // namespace weft::nn
