#include "schedule/small.hpp"

#include <optional>
#include <vector>

#include "array/holds.hpp"
#include "array/node.hpp"
#include "base/text.hpp"
#include "schedule/rows.hpp"

namespace weft::ops {
namespace {

/// Beyond these, threads and wider packets gain more than planning costs.
constexpr std::int64_t most_elements = 1 << 14, most_expensive_elements = 1 << 12;
constexpr std::size_t most_terms = 24;

bool is_run(const array::Layout& layout) { return layout.rank() == 1 && *layout.strides.begin() == 1; }

/// The graph as a tree in postfix order. What it repeats, the compiler shares again.
class Postfix {
 public:
  explicit Postfix(Launch& launch) : launch_(launch) { launch.forbid_contraction(); }

  bool add(array::Node& node, DType wanted, std::size_t depth = 0) {
    for (const array::Operand& operand : node.operands()) {
      if (size_ + depth + 2 > most_terms || !add(operand, node.shape, depth)) return false;
    }
    launch_.depends_on(node.formula.expression, node.formula.identity());
    launch_.depends_on(node.type, wanted, static_cast<std::uint8_t>(node.count), static_cast<std::uint8_t>(size_));
    Term& term = next_term(wanted);
    term.node = &node;
    term.type = node.type;
    term.count = static_cast<std::uint8_t>(node.count);
    return true;
  }

  [[gnu::always_inline]] bool add(const array::Operand& operand, const Shape& shape, std::size_t depth) {
    if (!operand.array.has_value()) {
      next_term(operand.type).number = launch_.number(operand.number, operand.type);
      return true;
    }
    const array::View& view = operand.view();
    array::Storage& storage = *view.storage;
    if (storage.counts || view.shape() != shape || !(is_run(view.layout) || view.layout.is_dense())) return false;
    if (array::Node* const node = storage.pending.get()) {
      const bool fuses = node->reducer == nullptr && !node->is_opaque && (node->trivial || !node->fused);
      return fuses && node->type == view.type && node->shape == shape && add(*node, operand.type, depth + 1);
    }
    if (array::index_type(view.layout.offset, view.type) != i32) return false;
    if (operand.type != view.type) launch_.depends_on(operand.type, static_cast<std::uint8_t>(size_));
    Term& term = next_term(operand.type);
    term.loads = &storage;
    term.buffer = launch_.buffer(storage.buffer.block(), view.type);
    term.number = launch_.integer(view.layout.offset, i32);
    return true;
  }

  void mark_fused() {
    for (std::size_t i = 0; i < size_; ++i) {
      if (terms_[i].node != nullptr) terms_[i].node->fused = true;
    }
  }

  /// Launches the kernel. Only one that must be compiled pays for holding what it reads.
  void run(const Shape& shape, const Extent& extent, FunctionRef<void()> body) {
    launch_.describe([&] {
      std::string text = cat(shape);
      for (const Term& term : std::span(terms_).first(size_))
        text += term.node != nullptr ? cat(' ', term.node->name) : "";
      return text;
    });
    std::optional<array::Holds> holds;
    launch_.run(extent, body, [&] {
      holds.emplace();
      for (const Term& term : std::span(terms_).first(size_)) {
        if (term.loads != nullptr) holds->add(*term.loads);
        if (term.node == nullptr) continue;
        holds->add(*term.node);
        formulas_.push_back(term.node->formula);
      }
    });
  }

  /// In the body.
  Value at(const Value& place) const {
    Values stack;
    auto formula = formulas_.begin();
    for (const Term& term : std::span(terms_).first(size_)) {
      if (term.node == nullptr) {
        stack.push_back(
            (term.loads != nullptr ? (*term.buffer).load(*term.number + place) : *term.number).astype(term.wanted));
        continue;
      }
      const Values operands(stack.end() - term.count, stack.end());
      stack.resize(stack.size() - term.count);
      stack.push_back((*formula++)(operands, term.type).astype(term.wanted));
    }
    return stack.back();
  }

 private:
  struct Term {
    array::Node* node;  // which may be gone by the time of the body
    array::Storage* loads;
    BufferSlot buffer;
    NumberSlot number;  // of a load, its offset
    DType type, wanted;
    std::uint8_t count;
  };

  Term& next_term(DType wanted) {
    Term& term = terms_[size_++];
    term.node = nullptr;
    term.wanted = wanted;
    term.loads = nullptr;
    return term;
  }

