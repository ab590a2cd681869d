// The intermediate representation: what one work item does.
//
// A function is a flat list of typed instructions, each named by its position and assigned once. Control flow is
// structured, by markers in the list, and a value is visible to the end of its block. What must leave a block, or go
// round a loop, does so in a variable. So a pass is a loop over a vector, with no graph and no recursion.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bits.hpp"
#include "base/hash.hpp"
#include "base/shapes.hpp"

namespace weft::ir {

enum class Op : std::uint8_t {
#define WEFT_OP(name, op_class, operands) name,
#include "ir/ops.inc"
};

enum class OpClass : std::uint8_t {
  source,
  arithmetic,
  comparison,
  mixed,
  math,
  state,
  memory,
  group,
  control,
  function
};

struct OpInfo {
  std::string_view name;
  OpClass op_class;
  int operands;
};

inline constexpr std::array op_table{
#define WEFT_OP(name, op_class, operands) OpInfo{#name, OpClass::op_class, operands},
#include "ir/ops.inc"
};

constexpr const OpInfo& info(Op op) { return op_table[static_cast<std::size_t>(op)]; }
constexpr OpClass class_of(Op op) { return info(op).op_class; }

/// Whether the result depends on the operands alone, so that the instruction may be moved, repeated or dropped.
constexpr bool is_pure(Op op) { return class_of(op) <= OpClass::math; }

/// In the number of a forward derivative: it covers its whole function, and not just what lies between its markers.
inline constexpr std::uint64_t whole_function = std::uint64_t{1} << 63;

enum class Atomic : std::uint8_t { add, min, max, exchange, compare_exchange };

/// `streaming`: nothing will read the element soon, so it need not pass through the caches.
enum class StoreHint : std::uint8_t { none, streaming };

/// A reduction or a running total over the items of a group or a subgroup, in the order of their ids.
struct Collective {
  enum class Scope : std::uint8_t { subgroup, group };
  enum class Form : std::uint8_t { reduce, inclusive_scan, exclusive_scan };
  enum class Operator : std::uint8_t { sum, prod, min, max };
  Scope scope;
  Form form;
  Operator combine;

  std::uint64_t encode() const {
    return std::uint64_t(scope) | std::uint64_t(form) << 8 | std::uint64_t(combine) << 16;
  }
  static Collective decode(std::uint64_t imm) {
    return {Scope(imm & 0xFF), Form(imm >> 8 & 0xFF), Operator(imm >> 16)};
  }
};

/// What an instruction on a tile says of it and of the matrices in memory. Each of those starts on a multiple of
/// `alignment` bytes, and its lines lie a multiple of 16 bytes apart.
struct Tile {
  static constexpr std::int64_t lanes = 32, alignment = 32;
  /// The extents are multiples of this. It is also the depth of one product, and the height of a strip.
  static constexpr std::int64_t side = 16;

  std::uint8_t number;  // tells a kernel's tiles apart
  std::uint8_t rows, columns;
  DType factors;
  /// For a product, bit 0 is set if the left factor is stored by columns, and bit 1 if the right one is. For a store,
  /// the strip.
  std::uint8_t detail = 0;
  std::uint8_t unused = 0;
  /// From one line to the next, in units of `pitch_unit` elements. A store has the first alone.
  std::array<std::uint8_t, 2> pitches{};

  static constexpr std::int64_t pitch_unit = 4;
  std::int64_t pitch(std::size_t operand) const { return pitches[operand] * pitch_unit; }
  bool is_by_columns(std::size_t operand) const { return (detail >> operand & 1) != 0; }

  std::uint64_t encode() const { return std::bit_cast<std::uint64_t>(*this); }
  static Tile decode(std::uint64_t imm) { return std::bit_cast<Tile>(imm); }
};

constexpr bool is_on_tile(Op op) { return op >= Op::tile_clear && op <= Op::tile_store; }
constexpr bool writes_memory(Op op) { return op == Op::store || op == Op::atomic || op == Op::tile_store; }

/// A line of a user's source, as the tracer numbers them.
using Site = std::uint32_t;
inline constexpr Site no_site = 0;
/// Of the accesses that stand for a matrix unit's own.
inline constexpr Site hidden_site = ~Site{0};

using Id = std::uint32_t;
inline constexpr Id no_id = ~Id{0};
using Operands = SmallVector<Id, 4>;

struct Inst {
  Op op = Op::constant;
  DType type = boolean;  // of the result; of the element for a store or a write
  Operands args = {};
  std::uint64_t imm = 0;
  std::uint32_t memory = 0;
  Site site = no_site;  // for reports only

