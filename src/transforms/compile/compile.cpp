// Compiled functions: their programs by signature, and the arrays that each call binds to one.
#include <algorithm>
#include <weft/transforms.hpp>

#include "array/claim.hpp"
#include "array/when_to_store.hpp"
#include "base/lru_cache.hpp"
#include "base/text.hpp"
#include "graph/capture.hpp"
#include "transforms/compile/plan.hpp"

namespace weft {
namespace {

using array::Arrays;
using array::view_of;
using graph::Graph;
using transforms::Plan;
using Names = std::vector<std::string>;

constexpr std::size_t most_signatures = 64;

/// Arrays, with a name for each if they are a Tree's.
struct Named {
  Arrays arrays;
  Names names = {};
};

using Function = std::function<Named(const Named&)>;

/// How a parameter stands for its input.
enum class Strides : std::uint8_t { dense, as_given };

Hash signature_of(const Named& inputs, Strides strides) {
  SmallVector<Bits, 128> words{static_cast<Bits>(strides)};
  for (const Array& input : inputs.arrays) {
    const array::View& view = view_of(input, "compile");
    words.push_back(view.layout.rank() << 8 | static_cast<Bits>(view.type));
    words.push_back(reinterpret_cast<std::uintptr_t>(&view.device()));
    words.insert(words.end(), view.shape().begin(), view.shape().end());
    if (strides == Strides::as_given) words.insert(words.end(), view.layout.strides.begin(), view.layout.strides.end());
  }
  for (const std::string& name : inputs.names) words.push_back(hash_text(name).low);
  return hash_bytes(words.data(), words.size() * sizeof(Bits));
}

/// The vector from the input's first element in memory to its last.
Array span_of(const Array& input) {
  const array::Layout& layout = view_of(input).layout;
  if (layout.size() == 0) return input.reshape({0});
  return array::with_layout(view_of(input), {{layout.highest() - layout.lowest() + 1}, {1}, layout.lowest()});
}

/// What one run of the function gave.
class Program {
 public:
  /// `captured` gets the arrays that it has captured.
  Program(const Function& f, const Named& inputs, Strides strides, Arrays& captured)
      : parameters_(inputs.arrays.size()) {
    graph::Forms forms;
    for (const Array& input : inputs.arrays)
      forms.push_back(graph::Form::of(view_of(strides == Strides::dense ? input : span_of(input))));
    const auto run = [&](Arrays parameters) {
      for (std::size_t i = 0; i < parameters.size() && strides == Strides::as_given; ++i) {
        array::Layout layout = view_of(inputs.arrays[i]).layout;
        layout.offset -= view_of(span_of(inputs.arrays[i])).layout.offset;
        parameters[i] = array::with_layout(view_of(parameters[i]), std::move(layout));
      }
      Named results = f({std::move(parameters), inputs.names});
      names = std::move(results.names);
      return std::move(results.arrays);
    };
    const std::uint64_t before = array::Storage::epoch;
    graph::Captured made = graph::capture("compile", graph::Purpose::replay, run, forms);
    graph = std::move(made.graph);
    graph::remove_dead_nodes(graph);
    const std::vector<bool> written = graph.written();
    for (const graph::ValueId input : graph.inputs) writes.push_back(written[input]);
    // Repeats are repeats only if no write reaches an input through another.
    if (strides == Strides::dense) graph::remove_repeated_nodes(graph);
    for (Array& each : made.arrays) {
      const std::shared_ptr<array::Storage>& storage = view_of(each).storage;
      const bool is_own = storage->birth > before && array::is_sole_handle(each) && !storage->exposed;
      captures_.push_back({storage, is_own ? each : Array()});
      captured.push_back(is_own && writes[parameters_ + captured.size()] ? each.copy() : std::move(each));
    }
  }

  /// Appends the arrays that it has captured. False if the program has let go of one, and so may have another now.
  bool bind(Arrays& arrays) const {
    for (std::size_t i = 0; i < captures_.size(); ++i) {
      const auto& [weak, constant] = captures_[i];
      if (constant.has_value()) {
        arrays.push_back(writes[parameters_ + i] ? constant.copy() : constant);
        continue;
      }
      std::shared_ptr<array::Storage> storage = weak.lock();
      if (!storage) return false;
      const graph::Form& form = graph.values[graph.inputs[parameters_ + i]];
      if (const array::Claim claim(*storage); array::is_held_by_readers_alone(*storage, 1)) return false;
      arrays.push_back(array::make_array({std::move(storage), array::Layout::row_major(form.shape), form.type, true}));
    }
    return true;
  }

  /// It is made when it is first wanted.
  const Plan& plan() {
    if (const Plan* const made = ready_.load(std::memory_order_acquire)) return *made;
    const Lock lock(planning_);
    if (!plan_) ready_.store(&plan_.emplace(graph), std::memory_order_release);
    return *plan_;
  }

  Graph graph;
  /// For each of the graph's inputs.
  std::vector<bool> writes;
  /// Of the results.
  Names names;

 private:
  struct Capture {
    std::weak_ptr<array::Storage> storage;
    /// Set if the function has made it from the host's numbers. Nothing else has it, and each call starts from it.
    Array constant;
  };

