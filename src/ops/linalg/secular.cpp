// The values are the roots of the secular equation, 1 + sum z_i^2 / (pole_i - root) = 0. The vectors are made from the
// z for which the computed roots are exact, which keeps them orthogonal: Gu and Eisenstat, "A divide-and-conquer
// algorithm for the symmetric tridiagonal eigenproblem" and "... for the bidiagonal SVD" (both 1995).
#include "ops/linalg/secular.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/manipulation.hpp>
#include <weft/reduction.hpp>
#include <weft/type_info.hpp>

#include "array/storage.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {
namespace {

/// The difference of two poles.
template <class Number>
Number gap(const Number& a, const Number& b, bool of_squares) {
  return of_squares ? (a - b) * (a + b) : a - b;
}

/// In a kernel: the secular function at one point.
struct Secular {
  Value value = trace::constant(1, f64), magnitude = value;
  /// The slopes that the poles below and above the point give it.
  Value below = trace::constant(0, f64), above = below;

  void add(const Value& weight, const Value& distance) {
    const Value inverse = 1 / distance, term = weight * inverse, slope = term * inverse;
    value += term;
    magnitude += abs(term);
    below += where(distance < 0, slope, 0);
    above += where(distance < 0, 0, slope);
  }
};

/// The root between 0 and `width` of the function with poles there that has this value and these slopes at `t`: the
/// middle way of Li, "Solving secular equations stably and efficiently" (1994).
Value interpolated_root(const Value& t, const Value& width, const Value& value, const Value& near, const Value& far) {
  const Value rest = width - t, level = value + t * near - rest * far, weight = t * t * near;
  const Value middle = level * width + weight + rest * rest * far;
  const Value spread = sqrt(abs(middle * middle - 4 * level * weight * width));
  return where(middle > 0, 2 * weight * width / (middle + spread), (middle - spread) / (2 * level));
}

/// Each work item finds the root above one of the rising `poles`. Gives the poles nearest to the roots, and under them
/// the roots' offsets.
Array find_roots(const Array& poles, const Array& z, double total_weight, bool of_squares) {
  constexpr int patient_rounds = 10;  // after which every other one bisects, so that all searches end
  runtime::DeviceState& device = array::view_of(poles).device();
  const std::int64_t count = poles.size();
  const Array found = array::allocate("secular", {2, count}, f64, device);
  const runtime::Lock lock = device.lock();
  Launch launch(device, "secular");
  launch.depends_on(of_squares);
  const BufferSlot d = launch.buffer(array::for_reading(poles), f64),
                   factors = launch.buffer(array::for_reading(z), f64),
                   out = launch.buffer(array::for_writing("secular", found), f64);
  const NumberSlot size = launch.integer(count, i32), reach = launch.number(encode(2.5 * total_weight, f64), f64);
  launch.run({{count, 1, 1}, {register_lanes(device.target, f64), 1, 1}, false, 8 * count * count}, [&] {
    const Value own = global_id(i32), is_last = own + 1 == *size;
    const Value lower = (*d).load(own), upper = (*d).load(minimum(own + 1, *size - 1));
    const Value width = where(is_last, *reach, gap(upper, lower, of_squares));
    // The root lies `t` from `origin` towards `side`, and no nearer than deflation allows.
    Value origin = lower, side = trace::constant(1, f64), t = width / 2, low = t * 0x1p-300, high = t;
    Value round = trace::constant(0, i32), goes_on(true, boolean);
    while_([&] { return goes_on; },
           [&] {
             Secular f;
             loop(0, *size, 1, [&](const Value& i) {
               f.add(square((*factors).load(i)), gap((*d).load(i), origin, of_squares) - side * t);
             });
             const Value turns = round == 0 && !is_last && f.value < 0;
             origin = where(turns, upper, origin);
             side = where(turns, -1, side);
             const Value value = side * f.value;
             high = where(value > 0, t, high);
             low = where(value > 0, low, t);
             const Value next = interpolated_root(t, width, value, where(side > 0, f.below, f.above),
                                                  where(side > 0, f.above, f.below));
             // A step squares the relative error, so one from within 2^-30 is the last.
             goes_on = abs(value) > maximum(0x1p-30 * t * (f.below + f.above), 0x1p-50 * f.magnitude) &&
                       high - low > 0x1p-49 * high;
             const Value is_due = round >= patient_rounds && (round & 1) == 0 && goes_on;
             t = where(next > low && next < high && !is_due, next, where(goes_on, sqrt(low * high), t));
             round += 1;
           });
    (*out).store(own, origin);
    (*out).store(*size + own, side * t);
  });
  return found;
}

/// Turns pairs of the rows of `x`, from the last pair to the first. `turns` has a cosine and a sine for each.
void rotate_rows(const Array& x, const Array& pairs, const Array& turns) {
  runtime::DeviceState& device = array::view_of(x).device();
  const DType type = x.dtype(), index = array::index_type(x.size(), type);
  const std::int64_t columns = x.shape().back();
  const runtime::Lock lock = device.lock();
  Launch launch(device, "rotate_rows");
  const BufferSlot rows = launch.buffer(array::for_reading(pairs), i32),
                   factors = launch.buffer(array::for_reading(turns), f64),
                   matrix = launch.buffer(array::for_writing("secular", x), type);
  const NumberSlot end = launch.integer(pairs.size(), i32), width = launch.integer(columns, index);
  launch.run({{columns, 1, 1}, {register_lanes(device.target, type), 1, 1}, false, columns * pairs.size()}, [&] {
    loop(0, *end, 2, [&](const Value& done) {
      const Value i = *end - 2 - done;
      const auto place = [&](int k) { return (*rows).load(i + k).astype(index) * *width + global_id(index); };
      const Value cosine = (*factors).load(i), sine = (*factors).load(i + 1);
      const Value from = (*matrix).load(place(0)).astype(f64), to = (*matrix).load(place(1)).astype(f64);
      (*matrix).store(place(0), (cosine * from + sine * to).astype(type));
      (*matrix).store(place(1), (cosine * to - sine * from).astype(type));
    });
  });
}

double length_of(const std::vector<double>& x) {
  return std::accumulate(x.begin(), x.end(), 0.0, [](double a, double b) { return std::hypot(a, b); });
}

template <class Number>
Array row_of(const std::vector<Number>& x, const Device& device) {
  return asarray(x, {std::ssize(x)}, device);
}

Array column(const Array& x) { return expand_dims(x, 1); }

}  // namespace

