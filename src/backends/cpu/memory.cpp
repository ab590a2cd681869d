#include "backends/cpu/memory.hpp"

#include <algorithm>

#include "backends/cpu/fields.hpp"
#include "passes/target.hpp"

namespace weft::backends::cpu {
namespace {

std::string aligned(std::int64_t bytes) { return join(", align ", bytes); }

Operand alignment(const Address& at) { return constant(static_cast<Bits>(itemsize(at.type)), i32); }

bool is_vector(const Mask& mask) { return mask && mask->type.lanes > 1; }

bool is_interleaved(const Address& at) {
  return at.stride && *at.stride >= 2 && *at.stride <= Target::max_interleave && *at.stride <= at.lanes;
}

/// The most lanes for which scalar accesses are written out one after the other, and not as a loop.
constexpr std::int64_t most_unrolled = 16;

/// The most lanes for which the idle ones had better access a dummy than be skipped by branches, which are
/// mispredicted.
constexpr std::int64_t most_diverted = 8, dummy_fields = 64;

std::string atomic_name(ir::Atomic operation, DType type) {
  if (operation == ir::Atomic::add) return is_float(type) ? "fadd" : "add";
  if (operation == ir::Atomic::exchange) return "xchg";
  return join(is_signed(type) ? "" : "u", operation == ir::Atomic::min ? "min" : "max");
}

}  // namespace

Mask narrowed(Writer& out, const Mask& mask, const Operand& condition) {
  if (!mask) return condition;
  return out.binary("and", *mask, out.splat(condition, mask->type.lanes));
}

Operand MemoryWriter::lanes_of(const Mask& mask, std::int64_t lanes) {
  return out_.splat(mask.value_or(constant(1, boolean)), lanes);
}

/// From where the lanes' indices count.
Operand MemoryWriter::origin(const Address& at) {
  return at.field == 0 ? at.pointer : out_.element_pointer(Type::of(at.type), at.pointer, integer(at.field));
}

Operand MemoryWriter::pointers(const Address& at) {
  if (!at.stride) return out_.element_pointer(Type::of(at.type), origin(at), at.indices);
  std::vector<Bits> steps;
  steps.reserve(static_cast<std::size_t>(at.lanes));
  for (std::int64_t lane = 0; lane < at.lanes; ++lane) steps.push_back(static_cast<Bits>(lane * *at.stride));
  return out_.element_pointer(Type::of(at.type), at.pointer, constant(steps, i32));
}

// The field is added last, so that LLVM finds the same pointers for all the fields of a record.
std::vector<Operand> MemoryWriter::diverted(const Address& at, const Mask& mask) {
  if (!dummy_) dummy_ = out_.stack_slot({join('[', dummy_fields, " x i64]")});
  const std::int64_t field = at.field >= 0 && at.field + most_joined_fields <= dummy_fields ? at.field : 0;
  Address record = at;
  record.field -= field;
  const Operand records = mask ? out_.select(*mask, pointers(record), out_.splat(*dummy_, at.lanes)) : pointers(record);
  std::vector<Operand> found;
  found.reserve(static_cast<std::size_t>(at.lanes));
  for (std::int64_t lane = 0; lane < at.lanes; ++lane)
    found.push_back(out_.element_pointer(Type::of(at.type), out_.extract(records, integer(lane)), integer(field)));
  return found;
}

Operand MemoryWriter::spill(const Operand& vector) {
  Operand slot = out_.stack_slot(vector.type);
  out_.store(vector, slot);
  return slot;
}

Operand MemoryWriter::spilled_lane(const Type& type, const Operand& spilled, const Operand& lane) {
  return out_.load({type.element}, out_.element_pointer(type, spilled, lane));
}

Operand MemoryWriter::reverse(const Operand& vector) {
  if (vector.type.lanes == 1) return vector;
  return out_.permute(vector, vector.type.lanes, [&](std::int64_t lane) { return vector.type.lanes - 1 - lane; });
}

Address MemoryWriter::reversed(const Address& at) {
  Address forward = at;
  forward.pointer = out_.element_pointer(Type::of(at.type), at.pointer, integer((at.lanes - 1) * *at.stride));
  forward.stride = -*at.stride;
  return forward;
}

Operand MemoryWriter::spread(const Address& at, const Operand& vector) {
  const std::int64_t step = *at.stride;
  return out_.permute(vector, at.lanes * step, [&](std::int64_t i) { return i % step == 0 ? i / step : -1; });
}

/// The last vector overlaps the one before, so that nothing past the last lane's element is read.
Operand MemoryWriter::load_with_gaps(const Address& at) {
  const std::int64_t step = *at.stride, before_last = (step - 1) * at.lanes, last = before_last - step + 1;
  const Type type = Type::of(at.type, at.lanes);
  std::vector<Operand> vectors;
  for (std::int64_t first = 0; first <= before_last; first += at.lanes) {
    const Operand pointer = out_.element_pointer(type, at.pointer, integer(first < before_last ? first : last));
    vectors.push_back(out_.load(type, pointer, aligned(itemsize(at.type))));
  }
  return out_.permute(out_.concatenate(vectors), at.lanes,
                      [&](std::int64_t lane) { return lane * step + (lane * step < before_last ? 0 : step - 1); });
}

void MemoryWriter::store_each(const Address& at, const Operand& value) {
  for (std::int64_t lane = 0; lane < at.lanes; ++lane) {
    const Operand index = at.stride ? integer(lane * *at.stride) : out_.extract(at.indices, integer(lane));
    out_.store(out_.extract(value, integer(lane)), out_.element_pointer(Type::of(at.type), origin(at), index));
  }
}

Operand MemoryWriter::lane_by_lane(const Address& at, const Mask& mask, bool gives,
                                   FunctionRef<Operand(const Operand&, const Operand&)> each) {
  const Type type = Type::of(at.type, at.lanes);
  const Operand results = gives ? spill(constant(0, at.type, at.lanes)) : Operand{};
  const Operand indices = at.stride ? Operand{} : spill(at.indices);
  out_.for_each_lane(lanes_of(mask, at.lanes), [&](const Operand& lane) {
    const Operand index =
        at.stride ? out_.binary("mul", lane, integer(*at.stride)) : spilled_lane(at.indices.type, indices, lane);
    const Operand result = each(out_.element_pointer(type, origin(at), index), lane);
    if (gives) out_.store(result, out_.element_pointer(type, results, lane));
  });
  return gives ? out_.load(type, results) : Operand{};
}

Operand MemoryWriter::masked_load(const Address& at, const Operand& mask) {
  const Operand zero = constant(0, at.type, mask.type.lanes);
  if (!processor_.masks(itemsize(at.type))) {
    return lane_by_lane(at, mask, true,
                        [&](const Operand& pointer, const Operand&) { return out_.load(Type::of(at.type), pointer); });
  }
  return out_.intrinsic(zero.type, join("masked.load.", zero.type.mangled(), ".p0"),
                        {at.pointer, alignment(at), mask, zero});
}

void MemoryWriter::masked_store(const Address& at, const Operand& value, const Operand& mask) {
  if (processor_.masks(itemsize(at.type)) && at.stride == 1) {
    out_.intrinsic({"void"}, join("masked.store.", value.type.mangled(), ".p0"),
                   {value, at.pointer, alignment(at), mask});
    return;
  }
  const Operand values = spill(value);
  lane_by_lane(at, mask, false, [&](const Operand& pointer, const Operand& lane) {
    out_.store(spilled_lane(value.type, values, lane), pointer);
    return Operand{};
  });
}

Operand MemoryWriter::load(const Address& at, const Mask& mask) {
  const Type type = Type::of(at.type, at.lanes);
  const Operand zero = constant(0, at.type, at.lanes);
  const auto whole = [&] { return out_.load(type, at.pointer, aligned(itemsize(at.type)), at.is_volatile); };
  if (mask && !is_vector(mask))
    return out_.choose(type, *mask, [&] { return load(at, {}); }, [&] { return Operand(zero); });
  if (at.lanes == 1 || (at.stride == 1 && !mask)) return whole();
  if (at.stride && *at.stride < 0) return reverse(load(reversed(at), mask ? Mask(reverse(*mask)) : mask));
  if (at.stride == 1) {
    if (processor_.masks(itemsize(at.type))) return masked_load(at, *mask);
    return out_.choose(type, out_.all(*mask), whole, [&] { return masked_load(at, *mask); });
  }
  const auto singly = [&] {
    return lane_by_lane(at, mask, true,
                        [&](const Operand& pointer, const Operand&) { return out_.load({type.element}, pointer); });
  };
  if (is_interleaved(at)) {
    const auto every = [&] { return load_with_gaps(at); };
    const auto some = [&] {
      if (!processor_.masks(itemsize(at.type))) return singly();
      return out_.permute(masked_load(at, spread(at, *mask)), at.lanes, [&](std::int64_t i) { return i * *at.stride; });
    };
    return mask ? out_.choose(type, out_.all(*mask), every, some) : every();
  }
  const auto gather = [&](const Operand& from, const Mask& lanes) {
    return out_.intrinsic(type, join("masked.gather.", type.mangled(), '.', type.with("ptr").mangled()),
                          {from, alignment(at), lanes_of(lanes, at.lanes), zero});
  };
  // Where LLVM has no instruction for a gather it writes each lane out, with a branch for each if there is a mask.
  if (processor_.gathers(itemsize(at.type))) return gather(pointers(at), mask);
  if (at.lanes > most_unrolled) return singly();
  const auto every = [&] { return gather(pointers(at), {}); };
  if (mask && at.lanes <= most_diverted) {
    Operand found = zero;
    for (std::int64_t lane = 0; const Operand& pointer : diverted(at, mask)) {
      const Operand element = out_.load({type.element}, pointer, aligned(itemsize(at.type)));
      found = out_.value(type, join("insertelement ", found.typed(), ", ", element.typed(), ", i64 ", lane++));
    }
    return out_.select(*mask, found, zero);
  }
  return mask ? out_.choose(type, out_.all(*mask), every, singly) : every();
}

// One short vector for each lane, and then a transposition, takes far fewer operations than a gather for each field.
std::vector<Operand> MemoryWriter::load_fields(const Address& at, std::int64_t count, const Mask& mask) {
  std::vector<Operand> records;
  for (const Operand& pointer : diverted(at, mask))
    records.push_back(out_.load(Type::of(at.type, count), pointer, aligned(itemsize(at.type))));
  std::vector<Operand> fields{out_.concatenate(records)};
  while (std::ssize(fields) < count) {
    std::vector<Operand> halves;
    for (const std::int64_t odd : {0, 1}) {
      for (const Operand& each : fields)
        halves.push_back(out_.permute(each, each.type.lanes / 2, [&](std::int64_t i) { return 2 * i + odd; }));
    }
    fields = std::move(halves);
  }
  for (Operand& each : fields) each = mask ? out_.select(*mask, each, constant(0, at.type, at.lanes)) : each;
  return fields;
}

void MemoryWriter::store(const Address& at, const Operand& value, const Mask& mask, ir::StoreHint hint) {
  if (mask && !is_vector(mask)) {
    out_.if_else(*mask, [&] { store(at, value, {}, hint); }, [] {});
    return;
  }
  const auto whole = [&] { out_.store(value, at.pointer, aligned(itemsize(at.type)), at.is_volatile); };
  const std::int64_t bytes = std::min<std::int64_t>(at.lanes * itemsize(at.type), 64);
  if (at.stride == 1 && hint == ir::StoreHint::streaming && bytes >= 16) {
    const Operand low_bits = out_.binary("and", out_.convert("ptrtoint", at.pointer, {"i64"}), integer(bytes - 1));
    const Operand is_aligned = out_.compare("icmp eq", low_bits, integer(0));
    out_.if_else(
        mask ? out_.binary("and", is_aligned, out_.all(*mask)) : is_aligned,
        [&] { out_.store(value, at.pointer, aligned(bytes) + ", !nontemporal !{i32 1}"); },
        [&] { store(at, value, mask, ir::StoreHint::none); });
  } else if (at.lanes == 1 || (at.stride == 1 && !mask)) {
    whole();
  } else if (at.stride && *at.stride < 0) {
    store(reversed(at), reverse(value), mask ? Mask(reverse(*mask)) : mask, hint);
  } else if (at.stride == 1 && !processor_.masks_freely()) {
    out_.if_else(out_.all(*mask), whole, [&] { masked_store(at, value, *mask); });
  } else if (is_interleaved(at) && processor_.masks_freely()) {
    const Operand values = spread(at, value);
    const auto interleaved = [&](const Mask& lanes) {
      masked_store({at.type, values.type.lanes, at.pointer, 1}, values, spread(at, lanes_of(lanes, at.lanes)));
    };
    if (!mask) return interleaved({});
    // Spreading a mask that is not constant takes longer than all the rest.
    out_.if_else(out_.all(*mask), [&] { interleaved({}); }, [&] { interleaved(mask); });
  } else if (at.stride != 1 && at.stride != 0 && processor_.scatters(itemsize(at.type), mask.has_value())) {
    out_.intrinsic({"void"}, join("masked.scatter.", value.type.mangled(), '.', value.type.with("ptr").mangled()),
                   {value, pointers(at), alignment(at), lanes_of(mask, at.lanes)});
  } else if (at.stride == 1 || at.lanes > most_unrolled) {
    masked_store(at, value, lanes_of(mask, at.lanes));
  } else if (mask && at.lanes <= most_diverted) {
    for (std::int64_t lane = 0; const Operand& pointer : diverted(at, mask))
      out_.store(out_.extract(value, integer(lane++)), pointer, aligned(itemsize(at.type)));
  } else if (mask) {
    out_.if_else(out_.all(*mask), [&] { store_each(at, value); }, [&] { masked_store(at, value, *mask); });
  } else {
    store_each(at, value);
  }
}

// The reverse of `load_fields`, but in a loop, since often few lanes store. The last group of fields may overlap the
// one before.
void MemoryWriter::scatter_fields(const Address& at, std::span<const Operand> values, const Mask& mask) {
  const FieldGroups cut(std::ssize(values));
  const std::int64_t count = cut.size;
  std::vector<std::pair<std::int64_t, Operand>> groups;  // the first field, and each lane's fields in turn
  for (const std::int64_t first : cut.firsts) {
    std::vector<Operand> parts(values.begin() + first, values.begin() + first + count);
    for (std::size_t half = parts.size() / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) {
        const std::int64_t lanes = parts[i].type.lanes;
        parts[i] = out_.permute(out_.concatenate(std::array{parts[i], parts[i + half]}), 2 * lanes,
                                [&](std::int64_t k) { return k % 2 * lanes + k / 2; });
      }
    }
    groups.emplace_back(first, spill(parts[0]));
  }
  const Type element = Type::of(at.type);
  lane_by_lane(at, mask, false, [&](const Operand& record, const Operand& lane) {
    const Operand place = out_.binary("mul", lane, integer(count));
    for (const auto& [first, spilled] : groups) {
      const Operand fields = out_.load(Type::of(at.type, count), out_.element_pointer(element, spilled, place),
                                       aligned(itemsize(at.type)));
      out_.store(fields, out_.element_pointer(element, record, integer(first)), aligned(itemsize(at.type)));
    }
    return Operand{};
  });
}

