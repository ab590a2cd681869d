#include "ops/fft/axes.hpp"

#include <algorithm>

#include "base/types.hpp"
#include "ops/fft/cache.hpp"
#include "ops/fft/vendor.hpp"

namespace weft::ops::fourier {
namespace {

using array::View;
using array::view_of;
using Family = Transform::Family;
using Stages = std::span<const AxisTransform>;

std::int64_t parts_of(const View& view) { return is_complex(view.type) ? 2 : 1; }
std::int64_t bytes_of(const View& view) { return view.layout.size() * itemsize(view.type); }

/// Whether the two differ only along `axis`, so that each line overlaps none of the other view's but its own.
bool line_for_line(const View& a, const View& b, std::size_t axis) {
  const auto bytes = [](const View& view, std::int64_t elements) { return elements * itemsize(view.type); };
  if (a.storage != b.storage || bytes(a, a.layout.offset) != bytes(b, b.layout.offset)) return false;
  for (std::size_t i = 0; i < a.layout.rank(); ++i) {
    if (i != axis && a.shape()[i] > 1 && bytes(a, a.layout.strides[i]) != bytes(b, b.layout.strides[i])) return false;
  }
  // One line must lie within the other, in a view whose elements are all distinct.
  const View& longer = bytes(a, a.shape()[axis]) > bytes(b, b.shape()[axis]) ? a : b;
  const auto stride = [&](const View& view) { return view.shape()[axis] == 1 ? 1 : view.layout.strides[axis]; };
  const bool nested = stride(a) == stride(b) && (a.type == b.type || stride(a) == 1);
  return nested && (a.type == b.type || longer.writable);
}

/// A view, and whether it is too large for a core's cache or a piece of one that is.
struct Operand {
  View view;
  bool far;

  explicit Operand(View whole) : view(std::move(whole)), far(is_far(view.device().target, bytes_of(view))) {}

  Operand piece(std::size_t axis, std::int64_t first, std::int64_t count) const {
    Operand result = *this;
    result.view.layout.offset += first * view.layout.strides[axis];
    result.view.layout.shape[axis] = count;
    return result;
  }

  Side side(std::size_t axis, bool as_complex) const {
    const std::int64_t parts = parts_of(view), stride = view.shape()[axis] == 1 ? 1 : view.layout.strides[axis] * parts;
    const runtime::Block block = view.storage->buffer.block();
    if (as_complex && parts == 2) return {block, view.layout.offset * parts, stride, 1, far};
    return {block, view.layout.offset * parts, 2 * stride, stride, far};
  }
};

class Runner {
 public:
  Runner(const Job& job, DeviceState& device) : job_(job), device_(device) {}

  /// Neighbouring stages that leave the outermost axis alone are done together, a few slabs at a time.
  void run(const Operand& out, const Operand& x, const Operand& middle) {
    const Stages all(job_.along.data(), job_.along.size());
    const std::optional<std::size_t> outer = slab_axis(middle);
    // Slabs depend on the number of threads, so how each stage rounds is settled for the whole array.
    for (std::size_t i = 0; all.size() > 1 && i < all.size(); ++i) {
      const Lines whole = lines_of(all[i], i + 1 == all.size() ? out : middle, i == 0 ? x : middle, false);
      methods_.push_back(Method::choose(whole.merged(), all[i].transform));
    }
    const auto crosses = [&](const AxisTransform& stage) { return !outer || stage.axis == *outer; };
    for (auto first = all.begin() + static_cast<std::ptrdiff_t>(transform_axes_by_vendor(middle.view, x.view, job_));
         first != all.end();) {
      const auto end = crosses(*first) ? first + 1 : std::find_if(first, all.end(), crosses);
      const Operand &from = first == all.begin() ? x : middle, &to = end == all.end() ? out : middle;
      const bool overlaps = array::may_overlap(from.view, to.view);
      const std::size_t axis = (first->transform.family == Family::from_real ? *first : end[-1]).axis;
      Array copy;
      if (overlaps && !line_for_line(from.view, to.view, axis)) copy = array::make_array(from.view).copy().eval();
      const Operand source = copy.has_value() ? Operand(view_of(copy)) : from;
      if (end - first == 1) {
        stage(*first, to, source, overlaps && !copy.has_value());
      } else {
        by_slabs({first, end}, to, source, middle.view, *outer);
      }
      first = end;
    }
  }

 private:
  /// The axis with the longest steps, if this is a CPU whose cache holds a slab across it but not the whole array.
  std::optional<std::size_t> slab_axis(const Operand& middle) const {
    const array::Layout& layout = middle.view.layout;
    const Target& target = device_.target;
    if (!target.is_cpu || bytes_of(middle.view) <= target.cores * target.cache_bytes[1]) return std::nullopt;
    // An axis that is not transformed serves for all the stages.
    const auto merit = [&](std::size_t axis) {
      const std::int64_t slab = bytes_of(middle.view) / layout.shape[axis];
      const bool fits = slab <= std::min(target.cache_bytes[2], bytes_of(middle.view)) / 4;
      const bool dense = std::abs(layout.strides[axis]) * itemsize(middle.view.type) < 512;
      const bool free = std::ranges::count(job_.along, axis, &AxisTransform::axis) == 0;
      return std::tuple(fits && !dense, free, std::abs(layout.strides[axis]));
    };
    std::size_t best = 0;
    for (std::size_t axis = 1; axis < layout.rank(); ++axis) best = merit(axis) > merit(best) ? axis : best;
    return std::get<0>(merit(best)) ? std::optional(best) : std::nullopt;
  }

