// Where the windows of a convolution or of a pooling lie.
#include <weft/detail/networks.hpp>

#include "base/shapes.hpp"
#include "base/text.hpp"

namespace weft::detail {

Shape for_each_axis(std::string_view name, std::string_view what, const Shape& given, std::size_t rank,
                    std::int64_t otherwise, std::int64_t least) {
  constexpr std::int64_t most = 1 << 30;  // so that no product of two overflows
  if (given.size() > 1 && given.size() != rank)
    fail<ValueError>(name, ": the ", what, " ", given, " needs one number, or one for each of ", rank, " axes");
  for (const std::int64_t each : given) {
    if (each < least || each > most)
      fail<ValueError>(name, ": the ", what, " must be from ", least, " to 2^30, not ", given);
  }
  return given.size() == rank ? given : Shape(rank, given.empty() ? otherwise : given[0]);
}

Windows Windows::of(std::string_view name, const Shape& size, const Shape& stride, const Shape& padding,
                    const Shape& dilation) {
  const std::size_t rank = size.size();
  const Shape sizes = for_each_axis(name, "window", size, rank, 1, 1);
  const Shape strides = for_each_axis(name, "stride", stride, rank, 1, 1);
  const Shape paddings = for_each_axis(name, "padding", padding, rank, 0, 0);
  const Shape dilations = for_each_axis(name, "dilation", dilation, rank, 1, 1);
  Windows windows;
  for (std::size_t i = 0; i < rank; ++i)
    windows.axes.push_back({0, sizes[i], 0, strides[i], dilations[i], paddings[i]});
  return windows;
}

void Windows::fit(std::string_view name, const Shape& given, bool rounds_up) {
  const auto* extent = given.end() - axes.size();
  for (WindowAxis& axis : axes) {
    axis.input = *extent++;
    const std::int64_t room = axis.input + 2 * axis.before - axis.span();
    if (room + (rounds_up ? axis.stride - 1 : 0) < 0) {
      fail<ShapeError>(name, ": a window of ", shape({}, &WindowAxis::size), " with dilation ",
                       shape({}, &WindowAxis::dilation), " is larger than an input of shape ", given, " with padding ",
                       shape({}, &WindowAxis::before));
    }
    axis.count = (rounds_up ? ceil_div(room, axis.stride) : room / axis.stride) + 1;
    if (rounds_up && (axis.count - 1) * axis.stride >= axis.input + axis.before) --axis.count;
  }
}

Shape Windows::shape(Shape leading, std::int64_t WindowAxis::* number) const {
  for (const WindowAxis& axis : axes) leading.push_back(axis.*number);
  return leading;
}

void Windows::append_to(Shape& numbers) const {
  for (const WindowAxis& axis : axes) {
    for (const std::int64_t each : {axis.input, axis.size, axis.count, axis.stride, axis.dilation, axis.before})
      numbers.push_back(each);
  }
}

Windows Windows::from(const Shape& numbers, std::size_t skipped) {
  Windows windows;
  for (const auto* next = numbers.begin() + skipped; next != numbers.end(); next += 6)
    windows.axes.push_back({next[0], next[1], next[2], next[3], next[4], next[5]});
  return windows;
}

}  // namespace weft::detail