void MemoryWriter::store_fields(const Address& at, std::span<const Operand> values, const Mask& mask,
                                ir::StoreHint hint) {
  const std::int64_t step = std::ssize(values);
  if (at.stride != step || step > Target::max_interleave) return scatter_fields(at, values, mask);
  const Address run{at.type, at.lanes * step, at.pointer, 1};
  const Operand merged =
      out_.permute(out_.concatenate(values), run.lanes, [&](std::int64_t i) { return i % step * at.lanes + i / step; });
  // A run of three vectors is seldom aligned.
  const auto every = [&] { store(run, merged, {}, step == 3 ? ir::StoreHint::none : hint); };
  const auto some = [&] {
    if (processor_.masks(itemsize(at.type))) {
      const Operand lanes = out_.permute(lanes_of(mask, at.lanes), run.lanes, [&](std::int64_t i) { return i / step; });
      return masked_store(run, merged, lanes);
    }
    for (Address field = at; const Operand& value : values) {
      masked_store(field, value, lanes_of(mask, at.lanes));
      field.pointer = out_.element_pointer(Type::of(at.type), field.pointer, integer(1));
    }
  };
  if (!mask) return every();
  out_.if_else(out_.all(*mask), every, some);
}

Operand MemoryWriter::atomic(const Address& at, ir::Atomic operation, const Operand& value, const Operand& expected,
                             const Mask& mask) {
  const Operand values = spill(value), expectations = spill(expected);
  return lane_by_lane(at, mask, true, [&](const Operand& pointer, const Operand& lane) {
    const Operand given = spilled_lane(value.type, values, lane);
    if (operation != ir::Atomic::compare_exchange) {
      return out_.value(given.type, join("atomicrmw ", atomic_name(operation, at.type), ' ', pointer.typed(), ", ",
                                         given.typed(), " seq_cst"));
    }
    const Operand old = spilled_lane(value.type, expectations, lane);
    const Operand pair =
        out_.value({join('{', given.type.text(), ", i1}")},
                   join("cmpxchg ", pointer.typed(), ", ", old.typed(), ", ", given.typed(), " seq_cst seq_cst"));
    return out_.value(given.type, join("extractvalue ", pair.typed(), ", 0"));
  });
}

}  // namespace weft::backends::cpu
