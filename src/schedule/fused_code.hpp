// A Fusion's streams and numbers as a kernel's arguments, and its steps as the kernel's code.
#pragma once

#include <optional>
#include <vector>

#include "schedule/fusion.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

class FusedCode {
 public:
  /// `least_index` is the narrowest type that the caller's own indices allow.
  FusedCode(Launch& launch, const Fusion& fusion, DType least_index = i32);

  const Fusion& fusion() const { return fusion_; }
  /// The type of every coordinate.
  DType index() const { return index_; }

  // The rest is for the kernel's body.

  /// A place in the fusion's shape, and what has been computed there.
  class Point {
   public:
    static constexpr std::int64_t page_ahead = 4096;

    /// At the origin.
    explicit Point(const FusedCode& code);
    /// At the same place, and knowing the same, but for one coordinate.
    Point moved(std::size_t axis, const Value& coordinate) const;

    /// The step's value. It computes what it must, once.
    Value operator[](Fusion::StepId step);
    Value operator[](const Fusion::Use& use) { return (*this)[use.step].astype(use.type); }
    void set(Fusion::StepId step, const Value& value) { known_[step].emplace(value); }

    Value offset(std::size_t stream) const;
    Value load(std::size_t stream, const Value& condition = true) const;
    void store(std::size_t stream, const Value& value, ir::StoreHint hint = ir::StoreHint::none) const;

    /// Computes all the outputs, and only then stores them, since one may be written where another reads.
    void store(std::span<const Fusion::Output> outputs);
    /// On a CPU, asks for what lies ahead along the last axis of each large operand, for a packet of `lanes`.
    void prefetch(std::int64_t lanes, std::int64_t ahead_bytes = page_ahead) const;
    /// The same in a loop that reads each stream in order and without masks, where the processor may need no help.
    void prefetch_in_order(std::int64_t lanes) const;
    /// The same for one stream, if it is large.
    void prefetch_packet(std::size_t stream, std::int64_t lanes, std::int64_t ahead_bytes = page_ahead) const;
    void prefetch_stream(std::size_t stream, std::int64_t ahead_bytes = 0) const;

    Values coordinates;
    /// The place in row-major order, if that is known. Streams that run in that order then need no coordinates.
    std::optional<Value> flat;
    /// Those streams start at a multiple of this power of two. Saying so lets a GPU's compiler join their accesses.
    std::int64_t alignment = 1;
    /// On a CPU, the last coordinate of the packet's first lane and of its last, if those are known.
    std::optional<std::array<Value, 2>> packet_ends;

   private:
    Value load_wrapped(const Fusion::Step& step, const Values& operands) const;

    const FusedCode* code_;
    std::vector<std::optional<Value>> known_;
  };

 private:
  struct StreamSlots {
    BufferSlot buffer;
    NumberSlot offset;
    bool dense;
    bool prefetched;
  };

  struct CarrySlots {
    Divisor period;
    NumberSlot step;
  };

  const Fusion& fusion_;
  DType index_;
  bool is_cpu_, keeps_up_;
  SmallVector<StreamSlots, 6> streams_;
  SmallVector<NumberSlot, 16> strides_;  // of each stream in turn
  SmallVector<NumberSlot, 12> numbers_;
  SmallVector<CarrySlots, 2> carries_;
};

/// The lanes in which a CPU computes the fusion: a register of its narrowest type, but at most two of its widest.
std::int64_t fusion_lanes(const Target& target, const Fusion& fusion);

/// Streaming, for a dense output of a fusion so large that it would be gone from a CPU's caches before anything read
/// it.
ir::StoreHint store_hint(const Target& target, const Fusion& fusion, std::size_t output);

/// The same for a kernel that stores each line from its start. Streaming part of a cache line is slow, so all must
/// start on one.
ir::StoreHint store_hint_by_lines(const Target& target, const Fusion& fusion, std::size_t output);

/// The fusion's size for Extent::elements, in which an element with much arithmetic counts as several.
std::int64_t fusion_work(const Fusion& fusion);

}  // namespace weft::ops
