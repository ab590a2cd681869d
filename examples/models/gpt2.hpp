// The smallest GPT-2: Radford and others, "Language models are unsupervised multitask learners" (2019).
#pragma once

#include <map>
#include <string>
#include <weft/nn.hpp>

namespace gpt2 {

using namespace weft;

inline constexpr int vocabulary = 50257, positions = 1024, features = 768, heads = 12, depth = 12;

/// From [batch, length] tokens to logits for the token after each, or only after the last. In `Mode::test` each call
/// goes on from the one before, until `nn::reset`.
inline nn::Layer model(bool only_last = true) {
  const nn::Layer block = nn::transformer_block(
      features, heads,
      {.attention = {.causal = true, .cache = positions}, .activation = nn::gelu_tanh, .norm_first = true});
  const auto forward = [only_last](nn::Context& context, const Array& tokens) {
    const Array cached = context.find_state("h.0.self_attn.keys");
    const std::int64_t start = cached.has_value() ? cached.shape()[2] : 0, end = start + tokens.shape()[1];
    if (end > positions) throw ShapeError("GPT-2 takes 1024 tokens at most, not " + std::to_string(end));
    const Array& words = context.parameter("wte.weight");
    const Array embedded = take(words, checked_indices(tokens, vocabulary, "GPT-2's tokens"), 0);
    const Array x = context.apply(0, embedded + context.parameter("wpe.weight")(slice(start, end)));
    return matmul(context.apply(1, only_last ? x(all(), -1) : x), words.T());
  };
  return nn::Layer({.description = "gpt2",
                    .parameters = {{"wte.weight", {vocabulary, features}, nn::init::normal(0.02)},
                                   {"wpe.weight", {positions, features}, nn::init::normal(0.01)}},
                    .children = {{"h", nn::chain(std::vector(depth, block))}, {"ln_f", nn::layer_norm(features)}},
                    .forward = forward});
}

/// The published file has other names than PyTorch's transformer, and its matrices are transposed.
inline nn::Setup load(const std::filesystem::path& file) {
  static const std::map<std::string, std::string> parts{{"attn.c_attn", "self_attn.in_proj_"},
                                                        {"attn.c_proj", "self_attn.out_proj."},
                                                        {"mlp.c_fc", "linear1."},
                                                        {"mlp.c_proj", "linear2."},
                                                        {"ln_1", "norm1."},
                                                        {"ln_2", "norm2."}};
  Tree arrays = load_tree(file);
  for (int i = 0; i < depth; ++i) {
    const std::string block = "h." + std::to_string(i) + ".";
    arrays.erase(block + "attn.bias");  // the causal mask
    for (const auto& [theirs, ours] : parts) {
      for (const char* const kind : {"weight", "bias"}) {
        const std::string name = block + theirs + "." + kind;
        arrays[block + ours + kind] = arrays.at(name).T().copy().eval();
        arrays.erase(name);
      }
    }
  }
  return nn::from_state_dict(model(), arrays);
}

}  // namespace gpt2
