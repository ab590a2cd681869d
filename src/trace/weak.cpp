#include "trace/weak.hpp"

#include <algorithm>

#include "trace/tracer.hpp"

namespace weft::trace {
namespace {

using ir::Id;
using ir::no_id;
using ir::Op;
using State = Term::State;

/// Computes `root` after all that it needs, without recursion: an unrolled loop makes a chain of any length.
/// `attempt(key, need)` is tried again until it has called `need` for nothing.
template <class Key, class Attempt>
void post_order(const Key& root, Attempt attempt) {
  std::vector<Key> stack{root};
  while (!stack.empty()) {
    const std::size_t depth = stack.size();
    attempt(Key(stack.back()), [&](const Key& key) { stack.push_back(key); });
    if (stack.size() == depth) stack.pop_back();
  }
}

Id number_argument(Tracer& tracer, std::size_t index, DType type) {
  detail::KernelContext& context = tracer.context();
  auto found = std::ranges::find_if(
      context.weak_numbers, [&](const WeakNumber& each) { return each.argument == index && each.type == type; });
  if (found == context.weak_numbers.end()) {
    found = context.weak_numbers.insert(found, {index, type, context.weak_offset});
    context.weak_offset += is_complex(type) ? 16 : 8;
  }
  return tracer.add({Op::number, type, {}, found->offset});
}

}  // namespace

Term WeakValues::add(const Node& node) {
  constexpr std::size_t most_nodes = 1 << 20;
  if (nodes_.size() == most_nodes) {
    tracer_.fail<Unsupported>("it has more than ", most_nodes,
                              " operations on untyped numbers; a C++ loop is unrolled, and for_ is not");
  }
  nodes_.push_back(node);
  return {State::weak, static_cast<std::uint32_t>(nodes_.size() - 1)};
}

Term WeakValues::argument(std::size_t index, DType default_type) {
  return add({.form = Node::Form::argument, .type = default_type, .index = static_cast<std::uint32_t>(index)});
}

Term WeakValues::apply(const Primitive& primitive, std::span<const Term> operands, const Signature& by_default) {
  Node node{.form = Node::Form::apply, .type = by_default.result, .primitive = &primitive};
  node.operand_types = by_default.operands;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Term& operand = node.operands[i] = operands[i];
    node.waits = node.waits || waits(operand);
    // Of two blocks that are both open, the later one lies inside the other.
    if (operand.state == State::weak) node.scope = std::max(node.scope, scope(operand.id));
    if (operand.state == State::typed) node.scope = tracer_.scope();
  }
  return add(node);
}

DType WeakValues::default_type(const Term& term) const {
  return term.state == State::literal ? tracer_.by_default(literal_type(term.literal)) : nodes_[term.id].type;
}

bool WeakValues::waits(const Term& term) const { return term.state == State::weak && nodes_[term.id].waits; }

Id WeakValues::as(const Term& term, DType type, bool forced) {
  if (!waits(term)) return write_out(term, type, forced);
  gaps_.push_back({tracer_.add({Op::cast, type, {no_id}}), term, forced});
  return gaps_.back().user;
}

/// The type in which an operand is written out when its node is wanted as `type`.
DType WeakValues::working_type(const Node& node, std::size_t operand, DType type) const {
  const Rule& rule = node.primitive->rule;
  const DType by_default = node.operand_types[operand];
  if (operand < rule.conditions || rule.gives == Rule::Gives::truth) return by_default;
  if (rule.gives != Rule::Gives::same && is_complex(by_default)) return complex_type(type);
  const DType wanted = kind_of(type) > rule.highest || rule.gives != Rule::Gives::same ? real_type(type) : type;
  const bool possible = kind_of(wanted) >= kind_of(by_default) && kind_of(wanted) <= rule.highest;
  return possible ? wanted : by_default;
}

Id WeakValues::write_node(const Node& node, DType type) {
  if (node.form == Node::Form::argument) {
    const DType read_as = kind_of(type) >= kind_of(node.type) ? type : node.type;
    return convert_typed(tracer_, number_argument(tracer_, node.index, read_as), type);
  }
  Values operands;
  for (std::size_t i = 0; i < node.primitive->arity; ++i) {
    operands.push_back(tracer_.wrap(tracer_.as(node.operands[i], working_type(node, i, type), false)));
  }
  return tracer_.as(expand(*node.primitive, operands), type);
}

