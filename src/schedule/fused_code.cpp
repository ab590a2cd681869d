#include "schedule/fused_code.hpp"

#include <bit>

#include "base/text.hpp"
#include "runtime/recording.hpp"

namespace weft::ops {
namespace {

using Form = Fusion::Step::Form;

DType index_for(const Fusion& fusion, DType least) {
  DType index = std::max(least, array::index_type(element_count(fusion.shape())));
  for (const Fusion::Stream& stream : fusion.streams()) {
    std::int64_t reach = stream.walk.offset;
    for (std::size_t axis = 0; axis < fusion.rank(); ++axis) {
      reach += std::max<std::int64_t>(stream.walk.strides[axis], 0) * (fusion.shape()[axis] - 1);
    }
    for (const Fusion::Carry& carry : fusion.carries()) {
      if (&fusion.streams()[carry.stream] == &stream)
        reach += std::max<std::int64_t>(carry.step, 0) * (fusion.shape()[carry.axis] / carry.period);
    }
    if (stream.wraps) reach = stream.storage->bytes() / itemsize(stream.type);
    index = std::max(index, array::index_type(reach, stream.type));
  }
  return index;
}

/// Whether the stream reads what another has just brought into the cache, as in a stencil. That one is fewer than
/// `reach` elements ahead.
bool follows_another(const Fusion& fusion, const Fusion::Stream& stream, std::int64_t reach = 1 << 16) {
  return stream.storage != nullptr && std::ranges::any_of(fusion.streams(), [&](const Fusion::Stream& other) {
           const std::int64_t lead = other.walk.offset - stream.walk.offset;
           return other.storage == stream.storage && lead > 0 && lead < reach;
         });
}

/// The processor's own prefetcher starts afresh on each page. A repeated operand stays in the cache.
bool is_worth_prefetching(const Fusion& fusion, const Fusion::Stream& stream) {
  const std::span<const std::int64_t> strides(stream.walk.strides.data(), fusion.rank());
  return strides.back() == 1 && std::ranges::count(strides, 0) == 0 && !follows_another(fusion, stream);
}

/// A CPU takes elements that are a few apart with dense loads and shuffles, if it knows how far. A small array does not
/// repay a kernel of its own.
bool is_worth_fixing(const Target& target, const Fusion& fusion, std::int64_t stride) {
  return stride >= 2 && stride <= Target::max_interleave && target.is_cpu && element_count(fusion.shape()) >= 1 << 13;
}

std::int64_t bytes_walked(const Fusion& fusion, const Fusion::Stream& stream) {
  std::int64_t bytes = itemsize(stream.type);
  for (std::size_t axis = 0; axis < fusion.rank(); ++axis)
    bytes *= stream.walk.strides[axis] != 0 ? fusion.shape()[axis] : 1;
  return bytes;
}

/// A stencil has more streams than a CPU has registers for their addresses. A plan's layouts never change, so there
/// they are compiled in, and the streams of one array share a register.
bool fixes_layouts(Launch& launch, const Fusion& fusion, DType index) {
  constexpr std::int64_t least_neighbours = 2, least_elements = 1 << 10;
  const auto is_neighbour = [&](const Fusion::Stream& stream) {
    return stream.wraps || follows_another(fusion, stream, element_count(fusion.shape()) / 4);
  };
  return launch.target().is_cpu && runtime::Recording::on(launch.device()) != nullptr && index == i32 &&
         element_count(fusion.shape()) >= least_elements &&
         std::ranges::count_if(fusion.streams(), is_neighbour) >= least_neighbours;
}

/// Whether the stream reads so little of its array that a plan may well run one kernel on many such slices.
bool is_small_slice(const Fusion& fusion, const Fusion::Stream& stream) {
  return stream.storage != nullptr && 5 * bytes_walked(fusion, stream) < stream.storage->buffer.bytes();
}

/// Whether the step is a number that says where a wrapped load reads.
bool places_a_cut(const Fusion& fusion, const Fusion::Step& number) {
  return std::ranges::any_of(fusion.steps(), [&](const Fusion::Step& step) {
    return step.form == Form::wrapped &&
           std::ranges::count(fusion.operands(step), &number - fusion.steps().data(), &Fusion::Use::step) > 0;
  });
}

/// What a program can count on of a CPU's last cache. A larger one has other users.
std::int64_t usable_cache(const Target& target) { return std::min<std::int64_t>(target.cache_bytes[2], 32 << 20); }

/// The bytes that the fusion reads and writes, each counted once.
std::int64_t footprint(const Fusion& fusion) {
  std::int64_t total = 0;
  for (const Fusion::Stream& stream : fusion.streams()) {
    if (stream.storage == nullptr || follows_another(fusion, stream)) continue;
    total += std::min(bytes_walked(fusion, stream),
                      stream.storage->buffer.bytes());  // a reduction writes less than its shape
  }
  return total;
}

/// AMD's processors read their last cache faster by themselves, in a loop that does little with each cache line.
bool keeps_up(const Target& target, const Fusion& fusion, std::int64_t bytes) {
  constexpr std::size_t most_steps = 12;
  return target.streams_apart && target.vector_bytes >= 64 && bytes < usable_cache(target) &&
         fusion.steps().size() <= most_steps && !fusion.is_costly() && !fusion.has_rows();
}

/// All at once, since a launch's key takes its words one after another.
Hash hash_steps(const Fusion& fusion) {
  SmallVector<Bits, 256> words;
  for (const Fusion::Step& step : fusion.steps()) {
    words.push_back(static_cast<Bits>(step.form) | static_cast<Bits>(step.type) << 8 | Bits{step.index} << 16 |
                    Bits{step.operand_count} << 32);
    if (step.operand_count == 0) continue;
    words.push_back(reinterpret_cast<std::uintptr_t>(step.formula.expression));
    words.push_back(step.form == Form::row ? step.reducer->identity() : step.formula.identity());
    for (const Fusion::Use& use : fusion.operands(step)) words.push_back(use.step | static_cast<Bits>(use.type) << 16);
  }
  return hash_bytes(words.data(), words.size() * sizeof(Bits));
}

}  // namespace

FusedCode::FusedCode(Launch& launch, const Fusion& fusion, DType least_index)
    : fusion_(fusion), index_(index_for(fusion, least_index)), is_cpu_(launch.target().is_cpu) {
  const std::size_t rank = fusion.rank();
  const Target& target = launch.target();
  const std::int64_t bytes = target.is_cpu && element_count(fusion.shape()) >= 1 << 16 ? footprint(fusion) : -1;
  const bool is_large = bytes >= usable_cache(target) / 2;
  keeps_up_ = is_large && keeps_up(target, fusion, bytes);
  launch.forbid_contraction();
  launch.describe([&] { return fusion.describe(); });
  launch.depends_on(keeps_up_, static_cast<std::uint8_t>(rank), static_cast<std::uint16_t>(fusion.steps().size()));
  const bool fixes = fixes_layouts(launch, fusion, index_);
  for (const Fusion::Stream& stream : fusion.streams()) {
    StreamSlots& slots = streams_.extend();
    slots.offset = fixes && !is_small_slice(fusion, stream)
                       ? launch.fixed(static_cast<std::int32_t>(stream.walk.offset), index_)
                       : launch.integer(stream.walk.offset, index_);
    slots.dense = true;
    if (stream.storage != nullptr) slots.buffer = launch.buffer(stream.storage->buffer.block(), stream.type);
    std::int64_t dense_stride = 1;
    for (std::size_t axis = rank; axis-- > 0; dense_stride *= fusion.shape()[axis]) {
      slots.dense = slots.dense && stream.walk.strides[axis] == dense_stride;
    }
    for (const std::int64_t stride : std::span(stream.walk.strides).first(rank)) {
      strides_.push_back(fixes || is_worth_fixing(launch.target(), fusion, stride)
                             ? launch.fixed(static_cast<std::int32_t>(stride), index_)
                             : launch.stride(stride, index_));
    }
    slots.prefetched = is_large && stream.storage != nullptr && is_worth_prefetching(fusion, stream);
    launch.depends_on(slots.dense, slots.prefetched);
  }
  for (const Fusion::Carry& carry : fusion.carries()) {
    // Streams with one period share the division.
    const Fusion::Carry* const first = &*std::ranges::find(fusion.carries(), carry.period, &Fusion::Carry::period);
    const auto shared = static_cast<std::size_t>(first - fusion.carries().data());
    carries_.push_back({first == &carry ? Divisor(launch, carry.period, index_) : carries_[shared].period,
                        launch.integer(carry.step, index_)});
    streams_[carry.stream].dense = false;
    launch.depends_on(carry.stream, carry.axis, shared);
  }
  for (const Fusion::Step& step : fusion.steps()) {
    if (step.form != Form::number) continue;
    const std::array<Bits, 2>& bits = fusion.numbers()[step.index];
    numbers_.push_back(fixes && places_a_cut(fusion, step) ? launch.fixed(static_cast<std::int32_t>(bits[0]), step.type)
                                                           : launch.number(bits, step.type));
  }
  launch.depends_on(hash_steps(fusion));
}

FusedCode::Point::Point(const FusedCode& code)
    : coordinates(code.fusion_.rank(), trace::constant(0, code.index_)),
      code_(&code),
      known_(code.fusion_.steps().size()) {}

FusedCode::Point FusedCode::Point::moved(std::size_t axis, const Value& coordinate) const {
  Point point = *this;
  point.coordinates[axis] = coordinate;
  point.flat.reset();
  point.packet_ends.reset();
  return point;
}

Value FusedCode::Point::offset(std::size_t stream) const {
  const StreamSlots& slots = code_->streams_[stream];
  if (flat && slots.dense) return (*slots.offset & -alignment) + *flat;
  Value position = *slots.offset;
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    position += coordinates[axis] * *code_->strides_[stream * coordinates.size() + axis];
  }
  for (std::size_t i = 0; i < code_->carries_.size(); ++i) {
    const Fusion::Carry& carry = code_->fusion_.carries()[i];
    if (carry.stream != stream) continue;
    Value passed = coordinates[carry.axis];
    code_->carries_[i].period.take_from(passed);
    position += passed * *code_->carries_[i].step;
  }
  return position;
}

