// Defining a layer, making its arrays, and printing it.
#include <algorithm>
#include <weft/creation.hpp>

#include "nn/building.hpp"
#include "nn/checks.hpp"
#include "nn/node.hpp"

namespace weft::nn {
namespace {

using detail::LayerNode;

constexpr std::int64_t most_numbers = std::int64_t{1} << 60;

std::int64_t checked_size(const LayerDefinition& layer, const Variable& variable) {
  if (variable.name.empty()) fail<ValueError>("nn::Layer: ", layer.description, " has an array with no name");
  std::int64_t size = 1;
  for (const std::int64_t extent : variable.shape) {
    if (extent < 0 || (extent > 0 && size > most_numbers / extent)) {
      fail<ValueError>("nn::Layer: ", std::quoted(variable.name), " of ", layer.description, " cannot have shape ",
                       variable.shape);
    }
    size *= extent;
  }
  return size;
}

void check_distinct(const LayerDefinition& layer, std::vector<std::string> names) {
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
    fail<ValueError>("nn::Layer: ", layer.description, " has two arrays named ", std::quoted(*twice));
}

void append(std::vector<std::string>& names, const std::string& prefix, const std::vector<std::string>& more) {
  for (const std::string& name : more) names.push_back(prefix + name);
}

void freeze(LayerNode& node, const std::string& prefix) {
  bool is_used = prefix.empty();
  for (std::size_t i = 0; i < node.parameter_names.size(); ++i) {
    if (lies_under(node.parameter_names[i], prefix)) node.is_frozen[i] = is_used = true;
  }
  if (!is_used)
    fail<ValueError>("nn::Layer: ", node.definition.description, " has no parameter under ", std::quoted(prefix));
}

/// Those that `setup` puts there.
std::vector<std::string> names_in_state(const LayerNode& node) {
  std::vector<std::string> names = node.state_names;
  for (std::size_t i = 0; i < node.parameter_names.size(); ++i) {
    if (node.is_frozen[i]) names.push_back(node.parameter_names[i]);
  }
  return names;
}

void move_frozen(const LayerNode& node, Setup& made) {
  for (std::size_t i = 0; i < node.parameter_names.size(); ++i) {
    if (!node.is_frozen[i]) continue;
    made.state[node.parameter_names[i]] = made.parameters[node.parameter_names[i]];
    made.parameters.erase(node.parameter_names[i]);
  }
}

/// Visits each variable with its full name, and whether it is a parameter.
void for_each_variable(const LayerNode& node, const std::string& prefix,
                       const std::function<void(const std::string&, const Variable&, bool)>& visit) {
  for (const Variable& each : node.definition.parameters) visit(prefix + each.name, each, true);
  for (const Variable& each : node.definition.state) visit(prefix + each.name, each, false);
  for (std::size_t place = 0; place < node.definition.children.size(); ++place)
    for_each_variable(node.child(place), prefix + node.prefix(place), visit);
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) text += cat(i == 0 ? "" : ", ", std::quoted(names[i]));
  return names.size() > most ? cat(text, " and ", names.size() - most, " more") : text;
}

struct Line {
  std::string label;
  std::int64_t count;
};

void list_layers(const LayerNode& node, const std::string& indent, const std::string& name, std::vector<Line>& lines) {
  lines.push_back({indent + (name.empty() ? "" : name + ": ") + node.definition.description, node.parameter_count});
  for (std::size_t place = 0; place < node.definition.children.size(); ++place)
    list_layers(node.child(place), indent + "  ", node.definition.children[place].first, lines);
}

}  // namespace

LayerNode::LayerNode(LayerDefinition given)
    : definition(std::move(given)),
      carried_names(definition.carried),
      optional_names(definition.optional_state),
      time_major(definition.time_major),
      ends_sequence(definition.ends_sequence) {
  if (!definition.forward && !definition.forward_many)
    fail<ValueError>("nn::Layer: ", definition.description, " has no forward function");
  if (definition.forward && definition.forward_many)
    fail<ValueError>("nn::Layer: ", definition.description, " has two forward functions");
  const auto count = [&](std::int64_t numbers) {
    parameter_count += numbers;
    if (parameter_count > most_numbers)
      fail<ValueError>("nn::Layer: ", definition.description, " has over 2^60 parameters");
  };
  for (const Variable& each : definition.parameters) {
    count(checked_size(definition, each));
    parameter_names.push_back(each.name);
    is_frozen.push_back(false);
  }
  for (const Variable& each : definition.state) {
    checked_size(definition, each);
    state_names.push_back(each.name);
  }
  for (std::size_t place = 0; place < definition.children.size(); ++place) {
    const LayerNode& inner = of(definition.children[place].second, definition.description);
    first_parameters.push_back(parameter_names.size());
    append(parameter_names, prefix(place), inner.parameter_names);
    append(state_names, prefix(place), inner.state_names);
    append(carried_names, prefix(place), inner.carried_names);
    append(optional_names, prefix(place), inner.optional_names);
    is_frozen.insert(is_frozen.end(), inner.is_frozen.begin(), inner.is_frozen.end());
    count(inner.parameter_count);
    if (!time_major) time_major = inner.time_major;
    ends_sequence = ends_sequence || inner.ends_sequence;
  }
  check_distinct(definition, parameter_names);
  for (const std::string& start : definition.frozen) freeze(*this, start);
  check_distinct(definition, names_in_state(*this));
  check_distinct(definition, carried_names);
}