  Launch& launch_;
  std::array<Term, most_terms> terms_;
  std::size_t size_ = 0;
  std::vector<array::Formula> formulas_;  // of the nodes
};

/// Gives the storage its buffer.
BufferSlot begin_result(Launch& launch, Postfix& postfix, array::Storage& storage) {
  const array::Node& node = *storage.pending;
  postfix.mark_fused();
  storage.buffer = runtime::Buffer(storage.device, node.bytes, node.name);
  return launch.buffer(storage.buffer.block(), node.type);
}

bool has_room_for_result(const Launch& launch) {
  return std::cmp_less(launch.buffer_count(), launch.target().max_buffers);
}

/// In the body of a kernel of one group: visits the places below `size`, with a mask for the last packet alone.
void for_each_place(const Value& size, std::int64_t lanes, FunctionRef<void(const Value&)> visit) {
  const Value whole = size & -lanes;
  loop(0, whole, lanes, [&](const Value& first) { visit(first + local_id()); });
  if_(whole + local_id() < size, [&] { visit(whole + local_id()); });
}

}  // namespace

bool compute_small(array::Storage& storage) {
  array::Node& node = *storage.pending;
  const Target& target = storage.device.target;
  const std::int64_t size = element_count(node.shape);
  if (!target.is_cpu || size == 0 || size > (node.expensive ? most_expensive_elements : most_elements)) return false;
  Launch launch(storage.device, "small");
  Postfix postfix(launch);
  if (!postfix.add(node, node.type) || !has_room_for_result(launch)) return false;
  const BufferSlot result = begin_result(launch, postfix, storage);
  const std::int64_t lanes = group_size(target, target.vector_bytes / 4);
  const auto compute = [&](const Value& place) { (*result).store(place, postfix.at(place)); };
  if (node.expensive) {  // a second copy of its code would take long to compile, and save little
    postfix.run(node.shape, {{size, 1, 1}, {lanes, 1, 1}}, [&] { compute(global_id(i32)); });
    return true;
  }
  const NumberSlot count = launch.integer(size, i32);
  postfix.run(node.shape, Extent::of_groups({1, 1, 1}, lanes, size), [&] { for_each_place(*count, lanes, compute); });
  return true;
}

bool reduce_small(array::Storage& storage) {
  const array::Node& node = *storage.pending;
  const Target& target = storage.device.target;
  const std::span<const array::Operand> operands = node.operands();
  const Shape& shape = operands[0].view().shape();
  const array::Reducer& reducer = *node.reducer;
  const DType state_type = operands[1].type;
  const std::int64_t size = element_count(shape);
  if (!target.is_cpu || node.expensive || element_count(node.shape) != 1 || size > longest_row(target)) return false;
  const std::int64_t lanes = reducer.depends_on_order(state_type)
                                 ? RowTeam::for_rounding(target, size).items
                                 : RowTeam::for_speed(target, size, register_lanes(target, state_type)).items;
  Launch launch(storage.device, "small_reduce");
  Postfix postfix(launch);
  if (!postfix.add(operands[0], shape, 0) || !has_room_for_result(launch)) return false;
  const BufferSlot result = begin_result(launch, postfix, storage);
  const NumberSlot count = launch.integer(size, i32);
  SmallVector<NumberSlot, 2> numbers;  // the neutral element, and what the formula takes
  for (const array::Operand& each : operands.subspan(1)) numbers.push_back(launch.number(each.number, each.type));
  launch.depends_on(reducer.identity(), node.formula.expression);
  launch.describe([&] { return std::string(node.name); });
  postfix.run(shape, Extent::of_groups({1, 1, 1}, lanes, size), [&] {
    const auto state = [&](const Value& element, const Value& place) {
      if (reducer.parts.empty()) return reducer.indexed ? Values{element, place} : Values{element};
      Values terms;
      for (const array::Formula& part : reducer.parts) terms.push_back(part({element}, state_type));
      return terms;
    };
    const auto combine = [&](const Values& a, const Values& b) { return reducer.combine(reducer, a, b); };
    Values total(std::max<std::size_t>(reducer.parts.size(), 1), *numbers[0]);
    if (reducer.indexed) total.push_back(trace::constant(0, i32));
    for_each_place(*count, lanes, [&](const Value& place) {
      const Values next = state(postfix.at(place), place);
      total = reducer.follow != nullptr ? reducer.follow(total, next) : combine(total, next);
    });
    const Values folded = fold_team(target, {lanes}, reducer, total);
    Values given = reducer.indexed ? Values{folded[1]} : folded;
    for (std::size_t i = 1; i < numbers.size(); ++i) given.push_back(*numbers[i]);
    (*result).store(0, node.formula(given, node.type));
  });
  return true;
}

}  // namespace weft::ops
