#include "ops/gemm.hpp"

namespace weft::ops {
namespace {

BufferSlot buffer_of(Launch& launch, const array::View& view) {
  return launch.buffer(view.storage->buffer.block(), view.type);
}

WalkSlots walk_of(Launch& launch, const array::View& view, DType index) {
  return {launch, array::Walk::of(view.layout, view.layout.rank()), view.layout.rank(), index};
}

}  // namespace

ProductCode::ProductCode(Launch& launch, const Product& product)
    : index(std::max({array::index_type(product.a), array::index_type(product.b), array::index_type(product.c)})),
      m(launch.integer(product.m(), index)),
      n(launch.integer(product.n(), index)),
      k(launch.integer(product.k(), index)),
      work(product.c.layout.size() * std::min<std::int64_t>(product.k() / 4 + 4, 1 << 16)),
      batch_axes_(product.batch_axes()),
      meeting_(product.meeting),
      fuses_(launch.target().fuses(real_type(product.c.type))),
      batch_(launch, product.c.shape(), first_axes(batch_axes_), index),
      buffers_{buffer_of(launch, product.a), buffer_of(launch, product.b), buffer_of(launch, product.c)},
      walks_{walk_of(launch, product.a, index), walk_of(launch, product.b, index), walk_of(launch, product.c, index)} {
  launch.depends_on(meeting_);
}

std::array<ProductCode::Matrix, 3> ProductCode::matrices() const {
  Values coordinates(batch_axes_ + 2, trace::constant(0, index));
  batch_.unravel(group_id(2, index), coordinates);
  const auto matrix = [&](std::size_t i) {
    return Matrix{
        *buffers_[i], walks_[i].at(coordinates), *walks_[i].stride(batch_axes_), *walks_[i].stride(batch_axes_ + 1),
        meeting_,     buffers_[2].type};
  };
  return {matrix(0), matrix(1), matrix(2)};
}

}  // namespace weft::ops
