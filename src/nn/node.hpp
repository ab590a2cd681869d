// What stands behind a Layer.
#pragma once

#include <weft/nn/layer.hpp>

namespace weft::nn::detail {

/// A definition, with what can be worked out from it once, so that a call builds no strings.
struct LayerNode {
  explicit LayerNode(LayerDefinition given);

  /// Throws ValueError for a default-constructed layer.
  static const LayerNode& of(const Layer& layer, std::string_view where);
  const LayerNode& child(std::size_t place) const { return *definition.children[place].second.node_; }
  std::string prefix(std::size_t place) const;

  LayerDefinition definition;
  /// In full: its own, and then each child's in turn.
  std::vector<std::string> parameter_names, state_names, carried_names, optional_names;
  /// For each parameter, whether it lives in the state.
  std::vector<bool> is_frozen;
  /// Where each child's start among the parameters' names.
  std::vector<std::size_t> first_parameters;
  std::int64_t parameter_count = 0;
  std::optional<bool> time_major;
  bool ends_sequence;
};

/// How a recurrence hands a step its masks.
struct Masks {
  static const Tree* of(const Context& context) { return context.masks_; }
  static Context given_to(Context context, const Tree& masks) {
    context.masks_ = &masks;
    return context;
  }
};

}  // namespace weft::nn::detail