const LayerNode& LayerNode::of(const Layer& layer, std::string_view where) {
  if (!layer.node_) fail<ValueError>(where, ": a Layer holds nothing: it was default-constructed or moved from");
  return *layer.node_;
}

std::string LayerNode::prefix(std::size_t place) const {
  const std::string& name = definition.children[place].first;
  return name.empty() ? name : name + ".";
}

Layer::Layer(LayerDefinition definition) : node_(std::make_shared<const LayerNode>(std::move(definition))) {}

std::int64_t Layer::parameter_count() const { return LayerNode::of(*this, "nn::Layer").parameter_count; }

Setup setup(Rng& rng, const Layer& layer, DType type, Device device) {
  if (!is_real_floating(type)) fail<TypeError>("nn::setup: the type must be f16, bf16, f32 or f64, not ", type);
  const LayerNode& node = LayerNode::of(layer, "nn::setup");
  Setup made;
  for_each_variable(node, "", [&](const std::string& name, const Variable& variable, bool is_parameter) {
    Array array = variable.initializer ? variable.initializer(rng, variable.shape, type, device)
                                       : zeros(variable.shape, type, device);
    check_array("nn::setup", cat("what the initializer gave for ", std::quoted(name)), array, variable.shape,
                !is_parameter && array.has_value() ? array.dtype() : type, device);
    (is_parameter ? made.parameters : made.state)[name] = std::move(array).eval();
  });
  move_frozen(node, made);
  return made;
}

std::vector<std::string> unused_names(const Layer& layer, const Tree& parameters, const Tree& state) {
  const LayerNode& node = LayerNode::of(layer, "nn::unused_names");
  Tree other_parameters = parameters, other_state = state;
  for (std::size_t i = 0; i < node.parameter_names.size(); ++i)
    (node.is_frozen[i] ? other_state : other_parameters).erase(node.parameter_names[i]);
  for (const auto* names : {&node.state_names, &node.carried_names, &node.optional_names}) {
    for (const std::string& name : *names) other_state.erase(name);
  }
  std::vector<std::string> unused = other_parameters.names();
  append(unused, "", other_state.names());
  return unused;
}

Setup from_state_dict(const Layer& layer, const Tree& arrays, std::uint64_t seed) {
  constexpr std::string_view here = "nn::from_state_dict";
  const LayerNode& node = LayerNode::of(layer, here);
  Setup made{{}, arrays};
  Rng rng(seed);
  std::vector<std::string> missing;
  for_each_variable(node, "", [&](const std::string& name, const Variable& variable, bool is_parameter) {
    const Array given = entry_or_none(arrays, name);
    if (!given.has_value() && !is_parameter && variable.name == generator().name && variable.initializer) {
      const bool has_device = !arrays.empty() && arrays.begin()->second.has_value();
      made.state[name] =
          variable
              .initializer(rng, variable.shape, f32, has_device ? arrays.begin()->second.device() : default_device())
              .eval();
    } else if (!given.has_value()) {
      missing.push_back(name);
    } else if (given.shape() != variable.shape) {
      fail<ShapeError>(here, ": ", std::quoted(name), " has shape ", given.shape(), "; expected ", variable.shape);
    } else if (is_parameter) {
      made.parameters[name] = given;
      made.state.erase(name);
    }
  });
  move_frozen(node, made);
  const std::vector<std::string> unused = unused_names(layer, made.parameters, made.state);
  if (!missing.empty() || !unused.empty()) {
    fail<ValueError>(here, ": the tree does not fit ", node.definition.description,
                     missing.empty() ? "" : "; it lacks ", listed(missing), unused.empty() ? "" : "; no layer uses ",
                     listed(unused));
  }
  return made;
}

Tree reset(const Layer& layer, Tree state) {
  for (const std::string& name : LayerNode::of(layer, "nn::reset").carried_names) state.erase(name);
  return state;
}

std::string to_string(const Layer& layer) {
  std::vector<Line> lines;
  list_layers(LayerNode::of(layer, "nn::to_string"), "", "", lines);
  std::size_t width = 0;
  for (const Line& line : lines) width = std::max(width, line.label.size());
  width += 2 + cat(lines[0].count).size();
  std::string table;
  for (const Line& line : lines) {
    const std::string count = cat(line.count);
    table += (table.empty() ? "" : "\n") + line.label + std::string(width - line.label.size() - count.size(), ' ') +
             count + (line.count == 1 ? " parameter" : " parameters");
  }
  return table;
}

std::ostream& operator<<(std::ostream& out, const Layer& layer) { return out << to_string(layer); }

}  // namespace weft::nn