Merge::Merge(std::vector<double> d, std::vector<double> z, std::optional<std::size_t> top, DType type, Device device)
    : d_(std::move(d)), z_(std::move(z)), top_(top), type_(type), device_(device) {
  const double size = normalise();
  if (top_ && z_.size() > d_.size()) rotate(rotation(d_.size(), *top_));
  solve(deflate(4 * finfo(type_).eps * size));
  std::ranges::stable_sort(roots_, {}, [&](const Root& root) { return top_ ? -value_of(root) : value_of(root); });
}

/// Divides by a power of 4, which rounds nothing. Gives the problem's size after that, which is below 4.
double Merge::normalise() {
  const double length = length_of(z_);
  double size = top_ ? length : length * length;
  for (const double each : d_) size = std::max(size, std::abs(each));
  if (size == 0) return 1;
  scale_ = std::ldexp(1, std::ilogb(size) & ~1);
  for (double& each : d_) each /= scale_;
  for (double& each : z_) each /= top_ ? scale_ : std::sqrt(scale_);
  return size / scale_;
}

Merge::Rotation Merge::rotation(std::size_t from, std::size_t to) const {
  // Both may be subnormal, and then their length would have too few digits.
  const double larger = std::max(std::abs(z_[from]), std::abs(z_[to]));
  if (larger == 0) return {from, to, 1, 0};
  const double a = z_[to] / larger, b = z_[from] / larger, length = std::hypot(a, b);
  return {from, to, a / length, b / length};
}

void Merge::rotate(const Rotation& by) {
  z_[by.to] = by.cosine * z_[by.to] + by.sine * std::exchange(z_[by.from], 0);
  rotations_.push_back(by);
}

