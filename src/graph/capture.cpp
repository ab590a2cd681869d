#include "graph/capture.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace weft::graph {
namespace {

constexpr std::string_view left_over =
    "an array that was made inside a function of compile, checkpoint or custom_vjp has been kept, and has no "
    "elements; return it among the results, or write it into an array with assign";

class Capture final : public GraphBuilder {
 public:
  Capture(std::string_view name, Purpose purpose) : GraphBuilder(Hears::everything), name_(name), purpose_(purpose) {}

  Captured run(const ArrayFunction& f, const Forms& forms) {
    Arrays parameters;
    for (const Form& form : forms) add_parameter(parameters.emplace_back(array::placeholder(form, left_over)));
    const Arrays results = f(parameters);
    for (const Array& result : results) view_of(result, name_);
    if (has_drawn_ && token().use_count() > 1) refuse_draw();
    return finish(results);
  }

  Arrays process(Call& call) override {
    if (call.primitive->traits.has_effect && purpose_ == Purpose::once)
      fail<ValueError>(name_, ": the function takes a step of an optimizer, which cannot be repeated; take it outside");
    Arrays outputs;
    for (const Form& form : call.results) outputs.push_back(array::placeholder(form, left_over));
    add_node(node_of(call), outputs);
    return outputs;
  }

  bool expands(const Primitive& primitive) const override {
    return purpose_ == Purpose::inlining && primitive.traits.is_call;
  }

  bool hides(const Array& array) const override { return !is_fixed(array) || is_used(array); }

  void read_on_host(const Array& array) override {
    const bool is_known = purpose_ == Purpose::once ? !find(array) : is_fixed(array);
    if (is_known && !is_written(array)) return array::note_host_read(array);
    fail<ValueError>(name_, ": the function reads an array of shape ", array.shape(),
                     " on the host, or makes one whose shape depends on its elements, which cannot be replayed; "
                     "return the array and read it outside, or use where in place of a branch or a mask");
  }

  void overwritten(std::string_view writer, const Array& target) override {
    if (!hides(target)) return;
    fail<ValueError>(name_, ": a write by ", writer, " cannot be replayed; use assign or a Kernel, or write outside");
  }

  void loses(std::string_view /*why*/) override {
    fail<ValueError>(name_,
                     ": the function hands an array to code that cannot be replayed, such as another library "
                     "or another process; return the array and do that outside");
  }

  void draws(const std::uint64_t* birth) override {
    if (purpose_ != Purpose::replay) return;
    if (birth == nullptr || *birth < start()) refuse_draw();
    has_drawn_ = true;
  }

 private:
  /// Whether the function has made it from the host's numbers.
  bool is_fixed(const Array& array) const { return is_newer(array) && !view_of(array).storage->is_placeholder; }

  [[noreturn]] void refuse_draw() const {
    fail<ValueError>(name_,
                     ": the function draws from an Rng that outlives the call, so each replay would give the "
                     "same numbers; pass a key in and use keyed_uniform, or draw outside and pass the array in");
  }

  std::string_view name_;
  Purpose purpose_;
  bool has_drawn_ = false;
};

}  // namespace

GraphBuilder::GraphBuilder(Hears hears) : Interpreter(hears) {
  // Enough for a small step of a scan, which is captured at each call.
  made_.graph.values.reserve(12);
  made_.graph.inputs.reserve(8);
  made_.graph.nodes.reserve(8);
  made_.arrays.reserve(8);
}

ValueId GraphBuilder::add_value(const array::View& view) {
  made_.graph.values.push_back(Form::of(view));
  return made_.graph.values.size() - 1;
}

void GraphBuilder::add_parameter(const Array& array) {
  made_.graph.inputs.push_back(add_value(view_of(array)));
  track(array, made_.graph.inputs.back());
}

void GraphBuilder::set_operand(Operand& operand, const Array& array) {
  if (!array.has_value()) return;
  const array::View& view = view_of(array);
  operand.type = view.type;
  operand.layout = view.layout;
  if (const std::optional<ValueId> value = view.storage->counts ? Operand::positions : find(array)) {
    operand.value = *value;
    return;
  }
  const auto [entry, is_new] = captured_.try_emplace(view.storage.get(), made_.graph.values.size());
  if (is_new) made_.graph.inputs.push_back(add_value(view_of(made_.arrays.emplace_back(array::whole_storage(view)))));
  operand.value = entry->second;
}

Node GraphBuilder::node_of(const Call& call) {
  Node node{call.primitive, call.attributes, std::vector<Operand>(call.inputs.size()), 0, 0};
  if (runtime::is_profiling()) node.region = runtime::region_within(outer_region_);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) set_operand(node.inputs[i], call.inputs[i]);
  return node;
}

void GraphBuilder::add_node(Node&& node, const Arrays& outputs) {
  node.first_output = made_.graph.values.size();
  node.output_count = outputs.size();
  for (const Array& output : outputs) track(output, add_value(view_of(output)));
  made_.graph.nodes.push_back(std::move(node));
}

bool GraphBuilder::is_written(const Array& array) const {
  const auto found = captured_.find(view_of(array).storage.get());
  return found != captured_.end() && made_.graph.written()[found->second];
}

Captured GraphBuilder::finish(const Arrays& results) {
  made_.graph.results.reserve(results.size());
  for (const Array& result : results) {
    array::is_tracked(result);  // which refuses one that was left over
    set_operand(made_.graph.results.emplace_back(), result);
  }
  stop();
  return std::move(made_);
}

Captured capture(std::string_view name, Purpose purpose, const ArrayFunction& f, const Forms& parameters) {
  return Capture(name, purpose).run(f, parameters);
}

}  // namespace weft::graph