Value FusedCode::Point::load(std::size_t stream, const Value& condition) const {
  return (*code_->streams_[stream].buffer).load(offset(stream), condition);
}

Value FusedCode::Point::load_wrapped(const Fusion::Step& step, const Values& operands) const {
  const Fusion& fusion = code_->fusion_;
  const trace::Memory memory = *code_->streams_[step.index].buffer;
  const Value place = offset(step.index), is_before = operands[0] < operands[1];
  const Value before = operands[2].astype(code_->index_), after = operands[3].astype(code_->index_);
  const std::size_t coordinate = fusion.steps()[fusion.operands(step)[0].step].index;
  if (!code_->is_cpu_ || code_->strides_[(coordinate + 1) * fusion.rank() - 1].is_fixed(0))
    return memory.load(place + where(is_before, before, after));
  // The cut may lie among the lanes, and two masked loads cost less than a gather.
  const auto from_both_sides = [&] {
    return where(is_before, memory.load(place + before, is_before), memory.load(place + after, !is_before));
  };
  if (!packet_ends || !code_->carries_.empty()) return from_both_sides();
  const auto end_is_before = [&](std::size_t end) {
    return moved(fusion.rank() - 1, (*packet_ends)[end]).offset(coordinate).astype(operands[1].dtype()) < operands[1];
  };
  const Value first_is_before = end_is_before(0);
  Value element = trace::constant(0, step.type);
  if_(
      first_is_before == end_is_before(1),
      [&] { element = memory.load(place + where(first_is_before, before, after)); },
      [&] { element = from_both_sides(); });
  return element;
}

