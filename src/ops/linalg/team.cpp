#include "ops/linalg/team.hpp"

namespace weft::ops {

Team::Team(const Target& target, std::int64_t size, DType index)
    : target_(target), size_(size), lane_(size == 1 ? trace::constant(0, index) : local_id(index)) {}

Value Team::is_among(const Value& count) const {
  if (size_ == 1) return count > 0;
  return local_id() < (count.dtype() == i32 ? count : clip(count, 0, size_).astype(i32));
}

void Team::share(const Value& begin, const Value& end, FunctionRef<void(const Value&)> body) const {
  if (size_ == 1) {
    loop(begin, end, 1, body);
    return;
  }
  loop(begin, end, size_, [&](const Value& first) { if_(is_among(end - first), [&] { body(first + lane_); }); });
}

void Team::once(FunctionRef<void()> body) const {
  if_(size_ == 1 ? Value(true) : local_id() == 0, [&] { body(); });
}

void Team::barrier() const {
  if (size_ > 1) trace::group_barrier();
}

Values Team::fold(const Values& state, Combine combine) const {
  Values total = fold_group(target_, size_, state, combine);
  barrier();  // else in a loop one item could begin the next fold while another still reads this one's result
  return total;
}

Values Team::sum(const Values& terms) const {
  return fold(terms, [](const Values& a, const Values& b) {
    Values sums;
    for (std::size_t i = 0; i < a.size(); ++i) sums.push_back(a[i] + b[i]);
    return sums;
  });
}

void Team::read(const Matrix& from, const Value& rows, const Value& columns, Store store) const {
  if (!target_.is_cpu) {
    read_flat(from, rows, columns, store);
  } else if (from.dense_columns && !from.dense_rows && size_ > 1) {
    read_squares(from, rows, columns, store);
  } else {
    read_rows(from, rows, columns, store);
  }
}

void Team::copy(const Matrix& from, const Matrix& to, const Value& rows, const Value& columns) const {
  if (to.dense_columns && !to.dense_rows) {
    copy(from.T(), to.T(), columns, rows);
    return;
  }
  read(from, rows, columns,
       [&](const Value& row, const Value& column, const Value& lane, const Value& element, const Value& present) {
         to.store(row, column + lane, element, present);
       });
}

void Team::read_flat(const Matrix& from, const Value& rows, const Value& columns, Store store) const {
  const Value& length = from.dense_rows ? columns : rows;
  share(0, rows * columns, [&](const Value& i) {
    const Value line = trace::unguarded_quotient(i, length), along = i - line * length;
    const Value &row = from.dense_rows ? line : along, &column = from.dense_rows ? along : line;
    store(row, column, 0, from.load(row, column), true);
  });
}

void Team::read_rows(const Matrix& from, const Value& rows, const Value& columns, Store store) const {
  constexpr std::int64_t ahead = 6;  // rows: a short run is over before the processor would think of prefetching it
  const Value whole = columns & -size_;
  loop(0, rows, 1, [&](const Value& row) {
    const auto read_vector = [&](const Value& column, const Value& present) {
      from.memory.prefetch(from.position(row + ahead, column), 2);
      store(row, column, lane_, from.load(row, column + lane_, present), present);
    };
    loop(0, whole, size_, [&](const Value& column) { read_vector(column, true); });
    if_(whole < columns, [&] { read_vector(whole, is_among(columns - whole)); });
  });
}

void Team::read_squares(const Matrix& from, const Value& rows, const Value& columns, Store store) const {
  loop(0, columns, size_, [&](const Value& column) {
    const Value width = columns - column, is_in_row = is_among(width);
    Values tops;  // columns past the last repeat it
    for (std::int64_t j = 0; j < size_; ++j) tops.push_back(from.position(0, minimum(column + j, columns - 1)));
    const auto read_square = [&](const Value& row, const Value& present) {
      Values square;
      for (const Value& top : tops) {
        const Value place = top + row * from.row_stride;
        from.memory.prefetch(place + size_ * from.column_stride, 2);
        square.push_back(from.load_at(place + lane_ * from.row_stride, present));
      }
      transpose_subgroup(square);
      return square;
    };
    const Value whole = rows & -size_;
    loop(0, whole, size_, [&](const Value& row) {
      const Values square = read_square(row, true);
      for (std::size_t i = 0; i < square.size(); ++i) store(row + i, column, lane_, square[i], is_in_row);
    });
    if_(whole < rows, [&] {
      const Values square = read_square(whole, is_among(rows - whole));
      for (std::size_t i = 0; i + 1 < square.size(); ++i)
        if_(whole + i < rows, [&] { store(whole + i, column, lane_, square[i], is_in_row); });
    });
  });
}

}  // namespace weft::ops
