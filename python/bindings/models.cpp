// What a layer is, how it is run, and layers and cells of one's own.
#include <algorithm>

#include "networks.hpp"

namespace weft::python {
namespace {

using nn::Layer;

/// A Variable, which its key in a dict names.
struct Declared {
  Shape shape;
  nn::Initializer initializer;
};

/// A layer's Context, which Python may keep for longer than the call that it is good for.
class Context {
 public:
  /// Calls `use` with one.
  template <class Use>
  static auto lend(const nn::Context& reading, nn::Context* writing, const std::vector<std::string>& children,
                   const Use& use) {
    const auto loan = std::make_shared<const Loan>(Loan{reading, writing, children});
    return use(Context(loan));
  }

  const nn::Context& reading() const { return loan().reading; }
  nn::Context& writing() const {
    if (loan().writing == nullptr) throw ValueError("a cell's step can read its context, and not change it");
    return *loan().writing;
  }
  std::size_t child(const std::string& name) const {
    const std::vector<std::string>& children = loan().children;
    const auto found = std::ranges::find(children, name);
    if (found == children.end()) throw ValueError(reading().title() + " has no child '" + name + "'");
    return static_cast<std::size_t>(found - children.begin());
  }

 private:
  struct Loan {
    const nn::Context& reading;
    nn::Context* writing;
    const std::vector<std::string>& children;
  };

  explicit Context(const std::shared_ptr<const Loan>& loan) : loan_(loan) {}
  const Loan& loan() const {
    const std::shared_ptr<const Loan> held = loan_.lock();
    if (held == nullptr) throw ValueError("a layer's context was used after the layer had returned");
    return *held;
  }

