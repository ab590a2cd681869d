// Every atomic in terms of those that the target has.
#include <bit>

#include "passes/emulation/words.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace weft::passes {
namespace {

using ir::Atomic;
using ir::Id;
using ir::Op;

/// About a second's worth on a GPU.
constexpr int most_idle_attempts = 1 << 20;

Value to_bits(const Value& x) {
  return x.dtype() == boolean ? x.astype(u8) : x.reinterpret(unsigned_type(itemsize(x.dtype())));
}

Value from_bits(const Value& bits, DType type) {
  const Value narrow = bits.astype(unsigned_type(itemsize(type)));
  return type == boolean ? narrow != 0 : narrow.reinterpret(type);
}

/// One atomic, with its operands.
struct Update {
  Atomic operation;
  DType type;
  std::uint32_t memory;
  Value index;
  Value value;
  Value expected;

  /// What the element becomes. A NaN passes through min and max, and compare_exchange compares bits.
  Value applied_to(const Value& old) const {
    switch (operation) {
      case Atomic::add:
        return old + value;
      case Atomic::min:
        return minimum(old, value);
      case Atomic::max:
        return maximum(old, value);
      case Atomic::exchange:
        return value;
      default:
        return where(to_bits(old) == to_bits(expected), value, old);
    }
  }
};

/// A plain load would race with the other items' atomics.
Value atomic_read(const trace::Memory& memory, const Value& index) { return memory.atomic(Atomic::add, index, 0); }

/// Replaces an integer by `next` of it, and returns it as it was.
Value exchange_loop(const trace::Memory& memory, const Value& index, FunctionRef<Value(const Value&)> next) {
  Value seen = atomic_read(memory, index);
  const auto lost_race = [&] {
    const Value old = seen, wanted = next(old);
    if_(wanted != old, [&] { seen = memory.compare_exchange(index, old, wanted); });
    return seen != old;
  };
  while_(lost_race, [] {});
  return seen;
}

Value in_whole_word(const Update& update) {
  const trace::Memory words(update.memory, unsigned_type(itemsize(update.type)));
  if (update.operation == Atomic::exchange) return words.atomic(Atomic::exchange, update.index, to_bits(update.value));
  if (update.operation == Atomic::compare_exchange)
    return words.compare_exchange(update.index, to_bits(update.expected), to_bits(update.value));
  return exchange_loop(words, update.index,
                       [&](const Value& old) { return to_bits(update.applied_to(from_bits(old, update.type))); });
}

Value in_part_of_word(const Update& update) {
  const unsigned per_word = 4 / itemsize(update.type);
  const Value shift = (update.index.astype(u32) & (per_word - 1)) * bit_width(update.type);
  const auto next = [&](const Value& word) {
    const Value old = shift_right(word, shift).astype(unsigned_type(itemsize(update.type)));
    return word ^ shift_left((old ^ to_bits(update.applied_to(from_bits(old, update.type)))).astype(u32), shift);
  };
  return shift_right(exchange_loop({update.memory, u32}, update.index >> std::countr_zero(per_word), next), shift);
}

class AtomicLowerer {
 public:
  AtomicLowerer(const ir::Kernel& kernel, const Target& target, std::uint32_t lock_slot)
      : kernel_(kernel), target_(target), lock_slot_(lock_slot), needs_lock_(kernel.memories.size()) {
    const std::vector<int> uses = ir::count_uses(kernel.main);
    for (Id id = 0; id < kernel.main.size(); ++id) {
      const ir::Inst& inst = kernel.main[id];
      if (inst.op == Op::atomic && (Atomic(inst.imm) != Atomic::add || !is_integer(inst.type) || uses[id] > 0))
        needs_lock_[inst.memory] = true;
    }
  }

  /// Returns the element as it was.
  Value lower(const Update& update) const {
    const trace::Memory memory(update.memory, update.type);
    const ir::Memory& place = kernel_.memories[update.memory];
    if (is_complex(update.type)) return by_parts(update);
    if (place.space == ir::Space::private_) {
      const Value old = memory.load(update.index);
      memory.store(update.index, update.applied_to(old));
      return old;
    }
    if (has_atomic(target_, update.operation, update.type, place.space)) {
      return update.operation == Atomic::compare_exchange
                 ? memory.compare_exchange(update.index, update.expected, update.value)
                 : memory.atomic(update.operation, update.index, update.value);
    }
    if (itemsize(update.type) < 4) return from_bits(in_part_of_word(update), update.type);
    if (itemsize(update.type) == 4 || target_.atomics_64) return from_bits(in_whole_word(update), update.type);
    return from_bits(needs_lock_[update.memory] ? under_lock(update) : with_carry(update), update.type);
  }

 private:
  Value by_parts(const Update& update) const {
    if (update.operation != Atomic::add)
      trace::Tracer::current().fail<Unsupported>("the only atomic on ", update.type, " is add");
    const auto part = [&](int k, const Value& value) {
      const DType type = real_type(update.type);
      const Value index = part_index(kernel_.memories[update.memory], update.index, {type, 2}, k);
      return lower({Atomic::add, type, update.memory, index, value, value});
    };
    const Value real_part = part(0, real(update.value));
    return make_complex(real_part, part(1, imag(update.value)));
  }