  /// Memory is read once and written once. In between, the slabs lie in a workspace with aligned rows.
  void by_slabs(Stages stages, const Operand& to, const Operand& from, const View& like, std::size_t outer) const {
    const Target& target = device_.target;
    const std::int64_t extent = like.shape()[outer];
    const std::int64_t room = std::min(target.cores * target.cache_bytes[1] * 5 / 8, bytes_of(like) / 4);
    // Threads that shared a slab would pass half of it between their caches at each stage.
    const std::int64_t slab = bytes_of(like) / extent;
    const bool one_each = target.cores * slab <= std::min(target.cache_bytes[2] / 2, bytes_of(like) / 4);
    const std::int64_t least = one_each ? target.cores : 1;
    const std::int64_t each = std::clamp<std::int64_t>(room / slab / least * least, least, extent);
    array::Layout layout{like.shape(), like.shape()};
    layout.shape[outer] = each;
    Axes order;
    for (std::size_t axis = 0; axis < layout.rank(); ++axis) order.push_back(static_cast<int>(axis));
    std::ranges::sort(order, {}, [&](int axis) {
      const auto i = static_cast<std::size_t>(axis);
      return std::tuple(i == outer, layout.shape[i] == 1, std::abs(like.layout.strides[i]));
    });
    const std::int64_t item = itemsize(like.type);
    std::int64_t size = 1;
    for (const int axis : order) {
      layout.strides[static_cast<std::size_t>(axis)] = size;
      size *= layout.shape[static_cast<std::size_t>(axis)];
      // An odd number of cache lines, so that a column falls in all of the cache's sets.
      if (axis == order[0] && size * item >= 512) size = (ceil_div(size * item, 64) | 1) * 64 / item;
    }
    Operand held({view_of(workspace(device_, Workspace::block, size * item)).storage, layout, like.type, true});
    held.far = bytes_of(held.view) > target.cores * target.cache_bytes[1];

    for (std::int64_t first = 0; first < extent; first += each) {
      const std::int64_t count = std::min(each, extent - first);
      const Operand slabs = held.piece(outer, 0, count);
      stage(stages.front(), slabs, from.piece(outer, first, count), false);
      for (const AxisTransform& inner : stages.subspan(1, stages.size() - 2)) stage(inner, slabs, slabs, true);
      stage(stages.back(), to.piece(outer, first, count), slabs, false);
    }
  }

  void stage(const AxisTransform& stage, const Operand& to, const Operand& from, bool in_place) const {
    const auto place = static_cast<std::size_t>(&stage - job_.along.data());
    transform_lines(lines_of(stage, to, from, in_place), stage.transform, Use::often,
                    methods_.empty() ? std::nullopt : std::optional(methods_[place]));
  }

  Lines lines_of(const AxisTransform& stage, const Operand& to, const Operand& from, bool in_place) const {
    const Family family = stage.transform.family;
    const bool fourier = !stage.transform.is_trigonometric();
    Lines lines{&device_, real_type(to.view.type), from.side(stage.axis, fourier), to.side(stage.axis, fourier), {},
                in_place};
    const array::Layout &in = from.view.layout, &out = to.view.layout;
    for (std::size_t axis = 0; axis < in.rank(); ++axis) {
      if (axis != stage.axis)
        lines.axes.push_back(
            {in.shape[axis], in.strides[axis] * parts_of(from.view), out.strides[axis] * parts_of(to.view)});
    }
    if (!fourier && is_complex(to.view.type)) lines.axes.push_back({2, 1, 1});
    lines.conjugate_in = family == Family::to_real ? !job_.backward : family == Family::complex && job_.backward;
    lines.conjugate_out = (family == Family::complex || family == Family::from_real) && job_.backward;
    if (&stage == &job_.along.back()) lines.scale = job_.scale;
    return lines;
  }

  const Job& job_;
  DeviceState& device_;
  SmallVector<Method, 4> methods_;  // of each stage, if there are several
};

}  // namespace

void transform_axes(const Array& out, const Array& x, const Array& middle, Job job) {
  const View& between = view_of(middle);
  // From the real end, the axes go from the densest to the outermost.
  const bool to_real = job.along.back().transform.family == Family::to_real;
  std::ranges::sort(job.along, {}, [&](const AxisTransform& each) {
    const Family family = each.transform.family;
    const bool is_real = family == Family::from_real || family == Family::to_real;
    return std::pair(!is_real, std::abs(between.layout.strides[each.axis]));
  });
  if (to_real) std::ranges::reverse(job.along);
  Runner(job, between.device()).run(Operand(view_of(out)), Operand(view_of(x)), Operand(between));
}

}  // namespace weft::ops::fourier
