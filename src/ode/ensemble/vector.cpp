#include "ode/ensemble/vector.hpp"

namespace weft::ode {

Vector::Vector(int size, DType type, bool unrolled) : size_(size), type_(type) {
  if (unrolled) {
    held_.assign(static_cast<std::size_t>(size), Value(0, type));
  } else {
    memory_ = private_array({size}, type);
  }
}

Value Vector::operator[](const Index& i) const { return memory_ ? Value((*memory_)(i.value())) : held_[i.fixed()]; }

void Vector::set(const Index& i, const Value& value) {
  if (memory_) {
    (*memory_)(i.value()) = value;
  } else {
    held_[i.fixed()] = value;
  }
}

void Vector::fill(const std::function<Value(const Index&)>& element) {
  each(unrolled(), 0, size_, [&](const Index& i) { set(i, element(i)); });
}

void Vector::assign(const Vector& other) {
  fill([&](const Index& i) { return other[i]; });
}

void Vector::assign(const Values& values) {
  for (int i = 0; i < size_; ++i) set(i, values[i]);
}

Values Vector::values() const {
  Values out;
  out.reserve(static_cast<std::size_t>(size_));
  for (int i = 0; i < size_; ++i) out.push_back((*this)[i]);
  return out;
}

Value Vector::is_finite() const {
  return !any([&](const Index& i) { return !isfinite((*this)[i]); });
}

Value Vector::any(const std::function<Value(const Index&)>& holds) const {
  Value found(false, boolean);
  each(unrolled(), 0, size_, [&](const Index& i) { found = found || holds(i); });
  return found;
}

Value Vector::dot(const std::function<Value(const Index&)>& other) const {
  Value sum(0, type_);
  each(unrolled(), 0, size_, [&](const Index& i) { sum += (*this)[i] * other(i); });
  return sum;
}

void Vector::add(const Value& factor, const Vector& other) {
  fill([&](const Index& i) { return (*this)[i] + factor * other[i]; });
}

void Vector::add(const Values& values) {
  for (int i = 0; i < size_; ++i) set(i, (*this)[i] + values[i]);
}

void Vector::clear() {
  fill([](const Index& /*i*/) { return 0; });
}

void each(bool unrolled, const Index& begin, const Index& end, const std::function<void(const Index&)>& body) {
  if (unrolled) {
    for (int i = begin.fixed(); i < end.fixed(); ++i) body(i);
  } else {
    for_(begin.value(), end.value(), [&](const Value& i) { body(Index(i)); });
  }
}

void in_turn(bool unrolled, std::size_t begin, std::size_t end, const std::function<void(std::size_t)>& before,
             const std::function<void()>& shared, const std::function<void(std::size_t)>& after) {
  if (begin >= end) return;
  each(unrolled, static_cast<int>(begin), static_cast<int>(end), [&](const Index& turn) {
    const auto choose = [&](const std::function<void(std::size_t)>& part) {
      if (unrolled) part(static_cast<std::size_t>(turn.fixed()));
      for (std::size_t i = begin; !unrolled && i < end; ++i) if_(turn.value() == i, [&] { part(i); });
    };
    choose(before);
    shared();
    choose(after);
  });
}

Sum::Sum(const std::vector<double>& weights, const Value& scale, const std::vector<Vector>& vectors) {
  for (std::size_t j = 0; j < weights.size(); ++j) {
    if (weights[j] != 0) add(scale * weights[j], vectors[j]);
  }
}

void Sum::add(const Value& weight, const Vector& vector) {
  weights_.push_back(weight);
  vectors_.push_back(&vector);
}

Value Sum::from(std::size_t first, const Value& start, const Index& i) const {
  Value sum = start;
  for (std::size_t j = first; j < vectors_.size(); ++j) sum += weights_[j] * (*vectors_[j])[i];
  return sum;
}

Value Sum::operator[](const Index& i) const {
  return vectors_.empty() ? 0 : from(1, weights_[0] * (*vectors_[0])[i], i);
}

void Sum::add_to(const Vector& base, Vector& out) const {
  if (!out.unrolled()) return out.fill([&](const Index& i) { return from(0, base[i], i); });
  // A term at a time, so that each weight is loaded once.
  Values sums = base.values();
  for (std::size_t j = 0; j < vectors_.size(); ++j) {
    for (int i = 0; i < out.size(); ++i) sums[i] += weights_[j] * (*vectors_[j])[i];
  }
  out.assign(sums);
}

}  // namespace weft::ode