Id WeakValues::write_out(const Term& term, DType type, bool forced) {
  if (term.state == State::literal) {
    if (!forced && !fits(term.literal, type))
      check_fits(cat("kernel ", quote(tracer_.context().kernel.name)), term.literal, type);
    return tracer_.id_of(constant(term.literal, type));
  }
  // A conversion that the user asked for wraps, so the arithmetic before it keeps its own width.
  const DType own = default_type(term);
  if (forced && is_integer(own) && is_integer(type) && own != type && itemsize(type) <= itemsize(own)) {
    return convert_typed(tracer_, write_out(term, own, false), type);
  }
  // Numbers that 16 bits cannot hold may have a quotient that they can.
  if (is_half(type) && nodes_[term.id].form == Node::Form::apply)
    return convert_typed(tracer_, write_out(term, f32, forced), type);
  if (forced && own == i32 && type == u64) return convert_typed(tracer_, write_out(term, i64, false), type);
  const auto ready = [&](const Key& key) {
    const auto found = written_.find(key);
    return found != written_.end() && tracer_.is_visible(found->second);
  };
  post_order(Key{term.id, type}, [&](const Key& key, const auto& need) {
    if (ready(key)) return;
    const Node node = nodes_[key.first];
    bool complete = true;
    for (std::size_t i = 0; node.form == Node::Form::apply && i < node.primitive->arity; ++i) {
      const Key operand{node.operands[i].id, working_type(node, i, key.second)};
      if (node.operands[i].state != State::weak || ready(operand)) continue;
      need(operand);
      complete = false;
    }
    if (complete) {
      const Id id = write_node(node, key.second);
      written_[key] = id;
    }
  });
  return written_[{term.id, type}];
}

Id WeakValues::declare(const Term& first) {
  const DType type = default_type(first);
  const Id variable = tracer_.add({Op::variable, type, {no_id}});
  variables_[variable] = {{first}, {variable}, type};
  gaps_.push_back({variable, first, false});
  return variable;
}

bool WeakValues::is_untyped(Id variable) const {
  const auto found = variables_.find(variable);
  return found != variables_.end() && !found->second.typed;
}

Term WeakValues::read(Id variable) {
  Variable& state = variables_.at(variable);
  state.accesses.push_back(tracer_.add({Op::read, state.type, {variable}}));
  return add({Node::Form::read, state.type, tracer_.scope(), true, state.accesses.back()});
}

void WeakValues::set_type(Id variable, DType type) {
  Variable& state = variables_.at(variable);
  state.type = type;
  for (const Id access : state.accesses) tracer_.builder()[access].type = type;
}

void WeakValues::write(Id variable, const Term& term) {
  Variable& state = variables_.at(variable);
  if (term.state == State::typed) {
    set_type(variable, tracer_.promote(tracer_.type_of(term), kind_of(state.type)));
    state.typed = true;
    tracer_.add({Op::write, state.type, {variable, convert_typed(tracer_, term.id, state.type)}});
    return;
  }
  state.terms.push_back(term);
  state.accesses.push_back(tracer_.add({Op::write, state.type, {variable, no_id}}));
  gaps_.push_back({state.accesses.back(), term, false});
  const DType type = default_type(term);
  if (type > state.type) set_type(variable, type);
}

/// Gives a variable that was only assigned weak terms the type of the typed variables that those turned out to read.
void WeakValues::infer_types() {
  std::vector<std::optional<DType>> strong(nodes_.size());
  const auto strong_type = [&](const Term& term) { return term.state == State::weak ? strong[term.id] : std::nullopt; };
  for (bool changed = true; changed;) {
    changed = false;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = nodes_[i];
      if (node.form == Node::Form::read) {
        const Variable& state = variables_.at(tracer_.builder()[node.index].args[0]);
        if (state.typed) strong[i] = state.type;
      }
      for (std::size_t k = 0; node.form == Node::Form::apply && k < node.primitive->arity; ++k) {
        const std::optional<DType> type = strong_type(node.operands[k]);
        if (!type || k < node.primitive->rule.conditions) continue;
        const DType given = node.primitive->rule.gives == Rule::Gives::real_part ? real_type(*type) : *type;
        strong[i] = tracer_.promote(result_type(strong[i].value_or(given), given), kind_of(node.type));
      }
    }
    for (auto& [variable, state] : variables_) {
      for (const Term& term : state.terms) {
        const std::optional<DType> type = strong_type(term);
        if (state.typed || !type) continue;
        set_type(variable, tracer_.promote(*type, kind_of(state.type)));
        state.typed = changed = true;
      }
    }
  }
}