void FusedCode::Point::prefetch(std::int64_t lanes, std::int64_t ahead_bytes) const {
  for (const Fusion::Step& step : code_->fusion_.steps()) {
    if (step.form == Form::load) prefetch_packet(step.index, lanes, ahead_bytes);
  }
}

void FusedCode::Point::prefetch_in_order(std::int64_t lanes) const {
  if (!code_->keeps_up_) prefetch(lanes);
}

void FusedCode::Point::prefetch_packet(std::size_t stream, std::int64_t lanes, std::int64_t ahead_bytes) const {
  const StreamSlots& slots = code_->streams_[stream];
  for (std::int64_t byte = 0; slots.prefetched && byte < lanes * itemsize(slots.buffer.type); byte += 64)
    prefetch_stream(stream, ahead_bytes + byte);
}

void FusedCode::Point::prefetch_stream(std::size_t stream, std::int64_t ahead_bytes) const {
  const BufferSlot& buffer = code_->streams_[stream].buffer;
  (*buffer).prefetch(offset(stream) + ahead_bytes / itemsize(buffer.type), 2);
}

void FusedCode::Point::store(std::size_t stream, const Value& value, ir::StoreHint hint) const {
  (*code_->streams_[stream].buffer).store(offset(stream), value, true, hint);
}

