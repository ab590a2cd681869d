#include "trace/tracer.hpp"

#include <algorithm>
#include <atomic>

#include "base/mutex.hpp"

namespace weft::detail {
namespace {

using ir::Id;
using ir::Op;
using State = Term::State;

thread_local Tracer* innermost = nullptr;
std::atomic<std::uint64_t> last_serial{0};

/// The users' lines that kernels have met.
struct Sites {
  Mutex mutex;
  std::vector<std::string> lines{""};
  std::map<std::string, ir::Site> numbers;
};

Sites& sites() {
  static auto* const once = new Sites();
  return *once;
}

bool is_own_source(const SourceLine& where) {
  constexpr std::string_view here = __FILE__, own_sources = here.substr(0, here.rfind("trace/"));
  return std::string_view(where.file).starts_with(own_sources);
}

[[noreturn]] void fail_outside() {
  fail<ValueError>(
      "a Value was used outside the kernel that made it: Values exist only while a kernel's body is traced");
}

}  // namespace

Tracer::Tracer(KernelContext& context, std::string function_name, bool is_kernel)
    : context_(context),
      name_(std::move(function_name)),
      is_kernel_(is_kernel),
      outer_(innermost),
      serial_(++last_serial),
      scopes_{{0, ir::no_id, 0, 0, false, true}},
      open_{0},
      weak_(*this) {
  innermost = this;
}

Tracer::~Tracer() { innermost = outer_; }

Tracer& Tracer::current() {
  if (innermost == nullptr) fail_outside();
  return *innermost;
}

Tracer* Tracer::current_or_null() { return innermost; }

void Tracer::require_kernel(std::string_view what) const {
  if (!is_kernel_)
    fail<ValueError>(what, " cannot be used in the function ", quote(name_), ", which sees only its arguments");
}

void Tracer::note_origin(DType type, const SourceLine& where) {
  if (itemsize(real_type(type)) < 8 || context_.kernel.origins.contains(type)) return;
  if (std::string line = trace::describe(where); !line.empty()) context_.kernel.origins[type] = std::move(line);
}

void Tracer::note_line(const SourceLine& where) {
  if (is_own_source(where)) return;
  Sites& all = sites();
  const Lock lock(all.mutex);
  const auto [entry, is_new] = all.numbers.try_emplace(trace::describe(where), all.lines.size());
  if (is_new) all.lines.push_back(entry->first);
  site = entry->second;
}

Id Tracer::add(ir::Inst inst) {
  constexpr Id most_instructions = 1 << 22;
  if (builder_.size() == most_instructions) {
    fail<Unsupported>("it has more than ", most_instructions, " instructions; a C++ loop is unrolled, and for_ is not");
  }
  scope_of_.push_back(scope());
  if (inst.site == ir::no_site) inst.site = site;
  return builder_.add(std::move(inst));
}

/// A Value whose block has ended, such as one in a vector that grew there, belongs to the nearest block still open.
std::uint32_t Tracer::home(const Value& value) const {
  std::uint32_t scope = value.scope_;
  while (!is_open(scope)) scope = scopes_[scope].parent;
  return scope;
}

bool Tracer::usable(const Value& value) const {
  if (value.term_.state == State::literal) return true;
  if (!owns(value)) return false;
  if (weak_.is_settling()) return true;
  return value.term_.state == State::weak ? is_open(weak_.scope(value.term_.id)) : is_visible(value.term_.id);
}

void Tracer::make_variable(const Value& value) {
  const std::uint32_t scope = home(value);
  // The declaration goes just before the block, inside the value's own, that is being traced.
  const ir::Builder::At before(builder_, scopes_[open_[scopes_[scope].depth + 1]].marker);
  const Term& first = value.term_;
  const Id variable =
      first.state == State::typed ? add({Op::variable, type_of(first.id), {first.id}}) : weak_.declare(first);
  scope_of_[variable] = scope;
  value.term_ = {State::variable, variable};
}

Term Tracer::read(const Value& value) {
  if (!usable(value)) {
    if (value.trace_ == array_serial) fail<TypeError>("an array argument was used as a number; index it, as in a(i)");
    fail<ValueError>(owns(value)
                         ? "a Value was used after the if_ or loop that made it; declare it before that block"
                         : "a Value was used outside the kernel or function that made it; pass it as an argument");
  }
  if (!owns(value)) return value.term_;
  if (value.term_.state != State::variable) {
    if (scopes_[home(value)].loops == scopes_[scope()].loops) return value.term_;
    make_variable(value);
  }
  const Id variable = value.term_.id;
  if (weak_.is_untyped(variable)) return weak_.read(variable);
  return {State::typed, add({Op::read, type_of(variable), {variable}})};
}

void Tracer::write(Value& target, const Term& term) {
  const Term& held = target.term_;
  const bool is_typed = held.state == State::typed || (held.state == State::variable && !weak_.is_untyped(held.id));
  Term next = term;
  if (is_typed) {
    const DType type = type_of(held.id);
    if (operand_type(term).kind > kind_of(type)) {
      fail<TypeError>("a value of type ", type_of(term), " was assigned to a variable of type ", type,
                      "; convert it with astype, or declare the variable as Value(0, ", type_of(term), ")");
    }
    next = {State::typed, as(term, type, false)};
  }
  if (held.state != State::variable && home(target) == scope()) {
    target.term_ = next;
    return;
  }
  if (held.state != State::variable) make_variable(target);
  if (is_typed) {
    add({Op::write, type_of(held.id), {held.id, next.id}});
  } else {
    weak_.write(held.id, next);
  }
}

DType Tracer::type_of(const Term& term) const {
  return term.state == State::typed ? type_of(term.id) : weak_.default_type(term);
}

trace::OperandType Tracer::operand_type(const Term& term) const {
  if (term.state == State::typed) return trace::OperandType::of(type_of(term.id));
  return {std::nullopt, kind_of(weak_.default_type(term)), term.state == State::literal ? &term.literal : nullptr};
}

Id Tracer::as(const Term& term, DType type, bool forced) {
  return term.state == State::typed ? trace::convert_typed(*this, term.id, type) : weak_.as(term, type, forced);
}

Id Tracer::id_of(const Value& value) {
  const Term term = read(value);
  return as(term, type_of(term), false);
}

Term Tracer::apply(const trace::Primitive& primitive, std::span<const Term> operands) {
  const std::span<const Term> meeting = operands.subspan(primitive.rule.conditions);
  const auto is_weak = [](const Term& term) { return term.state != State::typed; };
  std::array<trace::OperandType, trace::max_operands> types;
  DType integer = i32;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    types[i] = operand_type(operands[i]);
    if (is_weak(operands[i]) && is_integer(type_of(operands[i]))) integer = std::max(integer, type_of(operands[i]));
  }
  trace::Signature signature = trace::signature(primitive, {types.data(), operands.size()}, integer);
  const auto is_floating = [&](const Term& term) { return !is_weak(term) && is_inexact(type_of(term)); };
  if (context_.literals != f32 && std::ranges::none_of(meeting, is_floating)) {
    for (DType& type : signature.operands) type = by_default(type);
    signature.result = by_default(signature.result);
  }
  if (!meeting.empty() && std::ranges::all_of(meeting, is_weak)) {
    const Term deferred = weak_.apply(primitive, operands, signature);
    // A truth value has no type left to choose.
    return signature.result == boolean ? Term{State::typed, weak_.as(deferred, boolean, false)} : deferred;
  }
  std::array<Id, trace::max_operands> ids{};
  for (std::size_t i = 0; i < operands.size(); ++i)
    ids[i] = as(operands[i], signature.operands[i], i < primitive.rule.conditions);
  const std::array<Value, trace::max_operands> converted{wrap(ids[0]), wrap(ids[1]), wrap(ids[2])};
  return read(trace::expand(primitive, std::span(converted).first(operands.size())));
}