  std::weak_ptr<const Loan> loan_;
};

std::vector<nn::Variable> variables_of(const nb::dict& declared) {
  std::vector<nn::Variable> variables;
  variables.reserve(declared.size());
  for (const auto& [name, each] : declared) {
    if (!nb::isinstance<nb::str>(name) || !nb::isinstance<Declared>(each))
      throw TypeError("a layer declares its arrays in a dict from names to nn.Variable");
    const auto& [shape, initializer] = nb::cast<const Declared&>(each);
    variables.push_back({nb::cast<std::string>(name), shape, initializer});
  }
  return variables;
}

std::vector<std::pair<std::string, Layer>> children_of(const nb::dict& children) {
  std::vector<std::pair<std::string, Layer>> named;
  if (!nb::try_cast(children.items(), named)) throw TypeError("layers are named in a dict from names to nn.Layer");
  return named;
}

MaybeArray if_any(const Array& x) { return x.has_value() ? MaybeArray(x) : none; }

Arrays with_gaps(const std::vector<MaybeArray>& given) {
  Arrays arrays;
  arrays.reserve(given.size());
  for (const MaybeArray& each : given) arrays.push_back(each.value_or(Array()));
  return arrays;
}

std::vector<MaybeArray> with_nones(const Arrays& given) {
  std::vector<MaybeArray> arrays(given.size());
  std::ranges::transform(given, arrays.begin(), if_any);
  return arrays;
}

void make_layer(Layer* self, const std::string& description, const nb::callable& forward,
                std::optional<std::int64_t> features, const nb::dict& parameters, const nb::dict& state,
                const nb::dict& children, bool many) {
  nn::LayerDefinition definition{description, features, variables_of(parameters), variables_of(state),
                                 children_of(children)};
  const auto names = nb::cast<std::vector<std::string>>(children.keys());
  if (many) {
    using Forward = std::function<std::vector<MaybeArray>(const Context&, const std::vector<MaybeArray>&)>;
    definition.forward_many = [names, f = nb::cast<Forward>(forward)](nn::Context& context, const Arrays& inputs) {
      return Context::lend(context, &context, names,
                           [&](const Context& lent) { return with_gaps(f(lent, with_nones(inputs))); });
    };
  } else {
    using Forward = std::function<Array(const Context&, const Array&)>;
    definition.forward = [names, f = nb::cast<Forward>(forward)](nn::Context& context, const Array& x) {
      return Context::lend(context, &context, names, [&](const Context& lent) { return f(lent, x); });
    };
  }
  new (self) Layer(std::move(definition));
}

void make_cell(nn::Cell* self, const std::string& description,
               const std::function<Arrays(const Context&, const Array&, const Arrays&)>& step, std::int64_t features,
               const nb::dict& carry, const nb::dict& parameters, bool train_state) {
  const auto each = [step](const nn::Context& context, const Array& x, const Arrays& before) {
    return Context::lend(context, nullptr, {}, [&](const Context& lent) { return step(lent, x, before); });
  };
  new (self) nn::Cell({description, features, variables_of(carry), variables_of(parameters), each, train_state});
}

nn::Mode mode_of(std::string_view name) { return choose<nn::Mode>("mode", name, {"train", "test"}); }

void bind_context(nb::module_& module) {
  const WithoutGil free;
  nb::class_<Context>(module, "Context", "What a running layer is given beside its input. Names are the layer's own.")
      .def(
          "parameter", [](const Context& self, std::string_view name) { return Array(self.reading().parameter(name)); },
          "name"_a, "A parameter that the layer has declared.")
      .def(
          "state", [](const Context& self, std::string_view name) { return self.reading().state(name); }, "name"_a,
          "An entry of the state.")
      .def(
          "set_state",
          [](const Context& self, std::string_view name, const Array& x) { self.writing().set_state(name, x); },
          "name"_a, "value"_a, "Sets an entry of the state that `apply` returns.")
      .def_prop_ro(
          "mode", [](const Context& self) { return self.reading().mode() == nn::Mode::train ? "train" : "test"; },
          "'train' or 'test'.")
      .def_prop_ro(
          "lengths", [](const Context& self) { return if_any(self.reading().lengths()); },
          "Those of a padded batch, or else None.")
      .def(
          "apply",
          [](const Context& self, const std::string& child, const Array& x) {
            return self.writing().apply(self.child(child), x);
          },
          "child"_a, "x"_a, free, "Runs the child of that name.")
      .def(
          "apply_many",
          [](const Context& self, const std::string& child, const std::vector<MaybeArray>& inputs) {
            return with_nones(self.writing().apply_many(self.child(child), with_gaps(inputs)));
          },
          "child"_a, "inputs"_a, free, "Runs a child that has several inputs or outputs.");
}

void bind_running(nb::module_& module) {
  const WithoutGil free;
  const auto then = nb::kw_only();
  module.def(
      "setup",
      [](Rng& rng, const Layer& layer, DType type, const Where& where) {
        const nn::Setup made = nn::setup(rng, layer, type, where.or_default());
        return std::pair(made.parameters, made.state);
      },
      "rng"_a, "layer"_a, then, "dtype"_a = f32, "device"_a = nb::none(),
      "Draws the layer's parameters and its state.");
  module.def(
      "apply",
      [](const Layer& layer, const Array& x, const Tree& parameters, const Tree& state, std::string_view mode,
         const MaybeArray& lengths) {
        const nn::Output output = lengths
                                      ? nn::apply(layer, nn::Sequences(x, *lengths), parameters, state, mode_of(mode))
                                      : nn::apply(layer, x, parameters, state, mode_of(mode));
        return std::pair(output.y, output.state);
      },
      "layer"_a, "x"_a, "parameters"_a, "state"_a = Tree(), then, "mode"_a = "train", "lengths"_a = nb::none(), free,
      "The layer's output and its new state. With `lengths`, `x` is a batch of padded sequences.");
  module.def(
      "apply_many",
      [](const Layer& layer, const std::vector<MaybeArray>& inputs, const Tree& parameters, const Tree& state,
         std::string_view mode) {
        const nn::Outputs outputs = nn::apply_many(layer, with_gaps(inputs), parameters, state, mode_of(mode));
        return std::pair(with_nones(outputs.ys), outputs.state);
      },
      "layer"_a, "inputs"_a, "parameters"_a, "state"_a = Tree(), then, "mode"_a = "train", free,
      "The same for a layer that has several inputs or outputs.");
  module.def("reset", nn::reset, "layer"_a, "state"_a, "The state without what recurrences and caches have carried.");
  module.def(
      "from_state_dict",
      [](const Layer& layer, const Tree& arrays, std::uint64_t seed) {
        const nn::Setup made = nn::from_state_dict(layer, arrays, seed);
        return std::pair(made.parameters, made.state);
      },
      "layer"_a, "arrays"_a, then, "seed"_a = 0, free,
      "The layer's parameters and state, from one dict that has them all, as PyTorch's state dicts do.");
}

void bind_initializers(nb::module_ module) {
  namespace init = nn::init;
  module.def("constant", init::constant, "value"_a, "One number throughout.");
  module.def("uniform", init::uniform, "low"_a, "high"_a, "Uniform between two bounds.");
  module.def("normal", init::normal, "deviation"_a = 1.0, "Normal with mean 0.");
  module.def("truncated_normal", init::truncated_normal, "deviation"_a = 1.0, "Normal, within two deviations.");
  module.def("glorot_uniform", init::glorot_uniform, "gain"_a = 1.0,
             "With the variance `gain**2 * 2 / (inputs + outputs)`.");
  module.def("glorot_normal", init::glorot_normal, "gain"_a = 1.0,
             "With the variance `gain**2 * 2 / (inputs + outputs)`.");
  module.def("kaiming_uniform", init::kaiming_uniform, "gain"_a = 1.0, "With the variance `gain**2 * 2 / inputs`.");
  module.def("kaiming_normal", init::kaiming_normal, "gain"_a = 1.0, "With the variance `gain**2 * 2 / inputs`.");
  module.def("orthogonal", init::orthogonal, "gain"_a = 1.0, "Orthonormal rows or columns, times `gain`.");
}

}  // namespace

void bind_models(nb::module_& module) {
  const auto then = nb::kw_only();
  nb::class_<Declared>(module, "Variable", "An array that `setup` makes. Without an initializer it holds zeros.")
      .def(
          "__init__",
          [](Declared* self, const Shape& shape, const std::optional<nn::Initializer>& initializer) {
            new (self) Declared{shape, initializer.value_or(nn::Initializer())};
          },
          "shape"_a, "initializer"_a = nb::none());
  bind_context(module);
  nb::class_<Layer>(module, "Layer",
                    "Describes a computation, and holds no arrays: parameters and state are passed in.")
      .def("__init__", make_layer, "description"_a, "forward"_a, then, "features"_a = nb::none(),
           "parameters"_a = nb::dict(), "state"_a = nb::dict(), "children"_a = nb::dict(), "many"_a = false,
           "A layer of your own, whose output is `forward(context, x)`. With `many`, that takes a list and gives one.")
      .def_prop_ro("parameter_count", &Layer::parameter_count, "The numbers in its parameters and its children's.")
      .def("__repr__", [](const Layer& self) { return to_string(self); });
  nb::class_<nn::Cell>(module, "Cell", "One step of a recurrence.")
      .def("__init__", make_cell, "description"_a, "step"_a, then, "features"_a, "carry"_a, "parameters"_a = nb::dict(),
           "train_state"_a = false,
           "A cell of your own. `step(context, x, carry)` gives the new carry, a list whose first array is the output.")
      .def("__repr__", [](const nn::Cell& self) { return to_string(self); });
  module.def(
      "named_chain", [](const nb::dict& layers) { return nn::named_chain(children_of(layers)); }, "layers"_a,
      "A `chain` whose layers have names of your own.");
  bind_running(module);
  bind_initializers(module.def_submodule("init", "Initializers of parameters."));
}

}  // namespace weft::python
