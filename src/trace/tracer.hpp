// The machinery behind Value: it turns C++ variables, weak numbers and nested bodies into one function's IR.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/text.hpp"
#include "base/types.hpp"
#include "ir/builder.hpp"
#include "trace/primitive.hpp"
#include "trace/trace.hpp"
#include "trace/weak.hpp"

namespace weft::detail {

/// The deepest that blocks may nest. What follows a break_, continue_ or return_ lies one level deeper.
inline constexpr std::size_t max_nesting = 200;

/// What the functions of one kernel share while it is traced.
struct KernelContext {
  ir::Kernel kernel;
  std::vector<trace::WeakNumber> weak_numbers;
  std::uint64_t weak_offset = 0;
  std::uint64_t derivatives = 0;
  /// What a weak real number becomes if it meets no floating type.
  DType literals = f32;
  /// Functions by identity and argument types; no_id while one is being traced.
  std::map<std::pair<std::string, std::vector<DType>>, ir::Id> functions;
};

/// A loop's body or a function's, as the target of jumps. The IR has no jumps: a jump sets these flags, and the rest
/// of each block around it runs under `!skip`.
struct JumpFrame {
  Value skip = trace::constant(false, boolean);
  Value leave = trace::constant(false, boolean);
  int jumps = 0;
  bool leaves = false;
};

/// Records one function. While it lives it is this thread's current tracer.
class Tracer {
 public:
  Tracer(KernelContext& context, std::string function_name, bool is_kernel);
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  /// Throws ValueError outside a kernel's body.
  static Tracer& current();
  static Tracer* current_or_null();

  KernelContext& context() { return context_; }
  ir::Builder& builder() { return builder_; }
  trace::WeakValues& weak() { return weak_; }
  bool is_kernel() const { return is_kernel_; }
  /// No other tracer of the process has the same.
  std::uint64_t serial() const { return serial_; }

  /// Throws E with a message that starts by naming the kernel.
  template <class E, class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    weft::fail<E>("kernel ", quote(context_.kernel.name), ": ", parts...);
  }

  /// Throws ValueError inside a device function, where `what` cannot be used.
  void require_kernel(std::string_view what) const;

  void note_origin(DType type, const SourceLine& where);
  /// Sets `site`, if the line is a user's.
  void note_line(const SourceLine& where);

  /// What the instructions that are added get, unless they have one.
  ir::Site site = ir::no_site;

  ir::Id add(ir::Inst inst);
  DType type_of(ir::Id id) const { return builder_[id].type; }

  /// What the value holds now: never a variable.
  Term read(const Value& value);
  Value wrap(const Term& term) const { return {term, serial_, scope()}; }
  Value wrap(ir::Id id) const { return wrap(Term{Term::State::typed, id}); }
  /// Makes a literal belong to the function's outermost block, as if it had been declared there.
  static void move_to_outermost(Value& literal) { literal.scope_ = 0; }

  /// Whether the value was declared in a block around the present one.
  bool outlives_block(const Value& value) const {
    return owns(value) && is_open(value.scope_) && value.scope_ != scope();
  }
  /// What stands for an array where a Value is expected. Any use of it throws.
  static Value array_in_place_of_number() { return {Term{Term::State::typed}, array_serial, 0}; }

  /// The instruction that holds the term as `type`. Unless `forced`, a weak integer that does not fit is an error.
  ir::Id as(const Term& term, DType type, bool forced);
  ir::Id as(const Value& value, DType type) { return as(read(value), type, true); }
  /// The same in the value's own type, or its default one.
  ir::Id id_of(const Value& value);

  DType type_of(const Term& term) const;
  /// A type that no floating operand has chosen, with the precision of the kernel's literals.
  DType by_default(DType type) const { return is_inexact(type) ? result_type(type, context_.literals) : type; }
  /// The type in which a value of `type` and a weak number meet.
  DType promote(DType type, Kind weak) const {
    return is_inexact(type) ? promote_with_weak(type, weak, i32) : by_default(promote_with_weak(type, weak, i32));
  }
  trace::OperandType operand_type(const Term& term) const;

  Term apply(const trace::Primitive& primitive, std::span<const Term> operands);

  // Blocks. `open` adds an if_ or a loop, and `close` ends it, with any guards that jumps opened inside it.
  void open(ir::Inst marker);
  void open_else();
  void close();
  /// Makes the rest of the block, up to `close_guards`, depend on `condition`.
  void open_guard(const Value& condition);
  void close_guards();

  std::uint32_t scope() const { return open_.back(); }
  bool is_open(std::uint32_t scope) const { return scopes_[scope].open; }
  /// Whether the instruction can be used here.
  bool is_visible(ir::Id id) const { return is_open(scope_of_[id]); }

  /// The function's body comes first, then the open loops.
  std::deque<JumpFrame>& frames() { return frames_; }
  /// The variables that return_ fills, once it has been used in a function.
  std::optional<Values>& results() { return results_; }

  ir::Function finish(std::vector<DType> parameters);

  // The special members of Value.
  static void adopt(Value& fresh);
  static void copy(Value& fresh, const Value& source);
  static void assign(Value& target, const Value& source);
  static DType dtype(const Value& value);

 private:
  struct Scope {
    std::uint32_t parent;
    ir::Id marker;  // the if_ or loop
    std::uint32_t depth;
    std::uint32_t loops;  // around it, itself included
    bool guard;
    bool open;
  };

  static constexpr std::uint64_t array_serial = ~std::uint64_t{0};

  bool owns(const Value& value) const { return value.trace_ == serial_; }
  bool usable(const Value& value) const;
  std::uint32_t home(const Value& value) const;
  void make_variable(const Value& value);
  void write(Value& target, const Term& term);
  void push_scope(ir::Id marker, bool guard);
  void pop_scope();

  KernelContext& context_;
  std::string name_;
  bool is_kernel_;
  Tracer* outer_;
  std::uint64_t serial_;
  ir::Builder builder_;
  std::vector<Scope> scopes_;
  std::vector<std::uint32_t> open_;
  std::vector<std::uint32_t> scope_of_;  // for each instruction
  trace::WeakValues weak_;
  std::deque<JumpFrame> frames_;
  std::optional<Values> results_;
};

}  // namespace weft::detail

namespace weft::trace {

using detail::Tracer;

/// "model.cpp:14", or "" for a line of Weft's own, which would not help its user.
std::string describe(const detail::SourceLine& where);

/// The same of an instruction's site.
std::string describe(ir::Site site);

/// Converts a typed value as `astype` does.
ir::Id convert_typed(Tracer& tracer, ir::Id id, DType type);

/// Traces `body` as the whole of the current function, so that return_ may be used in it.
void trace_body(Tracer& tracer, FunctionRef<void()> body);

}  // namespace weft::trace
