#include "schedule/subgroup.hpp"

namespace weft::ops {
namespace {

Values shuffled(const Values& state, const Value& lane) {
  Values other;
  for (const Value& part : state) other.push_back(trace::shuffle(part, lane));
  return other;
}

/// Leaves the fold of the first `count` lanes in lane 0.
void fold_lanes(std::int64_t count, std::int64_t lanes, Values& state, Combine combine) {
  for (std::int64_t half = count / 2; half > 0; half /= 2)
    state = combine(state, shuffled(state, (local_id() ^ half) & (lanes - 1)));
}

}  // namespace

Values fold_group(const Target& target, std::int64_t size, Values state, Combine combine) {
  const std::int64_t lanes = target.shuffles ? std::min(size, target.max_subgroup) : 1;
  fold_lanes(lanes, lanes, state, combine);
  if (lanes == size) return size == 1 ? state : shuffled(state, 0);

  // Each subgroup leaves its result in local memory. A caller that comes here again, in a loop, needs a barrier first.
  const std::int64_t count = size / lanes;
  const Value item = local_id();
  std::vector<trace::Memory> shared;
  for (const Value& part : state) shared.push_back(trace::Memory::local(count, part.dtype()));
  const auto load = [&](const Value& slot) {
    Values parts;
    for (const trace::Memory& memory : shared) parts.push_back(memory.load(slot));
    return parts;
  };
  const auto store = [&](const Value& slot, const Values& parts) {
    for (std::size_t i = 0; i < parts.size(); ++i) shared[i].store(slot, parts[i]);
  };
  if_((item & (lanes - 1)) == 0, [&] { store(trace::unguarded_quotient(item, lanes), state); });
  trace::group_barrier();
  // Two levels of a wide tree need fewer barriers than a binary one.
  const std::int64_t runs = count > 16 ? 16 : 1;
  const auto fold_run = [&](const Value& first, std::int64_t length, std::int64_t step) {
    Values total = load(first);
    loop(1, length, 1, [&](const Value& k) { total = combine(total, load(first + k * step)); });
    return total;
  };
  if (runs > 1) {
    if_(item < runs, [&] { store(item, fold_run(item, count / runs, runs)); });
    trace::group_barrier();
  }
  if_(item == 0, [&] { store(0, fold_run(trace::constant(0, i32), runs > 1 ? runs : count, 1)); });
  trace::group_barrier();
  return load(0);
}

Value sum_group(const Target& target, std::int64_t size, const Value& x) {
  return fold_group(target, size, {x}, [](const Values& a, const Values& b) { return Values{a[0] + b[0]}; })[0];
}

Values fold_segments(const Target& target, std::int64_t size, std::int64_t group, Values state, Combine combine) {
  const std::int64_t lanes = std::min(group, target.max_subgroup);
  fold_lanes(size, lanes, state, combine);
  return size == 1 ? state : shuffled(state, local_id() & (lanes - size));
}

// Hillis and Steele, "Data parallel algorithms" (1986).
Value scan_subgroup(std::int64_t size, Value value, Combine combine) {
  const Value lane = local_id() & (size - 1);
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    const Value earlier = trace::shuffle(value, (lane - distance) & (size - 1));
    value = where(lane >= distance, combine({earlier}, {value})[0], value);
  }
  return value;
}

void scan_line(const Target& target, std::int64_t size, std::int64_t batch, const ScannedLine& line, Value carried,
               Combine combine) {
  const auto take_batch = [&](const Value& first, bool is_whole) {
    const auto place = [&](std::int64_t k) { return first + local_id(first.dtype()) + k * size; };
    const auto exists = [&](std::int64_t k) { return is_whole ? Value(true) : place(k) < line.end; };
    line.prefetch(first);
    Values mine;
    for (std::int64_t k = 0; k < batch; ++k) {
      mine.push_back(line.neutral);
      if_(exists(k), [&] { mine.back() = line.load(place(k)); });
    }
    for (std::int64_t k = 0; k < batch; ++k) {
      const Value within = scan_subgroup(size, mine[static_cast<std::size_t>(k)], combine);
      if_(exists(k), [&] { line.store(place(k), combine({carried}, {within})[0]); });
      carried = combine({carried}, {trace::shuffle(within, size - 1)})[0];
    }
  };
  Value rest = line.begin;
  if (target.is_cpu) {  // where masks are expensive
    rest = line.end - ((line.end - line.begin) & (batch * size - 1));
    loop(line.begin, rest, batch * size, [&](const Value& first) { take_batch(first, true); });
  }
  loop(rest, line.end, batch * size, [&](const Value& first) { take_batch(first, false); });
}

Value once(DType type, FunctionRef<Value()> action) {
  Value result = trace::constant(0, type);
  if_(local_id() == 0, [&] { result = action().astype(type); });
  return trace::shuffle(result, 0);
}

// Swaps the off-diagonal quarters of ever smaller squares. Each line below is one two-source shuffle on a CPU.
void transpose_subgroup(Values& rows) {
  const Value lane = local_id();
  for (std::size_t half = rows.size() / 2; half > 0; half /= 2) {
    const Value upper = (lane & half) != 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if ((i & half) != 0) continue;
      const Value top = rows[i], bottom = rows[i + half];
      rows[i] = where(upper, trace::shuffle(bottom, lane ^ half), top);
      rows[i + half] = where(upper, bottom, trace::shuffle(top, lane ^ half));
    }
  }
}

}  // namespace weft::ops