  /// Where a word of a 64-bit element lies, which depends on whether emulate_i64 will split its type.
  Value word_index(const Update& update, int k) const {
    if (target_.i64) return update.index.astype(i64) * 2 + k;
    if (update.type == f64 && target_.f64) return update.index * 2 + k;
    return part_index(kernel_.memories[update.memory], update.index, {u32, 2}, k);
  }

  /// Sums commute, so the total is right once all are done, though the two words never change together.
  Value with_carry(const Update& update) const {
    const trace::Memory words(update.memory, u32);
    const Value addend = to_bits(update.value), low = low_half(addend);
    const Value high =
        high_half(addend) + (words.atomic(Atomic::add, word_index(update, 0), low) + low < low).astype(u32);
    if_(high != 0, [&] { words.atomic(Atomic::add, word_index(update, 1), high); });
    return addend;  // which nothing reads
  }

  /// Lanes in lockstep hang if the lock's holder waits for the others at a branch, so the loop has none: all go through
  /// the same steps, and those without the lock add zeros. The IR has no fences, so each step is ordered after the one
  /// before by a zero that it computes from that one's result.
  ///
  /// A lock counts up, in 31 bits, and is odd while it is held. Some GPUs never run its holder while others wait
  /// (Sorensen et al., OOPSLA 2021), so an item that sees it stand still for long gives up, and says so.
  Value under_lock(const Update& update) const {
    const trace::Memory words(update.memory, u32);
    const trace::Memory locks = trace::Memory::buffer(lock_slot_, u32);
    Value which = update.index.astype(i32);
    if (kernel_.memories[update.memory].space == ir::Space::local) which += trace::position(Op::group_id) * 61;
    which &= lock_count - 1;
    Value old = trace::constant(0, u64), waiting = trace::constant(true, boolean);
    Value seen = atomic_read(locks, which), patience = trace::constant(most_idle_attempts, i32);
    const auto attempt = [&] {
      const Value open = (seen + 1) & 0x7FFFFFFE;
      const Value state = locks.compare_exchange(which, open, open + 1), mine = state == open;
      const Value after_locking = state >> 31;
      const auto add = [&](int k, const Value& amount) {
        return words.atomic(Atomic::add, word_index(update, k), amount);
      };
      const Value low = add(0, after_locking), high = add(1, after_locking);
      old = joined(low, high);
      const Value next = to_bits(update.applied_to(from_bits(old, update.type)));
      const Value low_again = add(0, where(mine, low_half(next) - low, 0));
      const Value high_again = add(1, where(mine, high_half(next) - high, 0));
      const Value after_writing = (low_again ^ low) | (high_again ^ high);
      locks.atomic(Atomic::add, which, where(mine, after_writing + ((open + 2) & 0x7FFFFFFF) - (open + 1), 0));
      patience = where(mine || state != seen, most_idle_attempts, patience - 1);
      seen = state;
      waiting = !mine && patience > 0;
    };
    // The test comes first: llvmpipe loses what a round loads in the lanes that leave at the end of that round.
    while_([&] { return waiting; }, attempt);
    if_(patience == 0, [&] { locks.atomic(Atomic::add, lock_count, 1); });
    return old;
  }

  const ir::Kernel& kernel_;
  const Target& target_;
  std::uint32_t lock_slot_;
  std::vector<bool> needs_lock_;  // for each memory, if it has 64-bit atomics that the target lacks
};

}  // namespace

bool has_atomic(const Target& target, Atomic operation, DType type, ir::Space space) {
  if (space == ir::Space::private_) return false;
  if (is_integer(type)) return itemsize(type) == 4 || (itemsize(type) == 8 && target.atomics_64);
  const bool has_sum = type == f32 ? target.atomic_float_add : type == f64 && target.atomic_double_add;
  return has_sum && operation == Atomic::add && space == ir::Space::global;
}

ir::Kernel lower_atomics(ir::Kernel kernel, const Target& target, std::uint32_t lock_slot) {
  const auto lacking = [&](const ir::Inst& inst) {
    return inst.op == Op::atomic &&
           !has_atomic(target, Atomic(inst.imm), inst.type, kernel.memories[inst.memory].space);
  };
  if (!ir::any_inst(kernel, lacking)) return kernel;
  kernel = simplify(std::move(kernel));  // which shows the results that nothing reads
  const AtomicLowerer lowerer(kernel, target, lock_slot);
  return rewrite(kernel, [&](Rewriter& rewriter, Id id) {
    const ir::Inst& inst = rewriter.source()[id];
    if (!lacking(inst)) return false;
    rewriter.set(id, lowerer.lower({Atomic(inst.imm), inst.type, inst.memory, rewriter[inst.args[0]],
                                    rewriter[inst.args[1]], rewriter[inst.args.back()]}));
    return true;
  });
}

}  // namespace weft::passes
