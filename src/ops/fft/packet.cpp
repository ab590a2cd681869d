#include "ops/fft/packet.hpp"

#include "schedule/subgroup.hpp"

namespace weft::ops::fourier {

Reach Reach::choose(const Side& side, std::int64_t step, std::int64_t count, bool is_complex, std::int64_t lanes) {
  Access access = side.is_dense() ? Access::dense : Access::scattered;
  if (is_complex && side.leaves_no_gaps(step)) access = Access::interleaved;
  if (step == 1 || lanes == 1) access = Access::planar;
  return {static_cast<std::uint8_t>(lanes), count % lanes != 0, access,
          side.far && lanes > 1 && access != Access::scattered};
}

Packet::Packet(const Reach& reach, const Place& place, const Value& step, const Value& first, const Value& count)
    : reach_(reach),
      lanes_(reach.lanes),
      place_(place.moved(first * step)),
      step_(step),
      lane_(local_id(first.dtype())),
      count_(reach.ragged ? minimum(count - first, lanes_).astype(i32) : trace::constant(lanes_, i32)),
      planar_(place_.moved(lane_), reach.ragged ? local_id() < count_ : Value(true)) {}

Complex Packet::load(const Value& j, const Value& wanted) const {
  prefetch_next(j);
  if (reach_.access == Access::planar) return planar_.load(j, wanted);
  const Value low = place_.memory.load(position(j, 0), present(0) && wanted),
              high = place_.memory.load(position(j, 1), present(1) && wanted);
  const auto part = [&](int which) {
    const Value source = (local_id() * 2 + which) & (lanes_ - 1);
    return where(local_id() < lanes_ / 2, trace::shuffle(low, source), trace::shuffle(high, source));
  };
  return place_.scaled({part(0), part(1)});
}

void Packet::store(const Value& j, const Complex& z, const Value& wanted) const {
  prefetch_next(j);
  if (reach_.access == Access::planar) {
    planar_.store(j, z, wanted);
    return;
  }
  const Complex scaled = place_.scaled(z);
  for (int half = 0; half < 2; ++half) {
    const Value source = (local_id() + half * lanes_) >> 1;
    const Value parts =
        where((local_id() & 1) == 0, trace::shuffle(scaled.re, source), trace::shuffle(scaled.im, source));
    place_.memory.store(position(j, half), parts, present(half) && wanted);
  }
}

// The next round takes the next element. The hardware does not follow so many streams.
void Packet::prefetch_next(const Value& j) const {
  if (!reach_.prefetches) return;
  const Value next = place_.start + (j + 1) * place_.pair;
  place_.memory.prefetch(next, 2);
  if (reach_.access == Access::planar) {
    place_.memory.prefetch(next + place_.part, 2);
  } else if (2 * lanes_ * itemsize(place_.memory.dtype()) > cache_line) {
    place_.memory.prefetch(next + lanes_, 2);
  }
}

void Packet::prefetch_share(std::int64_t reals, const Value& share, std::int64_t shares) const {
  if (reach_.is_direct() || !reach_.prefetches) return;
  const std::int64_t width = cache_line / itemsize(place_.memory.dtype()), columns = ceil_div(reals, width);
  const auto bound = [&](const Value& at) { return ((at * columns).astype(u32) / shares).astype(at.dtype()) * width; };
  loop(bound(share), bound(share + 1), width, [&](const Value& r) {
    for (std::int64_t j = 0; j < lanes_; ++j) place_.memory.prefetch(place_.start + step_ * j + r, 2);
  });
}

void Packet::each_square(std::int64_t reals, FunctionRef<void(const Value&, std::int64_t)> body) const {
  const std::int64_t whole = reals - reals % lanes_;
  const Value end = trace::constant(whole, lane_.dtype());
  if (whole > 0) loop(0, end, lanes_, [&](const Value& r) { body(r, lanes_); });
  if (whole < reals) body(end, reals - whole);
}

void Packet::each_number(std::int64_t reals, FunctionRef<void(const Value&, const Value&)> body) const {
  trace::group_barrier();
  loop(0, trace::constant(reals, lane_.dtype()), 1,
       [&](const Value& r) { loop(0, count_.astype(lane_.dtype()), 1, [&](const Value& line) { body(line, r); }); });
  trace::group_barrier();
}

void Packet::fetch(std::int64_t reals, const trace::Memory& held, const Value& start) const {
  if (reach_.access == Access::dense) {
    each_square(reals, [&](const Value& r, std::int64_t width) { fetch_square(r, width, held, start + r * lanes_); });
    return;
  }
  if_(count_ < lanes_, [&] {  // the spare lanes must not hold subnormal numbers, which are slow
    loop(0, reals, 1, [&](const Value& r) { held.store(start + r * lanes_ + lane_, 0); });
  });
  each_number(reals, [&](const Value& line, const Value& r) {
    held.store(start + r * lanes_ + line,
               place_.memory.load(place_.position_of_real(r) + line * step_) * place_.factor_of_real(r));
  });
}

void Packet::deliver(std::int64_t reals, const trace::Memory& held, const Value& start) const {
  if (reach_.access == Access::dense) {
    each_square(reals, [&](const Value& r, std::int64_t width) { deliver_square(r, width, held, start + r * lanes_); });
    return;
  }
  each_number(reals, [&](const Value& line, const Value& r) {
    place_.memory.store(place_.position_of_real(r) + line * step_,
                        held.load(start + r * lanes_ + line) * place_.factor_of_real(r));
  });
}

void Packet::fetch_square(const Value& r, std::int64_t width, const trace::Memory& held, const Value& start) const {
  Values square;
  for (std::int64_t j = 0; j < lanes_; ++j)
    square.push_back(place_.memory.load(place_.start + step_ * minimum(count_ - 1, j) + r + lane_, within(width)));
  transpose_subgroup(square);
  for (std::int64_t j = 0; j < width; ++j)
    held.store(start + lane_ + j * lanes_, square[static_cast<std::size_t>(j)] * factor(j));
}

void Packet::deliver_square(const Value& r, std::int64_t width, const trace::Memory& held, const Value& start) const {
  Values square;
  for (std::int64_t j = 0; j < width; ++j) square.push_back(held.load(start + lane_ + j * lanes_) * factor(j));
  square.resize(static_cast<std::size_t>(lanes_), Value(square.front()));
  transpose_subgroup(square);
  for (std::int64_t j = 0; j < lanes_; ++j) {
    if_(count_ > j, [&] {
      place_.memory.store(place_.start + step_ * j + r + lane_, square[static_cast<std::size_t>(j)], within(width));
    });
  }
}

}  // namespace weft::ops::fourier
