// Batches of matrices, as the host cuts them into blocks and as a kernel is given them.
#pragma once

#include <initializer_list>

#include "array/storage.hpp"
#include "schedule/indexing.hpp"

namespace weft::ops {

/// A view whose last two axes are matrices. Whoever launches a kernel on it has computed its storage.
struct Matrices {
  array::View view;
  bool conjugated = false;

  static Matrices of(const Array& x) { return {array::view_of(x)}; }
  /// Without the conjugation.
  Array array() const { return array::make_array(view); }

  runtime::DeviceState& device() const { return view.device(); }
  std::size_t batch_axes() const { return view.layout.rank() - 2; }
  Shape batch() const { return {view.shape().begin(), view.shape().end() - 2}; }
  std::int64_t count() const;
  std::int64_t rows() const { return view.shape()[batch_axes()]; }
  std::int64_t columns() const { return view.shape().back(); }
  std::int64_t row_stride() const { return view.layout.strides[batch_axes()]; }
  std::int64_t column_stride() const { return view.layout.strides.back(); }

  /// Whether the elements of a row, or of a column, are neighbours in memory.
  bool has_dense_rows() const { return columns() == 1 || column_stride() == 1; }
  bool has_dense_columns() const { return rows() == 1 || row_stride() == 1; }
  /// Whether those at one place of successive matrices are. A work item then takes a whole matrix.
  bool is_interleaved() const { return batch_axes() == 1 && view.layout.strides[0] == 1; }

  /// Rows from `top` up to but without `bottom`, and columns likewise.
  Matrices block(std::int64_t top, std::int64_t bottom, std::int64_t left, std::int64_t right) const;
  Matrices rows(std::int64_t top, std::int64_t bottom) const { return block(top, bottom, 0, columns()); }
  Matrices columns(std::int64_t left, std::int64_t right) const { return block(0, rows(), left, right); }

  void transpose();
  Matrices T() const;
  /// The conjugate transpose.
  Matrices H() const;
  /// With the rows in reverse order.
  Matrices upside_down() const;
};

Shape with_matrix(Shape batch, std::int64_t rows, std::int64_t columns);

/// Leaves operands whose batch axes are alike with as few of them as keep their matrices in step.
void merge_batches(std::initializer_list<Matrices*> operands);

/// The type in which a kernel indexes all of these.
DType index_type(std::initializer_list<const Matrices*> operands);

/// In a kernel: one matrix.
struct Matrix {
  trace::Memory memory;
  Value offset, row_stride, column_stride;
  /// Set where the stride is known to be 1 or -1.
  bool dense_rows, dense_columns;
  /// A load converts to `meeting` and then to `type`.
  DType meeting, type;
  bool conjugated = false;

  /// In local memory, with rows `pitch` apart.
  static Matrix local(std::int64_t rows, std::int64_t pitch, DType type, DType index);

  Value position(const Value& row, const Value& column) const {
    return offset + row * row_stride + column * column_stride;
  }
  /// 0 where it is not `present`.
  Value load_at(const Value& place, const Value& present = true) const;
  Value load(const Value& row, const Value& column, const Value& present = true) const {
    return load_at(position(row, column), present);
  }
  void store(const Value& row, const Value& column, const Value& value, const Value& present = true) const {
    memory.store(position(row, column), value, present);
  }

  /// The part that starts at this element.
  Matrix from(const Value& row, const Value& column) const;
  Matrix T() const;
};

/// Matrices as a kernel is given them.
class MatrixSlots {
 public:
  MatrixSlots(Launch& launch, const Matrices& matrices, DType index);

  /// In the body: the matrix at these coordinates of the batch.
  Matrix at(const Values& batch) const;

 private:
  BufferSlot buffer_;
  NumberSlot offset_;
  SmallVector<NumberSlot, 4> strides_;
  bool conjugated_;
};

/// The batch axes that all the operands of a kernel have.
class BatchSlots {
 public:
  BatchSlots(Launch& launch, const Matrices& like, DType index)
      : rank_(like.batch_axes()), axes_(launch, like.view.shape(), first_axes(rank_), index) {}

  std::int64_t count() const { return axes_.count(); }
  /// In the body.
  Values coordinates(const Value& flat) const;

 private:
  std::size_t rank_;
  FlatAxes axes_;
};

}  // namespace weft::ops