void FusedCode::Point::store(std::span<const Fusion::Output> outputs) {
  for (const Fusion::Output& each : outputs) (*this)[each.step];
  for (const Fusion::Output& each : outputs) store(each.stream, (*this)[each.step]);
}

Value FusedCode::Point::operator[](Fusion::StepId id) {
  const std::span<const Fusion::Step> steps = code_->fusion_.steps();
  // Operands come before their users, so one walk back finds what is needed, and one forward computes it.
  std::vector<bool> needed(id + 1U);
  needed[id] = true;
  for (std::size_t i = id + 1U; i-- > 0;) {
    if (!needed[i] || known_[i]) continue;
    for (const Fusion::Use& use : code_->fusion_.operands(steps[i])) needed[use.step] = true;
  }
  for (std::size_t i = 0; i <= id; ++i) {
    if (!needed[i] || known_[i]) continue;
    const Fusion::Step& step = steps[i];
    if (step.form == Form::row) internal_error("a row's reduction is used before it is computed");
    if (step.form == Form::load) known_[i].emplace(load(step.index));
    if (step.form == Form::position) known_[i].emplace(offset(step.index).astype(step.type));
    if (step.form == Form::number) known_[i].emplace(*code_->numbers_[step.index]);
    if (step.form != Form::apply && step.form != Form::wrapped) continue;
    Values operands;
    for (const Fusion::Use& use : code_->fusion_.operands(step)) operands.push_back(known_[use.step]->astype(use.type));
    known_[i].emplace(step.form == Form::apply ? step.formula(operands, step.type) : load_wrapped(step, operands));
  }
  return *known_[id];
}

ir::StoreHint store_hint(const Target& target, const Fusion& fusion, std::size_t output) {
  const Fusion::Stream& out = fusion.streams()[output];
  const std::int64_t bytes = element_count(fusion.shape()) * itemsize(out.type);
  if (!target.is_cpu || out.walk.strides[fusion.rank() - 1] != 1 || bytes < 2 * target.cores * target.cache_bytes[1] ||
      footprint(fusion) < usable_cache(target) / 4 * 5) {
    return ir::StoreHint::none;
  }
  // A line that is being read is in the cache anyway, and a stencil's many loads may need the buffers that streaming
  // takes.
  const bool rereads = std::ranges::any_of(fusion.streams(), [&](const Fusion::Stream& stream) {
    return (&stream != &out && stream.storage == out.storage) ||
           (!target.streams_apart && follows_another(fusion, stream));
  });
  return rereads ? ir::StoreHint::none : ir::StoreHint::streaming;
}

ir::StoreHint store_hint_by_lines(const Target& target, const Fusion& fusion, std::size_t output) {
  const Fusion::Stream& out = fusion.streams()[output];
  const auto is_aligned = [&](std::int64_t place) { return place * itemsize(out.type) % 64 == 0; };
  const bool aligned = is_aligned(out.walk.offset) &&
                       std::ranges::all_of(std::span(out.walk.strides).first(fusion.rank() - 1), is_aligned);
  return aligned ? store_hint(target, fusion, output) : ir::StoreHint::none;
}

std::int64_t fusion_work(const Fusion& fusion) {
  constexpr std::int64_t step_bytes = 32;  // eight steps of f32 hide behind the time that an element takes to load
  return std::min(element_count(fusion.shape()), max_array_bytes / 256) *
         std::clamp<std::int64_t>(fusion.step_bytes() / step_bytes, fusion.is_costly() ? 4 : 1, 32);
}

std::int64_t fusion_lanes(const Target& target, const Fusion& fusion) {
  int narrowest = 8, widest = 1;
  for (std::uint32_t rest = fusion.step_types(); rest != 0; rest &= rest - 1) {
    const auto type = static_cast<DType>(std::countr_zero(rest));
    if (type == boolean) continue;
    const int bytes = itemsize(real_type(accumulator_type(type)));
    narrowest = std::min(narrowest, bytes);
    widest = std::max(widest, bytes);
  }
  return group_size(target,
                    std::min(target.vector_bytes / std::min(narrowest, widest), 2 * target.vector_bytes / widest));
}

}  // namespace weft::ops
