#include <algorithm>

#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Id;
using ir::Op;
using Parts = SmallVector<Id, 2>;
using Represent = FunctionRef<std::optional<Representation>(DType)>;

class TypeReplacer {
 public:
  TypeReplacer(const ir::Kernel& kernel, Rewriter& rewriter, Represent represent, PartsRule compute)
      : kernel_(kernel),
        rewriter_(rewriter),
        tracer_(rewriter.tracer()),
        source_(rewriter.source()),
        represent_(represent),
        compute_(compute),
        parts_(source_.size()) {}

  void run() {
    rewriter_.parameters().clear();
    for (const DType type : source_.parameters) {
      rewriter_.parameters().insert(rewriter_.parameters().end(), held_as(type).count, held_as(type).part);
    }
    for (Id id = 0; id < source_.size(); ++id) parts_[id] = replace(source_[id]);
  }

 private:
  Representation held_as(DType type) const { return represent_(type).value_or(Representation{type, 1}); }

  /// Where the first part of the value at `position` comes, when each of `types` is replaced by its parts.
  std::uint64_t first_part(const std::vector<DType>& types, std::uint64_t position) const {
    std::uint64_t first = 0;
    for (std::uint64_t i = 0; i < position; ++i) first += held_as(types[i]).count;
    return first;
  }

  Parts replace(const ir::Inst& inst) {
    if (inst.op == Op::call || inst.op == Op::ret) {
      ir::Inst flat{inst.op, inst.type, {}, inst.op == Op::call ? rewriter_.function(inst.imm) : 0};
      for (const Id arg : inst.args) flat.args.insert(flat.args.end(), parts_[arg].begin(), parts_[arg].end());
      return {tracer_.add(std::move(flat))};
    }
    const auto goes = [&](Id arg) { return represent_(source_[arg].type).has_value(); };
    const bool affected = inst.op == Op::atomic ? represent_(inst.type).has_value()
                                                : represent_(inst.type) || std::ranges::any_of(inst.args, goes);
    if (affected && !only_moves(inst.op)) return computed(inst);
    const Representation held = held_as(inst.type);
    Parts parts;
    for (int k = 0; k < held.count; ++k) parts.push_back(tracer_.add(part_of(inst, held, k)));
    return parts;
  }

  static bool only_moves(Op op) {
    return op == Op::constant || op == Op::number || op == Op::argument || op == Op::result || op == Op::select ||
           op == Op::load || op == Op::store || op == Op::prefetch || op == Op::shuffle || op == Op::tile_multiply ||
           ir::class_of(op) == ir::OpClass::state;
  }

  Parts computed(const ir::Inst& inst) {
    std::vector<Values> operands(inst.args.size());
    for (std::size_t i = 0; i < inst.args.size(); ++i) {
      for (const Id part : parts_[inst.args[i]]) operands[i].push_back(tracer_.wrap(part));
    }
    Parts parts;
    for (const Value& part : compute_(inst, inst.args.empty() ? inst.type : source_[inst.args[0]].type, operands)) {
      parts.push_back(tracer_.as(part, held_as(inst.type).part));
    }
    return parts;
  }

  ir::Inst part_of(const ir::Inst& inst, Representation held, int k) {
    ir::Inst part = inst;
    part.type = held.part;
    const bool accesses = ir::class_of(inst.op) == ir::OpClass::memory;
    for (Id& arg : part.args) arg = parts_[arg][parts_[arg].size() > 1 ? k : 0];
    if (accesses) part.args[0] = tracer_.id_of(index_of(inst, held, k));
    if (accesses && held.count > 1 && inst.op == Op::store) part.imm = 0;  // interleaved parts cannot stream
    if (inst.op == Op::constant) part.imm = inst.imm >> (k * bit_width(held.part)) & bit_mask(held.part);
    if (inst.op == Op::number) part.imm += static_cast<std::uint64_t>(k * itemsize(held.part));
    if (inst.op == Op::argument) part.imm = first_part(source_.parameters, inst.imm) + k;
    if (inst.op == Op::result)
      part.imm = first_part(kernel_.functions[source_[inst.args[0]].imm].results, inst.imm) + k;
    return part;
  }

  Value index_of(const ir::Inst& inst, Representation held, int k) const {
    const Value low = tracer_.wrap(parts_[inst.args[0]][0]);
    return part_index(kernel_.memories[inst.memory], low.astype(signed_type(itemsize(low.dtype()))), held, k);
  }

  const ir::Kernel& kernel_;
  Rewriter& rewriter_;
  trace::Tracer& tracer_;
  const ir::Function& source_;
  Represent represent_;
  PartsRule compute_;
  std::vector<Parts> parts_;
};

}  // namespace

// Parts alternate in global memory. Elsewhere each has a plane of its own, which vectorises better.
Value part_index(const ir::Memory& memory, const Value& index, Representation held, int k) {
  if (held.count == 1) return index;
  if (memory.space == ir::Space::global) return index * held.count + k;
  return index + k * (memory.bytes / (held.count * itemsize(held.part)));
}

ir::Kernel replace_types(const ir::Kernel& kernel, Represent represent, PartsRule compute) {
  if (!ir::any_inst(kernel, [&](const ir::Inst& inst) { return represent(inst.type).has_value(); })) return kernel;
  return rewrite_functions(kernel,
                           [&](Rewriter& rewriter) { TypeReplacer(kernel, rewriter, represent, compute).run(); });
}

}  // namespace weft::passes