/// A pole with next to no weight is a root, and so is one of two that are next to equal. Gives the others, rising.
std::vector<std::size_t> Merge::deflate(double tolerance) {
  const double pull = top_ ? 1 : length_of(z_);
  std::vector<std::size_t> order(d_.size()), kept;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return d_[i]; });
  for (const std::size_t i : order) {
    if (i == top_) continue;
    if (pull * std::abs(z_[i]) <= tolerance) {
      z_[i] = 0;
      roots_.push_back({d_[i], 0, i});
      continue;
    }
    if (!kept.empty()) {
      const Rotation by = rotation(kept.back(), i);
      if (const double apart = d_[i] - d_[by.from]; std::abs(apart * by.cosine * by.sine) <= tolerance) {
        rotate(by);
        roots_.push_back({d_[by.from] + apart * by.sine * by.sine, 0, by.from});
        d_[i] = d_[by.from] + apart * by.cosine * by.cosine;
        kept.pop_back();
      }
    }
    kept.push_back(i);
  }
  if (!top_) return kept;
  // The top row has no element on the diagonal to stand for it, so its pole stays, with some weight and some room.
  z_[*top_] = std::copysign(std::max(std::abs(z_[*top_]), tolerance), z_[*top_]);
  if (!kept.empty()) d_[kept[0]] = std::max(d_[kept[0]], tolerance / 2);
  kept.insert(kept.begin(), *top_);
  return kept;
}

void Merge::solve(const std::vector<std::size_t>& kept) {
  if (kept.empty()) return;
  const bool of_squares = top_.has_value();
  std::vector<double> d, z;
  for (const std::size_t i : kept) {
    d.push_back(d_[i]);
    z.push_back(z_[i]);
  }
  const Array poles = row_of(d, device_),
              found = find_roots(poles, row_of(z, device_), std::pow(length_of(z), 2), of_squares);
  // The roots and the poles take turns, so no part of this product leaves the range of a double.
  const Array distances = gap(column(poles), found(0), of_squares) - found(1),
              gaps = gap(column(poles), poles, of_squares);
  const std::vector<double> weights = prod(distances / where(gaps == 0, -1, gaps), 1).to_vector<double>();
  const std::vector<double> roots = found.to_vector<double>();
  for (std::size_t i = 0; i < kept.size(); ++i) {
    z_[kept[i]] = std::copysign(std::sqrt(weights[i]), z[i]);
    roots_.push_back({roots[i], roots[kept.size() + i], std::nullopt});
  }
}

double Merge::value_of(const Root& root) const {
  return root.axis ? root.pole : top_ ? std::sqrt(root.pole * root.pole + root.offset) : root.pole + root.offset;
}

std::vector<double> Merge::values() const {
  std::vector<double> values(roots_.size());
  std::ranges::transform(roots_, values.begin(), [&](const Root& root) { return scale_ * value_of(root); });
  return values;
}

Array Merge::right_vectors() const { return vectors(z_, false); }

Array Merge::left_vectors() const {
  std::vector<double> numerators(d_.size());
  std::ranges::transform(d_, z_, numerators.begin(), std::multiplies());
  return vectors(numerators, true);
}

/// Element i of a root's vector is its numerator over the root's distance from pole i.
Array Merge::vectors(const std::vector<double>& numerators, bool is_left) const {
  constexpr double far_away = 16;  // from every root, for the rows whose numerator is 0
  const std::size_t size = numerators.size();
  std::vector<double> d(size, far_away), poles(size), offsets(size), axes(size, static_cast<double>(size - 1));
  for (std::size_t i = 0; i < roots_.size(); ++i) {
    if (z_[i] != 0) d[i] = d_[i];
    poles[i] = roots_[i].pole;
    offsets[i] = roots_[i].offset;
    axes[i] = roots_[i].axis ? static_cast<double>(*roots_[i].axis) : -1;
  }
  const Array rows = column(arange(std::ssize(d), f64, device_)), axis = row_of(axes, device_);
  const double top = is_left && top_ ? static_cast<double>(*top_) : -1;
  // Computing this twice is quicker than storing it.
  const auto unscaled = [&] {
    const Array distances =
        gap(column(row_of(d, device_)), row_of(poles, device_), top_.has_value()) - row_of(offsets, device_);
    return where(axis >= 0, rows == axis, where(rows == top, -1, column(row_of(numerators, device_)) / distances));
  };
  const Array squares = sum(square(unscaled()), 0), factors = rsqrt(squares).eval();
  const Array scaled = (unscaled() * factors).astype(type_), unit = scaled.eval();

  std::vector<std::int32_t> pairs;
  std::vector<double> turns;
  for (const Rotation& each : rotations_) {
    if (each.from >= size) continue;  // the further column has no row
    pairs.insert(pairs.end(), {static_cast<std::int32_t>(each.from), static_cast<std::int32_t>(each.to)});
    turns.insert(turns.end(), {each.cosine, each.sine});
  }
  if (!pairs.empty()) rotate_rows(unit, row_of(pairs, device_), row_of(turns, device_));
  return unit;
}

}  // namespace weft::ops
