#include "ode/ensemble/lu.hpp"

namespace weft::ode {

Lu::Lu(Vector matrix, int n)
    : n_(n), unrolled_(matrix.unrolled()), factors_(std::move(matrix)), pivots_(n, i32, unrolled_) {
  each(unrolled_, 0, n, [&](const Index& k) {
    Value largest = abs(at(k, k)), pivot = k.value().astype(i32);
    each(unrolled_, k + 1, n, [&](const Index& row) {
      const Value size = abs(at(row, k)), larger = size > largest;
      pivot = where(larger, row.value(), pivot);
      largest = where(larger, size, largest);
    });
    pivots_.set(k, pivot);
    exchange_rows(factors_, n, k);
    eliminate_below(k);
  });
}

void Lu::exchange_rows(Vector& rows, int width, const Index& k) const {
  const Value pivot = pivots_[k];
  const auto exchange_if = [&](const Value& chosen, const Index& other) {
    each(unrolled_, 0, width, [&](const Index& column) {
      const Value upper = rows[k * width + column], lower = rows[other * width + column];
      rows.set(k * width + column, where(chosen, lower, upper));
      rows.set(other * width + column, where(chosen, upper, lower));
    });
  };
  if (unrolled_) {  // registers cannot be indexed
    each(true, k + 1, n_, [&](const Index& row) { exchange_if(pivot == row.value(), row); });
  } else {
    if_(pivot != k.value(), [&] { exchange_if(true, Index(pivot)); });
  }
}

void Lu::eliminate_below(const Index& k) {
  const Value inverse = 1 / at(k, k);
  factors_.set(k * n_ + k, inverse);
  each(unrolled_, k + 1, n_, [&](const Index& row) {
    const Value factor = at(row, k) * inverse;
    factors_.set(row * n_ + k, factor);
    // A large Jacobian is mostly zeros.
    if_(unrolled_ ? Value(true) : factor != 0, [&] {
      each(unrolled_, k + 1, n_, [&](const Index& j) { factors_.set(row * n_ + j, at(row, j) - factor * at(k, j)); });
    });
  });
}

void Lu::solve(Vector& x) const {
  const auto less_products = [&](const Index& row, const Index& begin, const Index& end) {
    Value rest = x[row];
    each(unrolled_, begin, end, [&](const Index& j) { rest -= at(row, j) * x[j]; });
    return rest;
  };
  each(unrolled_, 0, n_, [&](const Index& k) {
    exchange_rows(x, 1, k);
    x.set(k, less_products(k, 0, k));
  });
  each(unrolled_, 0, n_, [&](const Index& back) {
    const Index row = back * -1 + (n_ - 1);
    x.set(row, less_products(row, row + 1, n_) * at(row, row));
  });
}

void Lu::solve_transposed(Vector& x) const {
  const auto less_products = [&](const Index& column, const Index& begin, const Index& end) {
    Value rest = x[column];
    each(unrolled_, begin, end, [&](const Index& j) { rest -= at(j, column) * x[j]; });
    return rest;
  };
  const auto from_the_last = [&](const std::function<void(const Index&)>& body) {
    each(unrolled_, 0, n_, [&](const Index& back) { body(back * -1 + (n_ - 1)); });
  };
  each(unrolled_, 0, n_, [&](const Index& k) { x.set(k, less_products(k, 0, k) * at(k, k)); });
  from_the_last([&](const Index& k) { x.set(k, less_products(k, k + 1, n_)); });
  from_the_last([&](const Index& k) { exchange_rows(x, 1, k); });
}

}  // namespace weft::ode
