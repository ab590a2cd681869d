#include "transforms/scan/phase_barrier.hpp"

#include "schedule/subgroup.hpp"

namespace weft::transforms::fused {
namespace {

/// How often a member looks at the count of finished parts before it takes on others': some microseconds' worth.
constexpr std::int64_t full_patience = 256;

Value count(std::int64_t n) { return trace::constant(n, i64); }

}  // namespace

PhaseBarrier::PhaseBarrier(const trace::Memory& memory, const Value& team, const Value& size, const Value& member)
    : memory_(memory),
      first_(team * (size + 1) * counter_pitch),
      size_(size),
      member_(member),
      phase_(count(0)),
      done_(count(0)),
      patience_(count(full_patience)) {}

// The first counter is of the parts that are done. Each of the others is the first phase whose part is still free.
void PhaseBarrier::share(FunctionRef<void(const Value&)> work) {
  Value tried = count(0), looks = count(0);
  while_([&] { return done_ < (phase_ + 1) * size_; },
         [&] {
           const auto claim = [&] {
             const Value part = member_ + tried - where(member_ + tried < size_, 0, size_);
             const Value won =
                 ops::once(i64, [&] {
                   return memory_.compare_exchange(first_ + (part + 1) * counter_pitch, phase_, phase_ + 1);
                 }) == phase_;
             if_(won, [&] {
               work(part);
               done_ = ops::once(i64, [&] { return memory_.atomic(ir::Atomic::add, first_, 1); }) + 1;
             });
             // A member that was absent is likely to be so again.
             patience_ = where(tried == 0, patience_, where(won, count(0), count(full_patience)));
             tried += 1;
           };
           const auto look = [&] {
             done_ = ops::once(i64, [&] { return memory_.atomic(ir::Atomic::add, first_, 0); });
             looks += 1;
           };
           if_(tried == 0 || (tried < size_ && looks >= patience_), claim, look);
         });
  phase_ += 1;
}

}  // namespace weft::transforms::fused
