// A solver is written once, over vectors. Those of a small system are Values, and its loops unroll into registers.
// Those of a large one are private arrays, and its loops stay loops, so that its code does not grow with it.
#pragma once

#include <functional>
#include <optional>
#include <vector>
#include <weft/kernel.hpp>

namespace weft::ode {

/// A position in a Vector: known while tracing, or a loop's counter.
class Index {
 public:
  Index(int fixed) : fixed_(fixed) {}
  explicit Index(const Value& counter) : counter_(counter) {}

  int fixed() const { return fixed_; }
  Value value() const { return counter_.value_or(fixed_); }

  friend Index operator+(const Index& a, const Index& b) {
    return a.counter_ || b.counter_ ? Index(a.value() + b.value()) : Index(a.fixed_ + b.fixed_);
  }
  friend Index operator*(const Index& a, int factor) {
    return a.counter_ ? Index(a.value() * factor) : Index(a.fixed_ * factor);
  }

 private:
  int fixed_ = 0;
  std::optional<Value> counter_;
};

class Vector {
 public:
  Vector(int size, DType type, bool unrolled);
  Vector(Vector&&) = default;
  Vector& operator=(Vector&&) = delete;
  ~Vector() = default;

  int size() const { return size_; }
  bool unrolled() const { return !memory_; }
  Value operator[](const Index& i) const;
  void set(const Index& i, const Value& value);

  /// Sets each element to `element` of its position.
  void fill(const std::function<Value(const Index&)>& element);
  void assign(const Vector& other);
  void assign(const Values& values);
  Values values() const;
  Value is_finite() const;
  /// Whether it holds for any position.
  Value any(const std::function<Value(const Index&)>& holds) const;
  Value dot(const std::function<Value(const Index&)>& other) const;
  /// Adds `factor` times the other.
  void add(const Value& factor, const Vector& other);
  void add(const Values& values);
  void clear();

 private:
  int size_;
  DType type_;
  Values held_;
  std::optional<Ref> memory_;
};

/// Runs `body` for the positions from `begin` up to `end`.
void each(bool unrolled, const Index& begin, const Index& end, const std::function<void(const Index&)>& body);

/// Runs `before(i)`, `shared()` and `after(i)` for each i from `begin` up to `end`. Unless it is unrolled, the code of
/// `shared`, which holds the user's function, is there only once.
void in_turn(bool unrolled, std::size_t begin, std::size_t end, const std::function<void(std::size_t)>& before,
             const std::function<void()>& shared, const std::function<void(std::size_t)>& after);

/// A weighted sum of vectors.
class Sum {
 public:
  Sum() = default;
  /// Each of `vectors` times its weight, if that is not 0, and times `scale`.
  Sum(const std::vector<double>& weights, const Value& scale, const std::vector<Vector>& vectors);

  void add(const Value& weight, const Vector& vector);
  Value operator[](const Index& i) const;
  /// Sets `out` to `base` plus the sum.
  void add_to(const Vector& base, Vector& out) const;

 private:
  Value from(std::size_t first, const Value& start, const Index& i) const;

  Values weights_;
  std::vector<const Vector*> vectors_;
};

}  // namespace weft::ode