void Tracer::push_scope(Id marker, bool guard) {
  if (open_.size() > max_nesting) fail<ValueError>("blocks nest more than ", max_nesting, " deep");
  const Scope outer = scopes_[scope()];
  const std::uint32_t loops = outer.loops + (builder_[marker].op == Op::loop ? 1 : 0);
  scopes_.push_back({scope(), marker, outer.depth + 1, loops, guard, true});
  open_.push_back(static_cast<std::uint32_t>(scopes_.size() - 1));
}

void Tracer::pop_scope() {
  scopes_[scope()].open = false;
  open_.pop_back();
}

void Tracer::open(ir::Inst marker) { push_scope(add(std::move(marker)), false); }

void Tracer::open_guard(const Value& condition) { push_scope(add({Op::if_, boolean, {as(condition, boolean)}}), true); }

void Tracer::close_guards() {
  for (; scopes_[scope()].guard; pop_scope()) add({Op::end});
}

void Tracer::open_else() {
  close_guards();
  const Id marker = scopes_[scope()].marker;
  add({Op::else_});
  pop_scope();
  push_scope(marker, false);
}

void Tracer::close() {
  close_guards();
  add({Op::end});
  pop_scope();
}

ir::Function Tracer::finish(std::vector<DType> parameters) {
  weak_.settle();
  ir::Function function{name_, std::move(parameters), {}, std::move(builder_).finish()};
  if (!is_kernel_) {
    for (const Id result : function.body.back().args) function.results.push_back(function[result].type);
  }
  return function;
}

void Tracer::adopt(Value& fresh) {
  if (innermost == nullptr) return;
  fresh.trace_ = innermost->serial_;
  fresh.scope_ = innermost->scope();
}

void Tracer::copy(Value& fresh, const Value& source) {
  if (innermost != nullptr && innermost->usable(source)) {
    fresh.term_ = innermost->read(source);
    adopt(fresh);
  } else {  // carried as it is, to be refused if it is ever used
    fresh.term_ = source.term_;
    fresh.trace_ = source.trace_;
    fresh.scope_ = source.scope_;
  }
}

void Tracer::assign(Value& target, const Value& source) {
  if (innermost == nullptr) {
    copy(target, source);
    return;
  }
  Tracer& tracer = *innermost;
  const Term term = tracer.read(source);
  if (!tracer.owns(target)) {
    if (tracer.scope() != 0 || !tracer.is_kernel_) {
      tracer.fail<ValueError>(
          "a Value made outside this kernel or function was assigned in it; declare it in the body");
    }
    target.term_ = Term{};
    adopt(target);
  }
  if (!tracer.usable(target)) target.term_ = Term{};
  tracer.write(target, term);
}

DType Tracer::dtype(const Value& value) {
  if (value.term_.state == State::literal && innermost == nullptr) return trace::literal_type(value.term_.literal);
  Tracer& tracer = current();
  if (tracer.owns(value) && value.term_.state == State::typed) return tracer.type_of(value.term_.id);
  return tracer.type_of(tracer.read(value));
}

}  // namespace weft::detail

std::string weft::trace::describe(const detail::SourceLine& where) {
  const std::string_view path = where.file;
  return detail::is_own_source(where) ? "" : cat(path.substr(path.find_last_of('/') + 1), ':', where.line);
}

std::string weft::trace::describe(ir::Site site) {
  detail::Sites& all = detail::sites();
  const Lock lock(all.mutex);
  return all.lines.at(site);
}
