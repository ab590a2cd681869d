#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/nn/containers.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"
#include "nn/node.hpp"

namespace weft::nn {
namespace {

using Arrays = std::vector<Array>;
using ForwardMany = std::function<Arrays(Context&, const Arrays&)>;

Layer around(const Layer& layer, std::string description, ForwardMany forward) {
  return Layer({.description = std::move(description), .children = {{"", layer}}, .forward_many = std::move(forward)});
}

void keep_state(Context& context, const Tree& state) {
  for (const auto& [name, entry] : state) context.set_state(name, entry);
}

void convert_floats(Array& x, DType type) {
  if (x.has_value() && is_real_floating(x.dtype())) x = converted(x, type);
}

/// One device's share of a call of `data_parallel`.
struct Part {
  Arrays inputs;
  Setup arrays;
  Outputs outputs = {};
};

/// An input whose first axis is not the batch's, such as a mask for all the examples, goes whole to each device.
Arrays rows_of(const Arrays& inputs, const Slice& rows, Device device) {
  Arrays part = inputs;
  for (Array& each : part) {
    if (each.has_value())
      each = (each.ndim() > 0 && each.shape()[0] == inputs[0].shape()[0] ? each(rows) : each).to(device);
  }
  return part;
}

/// So that no two parts draw the same masks, each has its own seed.
void reseed(Tree& state, std::int64_t part) {
  for (auto& [name, entry] : state) {
    const bool is_key = (name == "key" || name.ends_with(".key")) && entry.dtype() == u32 && entry.shape() == Shape{4};
    if (is_key) entry = where(arange(4, u32, entry.device()) == 3, entry + part, entry);
  }
}

// A transfer waits for its device. So all the inputs go out before any work is queued, and all the work is queued
// before any output comes back. The backward pass then has the same order.
Arrays run_in_parts(Context& context, const Arrays& inputs, const std::vector<Device>& devices) {
  if (context.lengths().has_value())
    fail<ValueError>("nn::apply: ", context.title(), " takes no padded batch; give a mask");
  if (inputs[0].ndim() == 0) fail<ShapeError>("nn::apply: ", context.title(), " needs a batch, not a single number");
  const std::int64_t rows = inputs[0].shape()[0], count = std::clamp<std::int64_t>(rows, 1, std::ssize(devices));
  const Setup arrays = context.arrays_of(0);
  std::vector<Part> parts;
  for (std::int64_t i = 0; i < count; ++i) {
    const Device device = devices[static_cast<std::size_t>(i)];
    parts.push_back({rows_of(inputs, slice(rows * i / count, rows * (i + 1) / count), device), arrays.to(device)});
    if (i > 0) reseed(parts.back().arrays.state, i);
  }
  for (Part& part : parts) {
    part.outputs = context.apply_with(0, part.inputs, part.arrays);
    part.outputs.ys[0].eval();
  }
  const Device home = inputs[0].device();
  keep_state(context, parts[0].outputs.state.to(home));
  Arrays joined = parts[0].outputs.ys;
  for (std::size_t k = 0; k < joined.size(); ++k) {
    if (!joined[k].has_value()) continue;
    const auto& given = parts[0].inputs;
    const auto is_handed_on = [&](const Array& each) {
      return each.has_value() && is_like(each, joined[k]) && each.strides() == joined[k].strides() &&
             shares_memory(each, joined[k]);
    };
    if (const auto same = std::find_if(given.begin() + 1, given.end(), is_handed_on); same != given.end()) {
      joined[k] = inputs[static_cast<std::size_t>(same - given.begin())];
      continue;
    }
    Arrays pieces;
    for (const Part& part : parts) pieces.push_back(part.outputs.ys.at(k).to(home));
    joined[k] = naming_layer(context, [&] { return concat(pieces); });
  }
  return joined;
}

}  // namespace

Layer named_chain(std::vector<std::pair<std::string, Layer>> layers) { return in_turn("chain", std::move(layers)); }

Merge merge_sum() {
  return [](const Arrays& arrays) {
    Array total = arrays.at(0);
    for (std::size_t i = 1; i < arrays.size(); ++i) {
      if (arrays[i].shape() != total.shape())
        fail<ShapeError>("nn::merge_sum: the shapes ", total.shape(), " and ", arrays[i].shape(), " differ");
      total = std::move(total) + arrays[i];
    }
    return total;
  };
}

Merge merge_concat(int axis) {
  return [axis](const Arrays& arrays) { return concat(arrays, axis); };
}

Layer parallel(std::vector<Layer> layers, Merge merge) {
  if (layers.empty()) fail<ValueError>("nn::parallel: no layers were given");
  const auto forward = [count = layers.size(), merge = std::move(merge)](Context& context, const Arrays& inputs) {
    if (inputs.size() != 1 && inputs.size() != count)
      fail<ValueError>("nn::apply: ", context.title(), " takes 1 or ", count, " inputs, but was given ", inputs.size());
    Arrays ys;
    for (std::size_t child = 0; child < count; ++child) {
      for (Array& y : context.apply_many(child, {inputs[inputs.size() == 1 ? 0 : child]})) ys.push_back(std::move(y));
    }
    return merge ? Arrays{naming_layer(context, [&] { return merge(ys); })} : ys;
  };
  return Layer({.description = "parallel", .children = numbered(std::move(layers)), .forward_many = forward});
}

Layer skip_connection(const Layer& layer, Merge merge) {
  if (!merge) fail<ValueError>("nn::skip_connection: there is no function to merge with");
  return around(layer, "skip_connection", [merge = std::move(merge)](Context& context, Arrays inputs) {
    const Array y = context.apply_many(0, inputs)[0];
    inputs[0] = naming_layer(context, [&] { return merge({y, inputs[0]}); });
    return inputs;
  });
}

Layer frozen(const Layer& layer, std::vector<std::string> prefixes) {
  return Layer({.description = "frozen",
                .children = {{"", layer}},
                .forward_many = [](Context& context, const Arrays& inputs) { return context.apply_many(0, inputs); },
                .frozen = std::move(prefixes)});
}

Layer mixed_precision(const Layer& layer, DType type) {
  if (type != f16 && type != bf16) fail<TypeError>("nn::mixed_precision: the type must be f16 or bf16, not ", type);
  return around(layer, cat("mixed_precision(", type, ")"), [type](Context& context, Arrays inputs) {
    Setup arrays = context.arrays_of(0);
    for (auto& [name, parameter] : arrays.parameters) convert_floats(parameter, type);
    for (Array& each : inputs) convert_floats(each, type);
    Outputs out = context.apply_with(0, inputs, arrays);
    keep_state(context, out.state);
    for (Array& each : out.ys) convert_floats(each, f32);
    return out.ys;
  });
}

Layer data_parallel(const Layer& layer, std::vector<Device> devices) {
  constexpr std::string_view here = "nn::data_parallel";
  if (devices.empty()) fail<ValueError>(here, ": no devices were given");
  const detail::LayerNode& node = detail::LayerNode::of(layer, here);
  if (!node.carried_names.empty())
    fail<ValueError>(here, ": the layer carries ", std::quoted(node.carried_names[0]),
                     " from call to call, which cannot be split");
  if (node.time_major.value_or(false))
    fail<ValueError>(here, ": the layer is time-major, so its first axis cannot be split");
  std::string description = cat("data_parallel(", devices.size(), " devices)");
  return around(layer, std::move(description), [devices = std::move(devices)](Context& context, const Arrays& inputs) {
    return run_in_parts(context, inputs, devices);
  });
}

}  // namespace weft::nn
