#include "ops/linalg/tall_qr.hpp"

#include <weft/manipulation.hpp>

namespace weft::ops {
namespace {

/// The same on every device, so that the signs of r are too. The stack of triangles must be a small part of the work.
std::int64_t count_blocks(std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t least_height = 1024, least_aspect = 16;
  return std::max<std::int64_t>(rows / std::max(least_height, least_aspect * columns), 1);
}

Shape with_blocks(Shape batch, std::int64_t blocks) {
  if (blocks > 1) batch.push_back(blocks);
  return batch;
}

}  // namespace

TallQR::TallQR(std::string_view operation, const Array& x)
    : batch_(Matrices::of(x).batch()),
      rows_(x.shape()[-2]),
      columns_(x.shape()[-1]),
      blocks_(count_blocks(rows_, columns_)),
      height_(ceil_div(rows_, blocks_)),
      space_(operation, array::view_of(x).device(), x.dtype(), with_blocks(batch_, blocks_), height_) {
  const runtime::Lock lock = array::view_of(x).device().lock();
  const Matrices a = space_.allocate(columns_, height_).T(), r = space_.allocate(columns_, columns_).T();
  deal(x, a);
  r.array().assign(0);
  reflections_.emplace(space_, a, r);
  r_ = joined(r);
  if (blocks_ > 1) rest_ = std::make_unique<TallQR>(operation, r_);
}

Array TallQR::expand(const Array& z) const {
  const runtime::Lock lock = array::view_of(z).device().lock();
  const Array tops = rest_ ? rest_->expand(z) : z;
  const std::int64_t width = z.shape()[-1];
  const Matrices x = space_.allocate(height_, width);
  x.rows(0, columns_).array().assign(tops.reshape(with_matrix(x.batch(), columns_, width)));
  x.rows(columns_, height_).array().assign(0);
  reflections_->expand(x);
  return joined(x)(ellipsis, slice(0, rows_), all());
}

Array TallQR::project(const Array& b) const {
  const runtime::Lock lock = array::view_of(b).device().lock();
  const Matrices x = space_.allocate(height_, b.shape()[-1]);
  deal(b, x);
  reflections_->project(x);
  const Array tops = joined(x.rows(0, columns_));
  return rest_ ? rest_->project(tops) : tops;
}

void TallQR::deal(const Array& x, const Matrices& blocks) const {
  const Array all_blocks = blocks.array();
  if (blocks_ == 1) return all_blocks.assign(x);
  const std::int64_t whole = rows_ / height_, left = rows_ - whole * height_;
  const Array first = all_blocks(ellipsis, slice(0, whole), all(), all());
  first.assign(x(ellipsis, slice(0, whole * height_), all()).reshape(first.shape()));
  if (whole == blocks_) return;
  all_blocks(ellipsis, slice(whole, none), all(), all()).assign(0);
  all_blocks(ellipsis, whole, slice(0, left), all()).assign(x(ellipsis, slice(whole * height_, none), all()));
}

Array TallQR::joined(const Matrices& blocks) const {
  return blocks.array().reshape(with_matrix(batch_, blocks_ * blocks.rows(), blocks.columns()));
}

}  // namespace weft::ops