/// Gives a variable that never met a typed assignment the 64 bits in which any of its readers wants it.
void WeakValues::widen_for_users() {
  for (const DType wide : {i64, f64}) {
    std::vector<Term> stack;
    std::vector<bool> seen(nodes_.size());
    for (const Gap& gap : gaps_) {
      const DType wanted = real_type(tracer_.type_of(gap.user));
      if (wanted == wide || (wanted == u64 && wide == i64)) stack.push_back(gap.term);
    }
    while (!stack.empty()) {
      const Term term = stack.back();
      stack.pop_back();
      if (!waits(term) || seen[term.id]) continue;
      seen[term.id] = true;
      const Node& node = nodes_[term.id];
      stack.insert(stack.end(), node.operands.begin(), node.operands.end());
      if (node.form != Node::Form::read) continue;
      const Id variable = tracer_.builder()[node.index].args[0];
      const Variable& state = variables_.at(variable);
      if (state.typed) continue;
      stack.insert(stack.end(), state.terms.begin(), state.terms.end());
      const bool narrow = wide == i64 ? state.type == i32 : is_inexact(state.type);
      if (narrow && state.terms.size() > 1) set_type(variable, result_type(state.type, wide));
    }
  }
}

/// The term, applied again with what its variables turned out to be.
Term WeakValues::substitute(const Term& term, std::map<std::uint32_t, Term>& done) {
  if (!waits(term)) return term;
  post_order(term.id, [&](std::uint32_t id, const auto& need) {
    if (done.contains(id)) return;
    Node node = nodes_[id];
    std::size_t arity = node.form == Node::Form::apply ? node.primitive->arity : 0;
    if (node.form == Node::Form::read) {
      const Variable& state = variables_.at(tracer_.builder()[node.index].args[0]);
      // One that was never assigned is just its first value, and as weak as that.
      const bool constant = !state.typed && state.terms.size() == 1;
      node.operands[0] = constant ? state.terms[0] : Term{State::typed, node.index};
      arity = 1;
    }
    bool complete = true;
    for (Term& operand : std::span(node.operands).first(arity)) {
      if (!waits(operand)) continue;
      if (const auto found = done.find(operand.id); found != done.end()) {
        operand = found->second;
      } else {
        need(operand.id);
        complete = false;
      }
    }
    if (!complete) return;
    done[id] = node.form == Node::Form::read ? node.operands[0]
                                             : tracer_.apply(*node.primitive, std::span(node.operands).first(arity));
  });
  return done.at(term.id);
}

void WeakValues::fill(const Gap& gap) {
  const ir::Builder::At before(tracer_.builder(), gap.user);
  written_.clear();  // what was written out elsewhere may come later in the program
  std::map<std::uint32_t, Term> done;
  const Term term = substitute(gap.term, done);
  const DType type = tracer_.type_of(gap.user);
  if (!gap.forced && tracer_.operand_type(term).kind > kind_of(type)) {
    tracer_.fail<TypeError>("a variable was used as ", type, " before an assignment made it ", tracer_.type_of(term),
                            "; declare it as Value(0, ", tracer_.type_of(term), ")");
  }
  const Id id = tracer_.as(term, type, gap.forced);
  tracer_.builder()[gap.user].args.back() = id;
}

void WeakValues::settle() {
  infer_types();
  widen_for_users();
  for (auto& [variable, state] : variables_) state.typed = state.typed || state.terms.size() > 1;
  settling_ = true;
  for (const Gap& gap : std::exchange(gaps_, {})) fill(gap);
  settling_ = false;
  written_.clear();
}

}  // namespace weft::trace