  /// The condition of a load or a store, or no_id.
  Id condition() const {
    const std::size_t plain = op == Op::load ? 1 : 2;
    return (op == Op::load || op == Op::store) && args.size() > plain ? args[plain] : no_id;
  }
};

/// Whether other instructions may use this one as an operand.
constexpr bool has_value(Op op) {
  return class_of(op) != OpClass::control && op != Op::write && op != Op::store && op != Op::prefetch &&
         op != Op::barrier && op != Op::ret && !is_on_tile(op);
}

/// The kernel's body, or a function that it calls. Those touch no memory, ids, numbers or other work items.
struct Function {
  std::string name;
  std::vector<DType> parameters;
  std::vector<DType> results;
  std::vector<Inst> body;

  const Inst& operator[](Id id) const { return body[id]; }
  Id size() const { return static_cast<Id>(body.size()); }
};

enum class Space : std::uint8_t { global, local, private_ };

/// Untyped bytes, aligned to 16 at least. All accesses to one private memory have the same size.
struct Memory {
  Space space = Space::global;
  std::int64_t bytes = 0;  // of a local or private one
  std::uint32_t slot = 0;  // of a global one: which of the launch's buffers. No two memories have the same
  /// Of a private one that holds spilled values: the device's compiler must not turn it back into registers.
  bool is_volatile = false;
};

/// The numbers of a launch are one block of bytes. It starts with the grid's three extents, 8 bytes each.
inline constexpr std::uint64_t grid_number_bytes = 24;

using GroupShape = std::array<std::int64_t, 3>;

/// A buffer that the driver supplies, with room for so many consecutive groups. It must never run more at once.
struct Scratch {
  std::uint32_t slot;
  std::int64_t bytes, groups;
};

struct Kernel {
  std::string name;  // users' text
  std::vector<Memory> memories;
  std::vector<Function> functions;  // each calls only those before it
  Function main;

  /// Fixed by bind_grid. Axis 0 is the fastest, and a subgroup is a run of items along it.
  GroupShape group{1, 1, 1};
  std::int64_t subgroup = 1;

  /// Where the user's source first brought in each type, as "file:line". For messages only.
  std::map<DType, std::string> origins;

  /// Whether a product and a sum in the body may be rounded once. Within one of its functions they always may.
  bool contracts = true;

  /// Set by lower_private_memory.
  std::optional<Scratch> scratch = {};

  std::int64_t group_items() const { return group[0] * group[1] * group[2]; }
};

/// Calls `visit` with each instruction of the kernel and of its functions.
template <class Visit>
void for_each_inst(const Kernel& kernel, Visit visit) {
  for (const Function& function : kernel.functions) {
    for (const Inst& inst : function.body) visit(inst);
  }
  for (const Inst& inst : kernel.main.body) visit(inst);
}

template <class Predicate>
bool any_inst(const Kernel& kernel, Predicate holds) {
  bool found = false;
  for_each_inst(kernel, [&](const Inst& inst) { found = found || holds(inst); });
  return found;
}

/// The bytes of all the kernel's memories in one space, each rounded up to 16.
std::int64_t memory_bytes(const Kernel& kernel, Space space);

/// How many buffers a launch must give, and how many bytes of numbers the kernel reads.
std::size_t buffer_count(const Kernel& kernel);
std::size_t number_bytes(const Kernel& kernel);

/// For each memory, whether the kernel changes it.
std::vector<bool> written_memories(const Kernel& kernel);

/// How many calls of each function the kernel and its functions hold.
std::vector<int> count_calls(const Kernel& kernel);

/// How many times each instruction is an operand.
std::vector<int> count_uses(const Function& function);

/// For each instruction, the last that has it as an operand, or 0.
std::vector<Id> last_uses(const Function& function);

/// How a function's blocks nest.
struct Structure {
  explicit Structure(const Function& function);

  /// For each instruction the if_ or loop around it, or no_id. An else_ or an end counts as inside.
  std::vector<Id> parent;
  /// For an if_, an else_ or a loop, its end.
  std::vector<Id> end;
  /// For an if_, its else_, or no_id.
  std::vector<Id> otherwise;
};

/// For each instruction, whether it is a barrier, or an if_ or a loop with one inside.
std::vector<bool> holds_barrier(const Function& function, const Structure& structure);

/// Text that holds all that decides what the kernel does, and so serves as its identity.
std::string to_string(const Kernel& kernel);

/// A hash of the same, of a kernel that has not been lowered. It is much quicker than hashing the text.
Hash identity(const Kernel& kernel);

/// Reports an internal error unless the kernel is well formed.
void verify(const Kernel& kernel);

}  // namespace weft::ir