  std::size_t parameters_;
  std::vector<Capture> captures_;
  Mutex planning_;
  std::optional<Plan> plan_;
  std::atomic<const Plan*> ready_ = nullptr;
};

/// Whether each array that is written suits a plan, and shares memory with no other.
bool are_writes_plain(const Arrays& arrays, const std::vector<bool>& writes) {
  if (std::ranges::count(writes, true) == 0) return true;
  SmallVector<std::uintptr_t, 64> storages;  // their addresses, plus 1 for those that are written
  SmallVector<std::size_t, 8> exposed;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (writes[i] && !Plan::suits(arrays[i])) return false;
    const array::Storage* const storage = view_of(arrays[i]).storage.get();
    storages.push_back(reinterpret_cast<std::uintptr_t>(storage) + (writes[i] ? 1 : 0));
    if (storage->exposed) exposed.push_back(i);
  }
  for (const std::size_t i : exposed) {
    const auto meets = [&](std::size_t other) { return other != i && shares_memory(arrays[i], arrays[other]); };
    if (writes[i] && std::ranges::any_of(exposed, meets)) return false;
  }
  std::ranges::sort(storages);
  return std::ranges::adjacent_find(storages, [](std::uintptr_t a, std::uintptr_t b) { return (a | 1) == b; }) ==
         storages.end();
}

Arrays evaluate_anew(const Graph& graph, const Arrays& inputs) {
  Arrays results = graph::evaluate(graph, inputs);
  for (Array& result : results) result = array::owned(std::move(result));
  return results;
}

class Compiled {
 public:
  explicit Compiled(Function f) : f_(std::move(f)) {}

  Named operator()(const Named& inputs) {
    Arrays arrays = inputs.arrays;
    std::shared_ptr<Program> program = find(inputs, Strides::dense, arrays);
    bool is_watched = array::listener() != nullptr;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (program->writes[i]) array::check_writable("compile", view_of(arrays[i]));
      is_watched = array::is_tracked(arrays[i]) || is_watched;
    }
    if (!are_writes_plain(arrays, program->writes)) {
      // Whether a view of such an input is one depends on its strides, and a write may change another input.
      arrays.resize(inputs.arrays.size());
      std::ranges::transform(arrays, arrays.begin(), span_of);
      program = find(inputs, Strides::as_given, arrays);
      return {evaluate_anew(program->graph, arrays), program->names};
    }
    for (Array& each : arrays) {
      if (is_watched ? !view_of(each).layout.is_dense() : !Plan::suits(each)) each = each.copy();
    }
    return {is_watched ? evaluate_anew(program->graph, arrays) : program->plan().run(std::move(arrays)),
            program->names};
  }

 private:
  /// The program for the inputs, whose captured arrays it appends.
  std::shared_ptr<Program> find(const Named& inputs, Strides strides, Arrays& arrays) {
    const Hash signature = signature_of(inputs, strides);
    const auto known = [&]() -> std::shared_ptr<Program> {
      std::shared_ptr<Program> program;
      {
        const Lock lock(mutex_);
        if (const auto* const found = programs_.find(signature)) program = *found;
      }
      if (program && program->bind(arrays)) return program;
      arrays.resize(inputs.arrays.size());
      return nullptr;
    };
    if (std::shared_ptr<Program> program = known()) return program;
    const Lock one_at_a_time(capturing_);
    if (std::shared_ptr<Program> program = known()) return program;
    Arrays captured;
    auto program = std::make_shared<Program>(f_, inputs, strides, captured);
    arrays.insert(arrays.end(), captured.begin(), captured.end());
    std::vector<std::shared_ptr<Program>> dropped;  // after the lock, since each waits for its device
    const Lock lock(mutex_);
    if (programs_.find(signature) == nullptr) dropped = programs_.make_room(most_signatures);
    dropped.push_back(std::exchange(programs_.add(signature, nullptr), program));
    return program;
  }

  Function f_;
  Mutex mutex_, capturing_;
  LruCache<Hash, std::shared_ptr<Program>> programs_;
};

Named flattened(const Tree& tree) {
  Named named;
  named.arrays.reserve(tree.size());
  named.names.reserve(tree.size());
  for (const auto& [name, array] : tree) {
    if (!array.has_value()) fail<ValueError>("compile: the entry ", quote(name), " holds no array");
    named.arrays.push_back(array);
    named.names.push_back(name);
  }
  return named;
}

Tree as_tree(const Named& named) {
  Tree tree;
  for (std::size_t i = 0; i < named.names.size(); ++i) tree[named.names[i]] = named.arrays[i];
  return tree;
}

}  // namespace

ArrayFunction compile(ArrayFunction f) {
  if (!f) fail<ValueError>("compile: the function is empty");
  const auto compiled =
      std::make_shared<Compiled>([f = std::move(f)](const Named& inputs) { return Named{f(inputs.arrays)}; });
  return [compiled](const Arrays& inputs) { return (*compiled)({inputs}).arrays; };
}

TreeFunction compile(TreeFunction f) {
  if (!f) fail<ValueError>("compile: the function is empty");
  const auto compiled =
      std::make_shared<Compiled>([f = std::move(f)](const Named& inputs) { return flattened(f(as_tree(inputs))); });
  return [compiled](const Tree& inputs) { return as_tree((*compiled)(flattened(inputs))); };
}

std::string graph_of(const ArrayFunction& f, const Arrays& inputs, GraphFormat format) {
  if (!f) fail<ValueError>("graph_of: the function is empty");
  graph::Forms forms;
  for (const Array& input : inputs) forms.push_back(graph::Form::of(view_of(input, "graph_of")));
  Graph graph = graph::capture("graph_of", graph::Purpose::replay, f, forms).graph;
  graph::remove_dead_nodes(graph);
  graph::remove_repeated_nodes(graph);
  return format == GraphFormat::text ? graph::to_text(graph) : graph::to_graphviz(graph);
}

}  // namespace weft
