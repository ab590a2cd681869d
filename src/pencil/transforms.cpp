#include "pencil/transforms.hpp"

#include <algorithm>
#include <array>
#include <weft/fft.hpp>

#include "pencil/text.hpp"

namespace weft::pencil {
namespace {

struct Kind {
  std::string_view name;
  int type = 0;  // of a cosine or sine transform
  /// Mode k of such a transform has k + shift half waves on the domain.
  double shift = 0;
};

const Kind& kind_of(Transform transform) {
  static constexpr std::array<Kind, 11> kinds{{{"none"},
                                               {"fft"},
                                               {"rfft"},
                                               {"dct1", 1, 0},
                                               {"dct2", 2, 0},
                                               {"dct3", 3, 0.5},
                                               {"dct4", 4, 0.5},
                                               {"dst1", 1, 1},
                                               {"dst2", 2, 1},
                                               {"dst3", 3, 0.5},
                                               {"dst4", 4, 0.5}}};
  const auto index = static_cast<std::size_t>(transform);
  if (index >= kinds.size()) refuse<ValueError>("Plan: ", static_cast<int>(transform), " is no Transform");
  return kinds[index];
}

}  // namespace

std::string describe(const std::vector<Transform>& transforms) {
  std::string names;
  for (const Transform transform : transforms) names.append(names.empty() ? "" : ", ").append(kind_of(transform).name);
  return "[" + names + "]";
}

double wavenumber(Transform transform, std::int64_t k, std::int64_t n, double length) {
  const Kind& kind = kind_of(transform);
  if (kind.type != 0) return (static_cast<double>(k) + kind.shift) * (std::numbers::pi / length);
  const std::int64_t waves = transform == Transform::fft && 2 * k >= n ? k - n : k;
  return static_cast<double>(waves) * (2 * std::numbers::pi / length);
}

AdjointWeights adjoint_weights(Transform transform, std::int64_t index, std::int64_t n) {
  const auto size = static_cast<double>(n);
  const double first = index == 0 ? 2 : 1, last = index == n - 1 ? 2 : 1;
  switch (transform) {
      // clang-format off
    case Transform::none: return {1, 1};
    case Transform::fft: return {1, size};
    case Transform::rfft: return {1, index == 0 || 2 * index == n ? size : size / 2};
    case Transform::dct1: return {1 / (first * last), 2 * (size - 1) * first * last};
    case Transform::dct2: return {1, 2 * size * first};
    case Transform::dst2: return {1, 2 * size * last};
    case Transform::dct3: return {1 / first, 2 * size};
    case Transform::dst3: return {1 / last, 2 * size};
    case Transform::dst1: return {1, 2 * (size + 1)};
    default: return {1, 2 * size};
      // clang-format on
  }
}

LocalTransform::LocalTransform(const std::vector<Transform>& transforms, const Axes& axes, Direction direction)
    : direction_(direction) {
  for (const int axis : axes) {
    const Transform transform = transforms[axis];
    halves_ = halves_ || transform == Transform::rfft;
    if (kind_of(transform).type == 0) {
      fourier_axes_.push_back(axis);
      continue;
    }
    const auto same = std::ranges::find(real_to_real_, transform, &std::pair<Transform, Axes>::first);
    (same != real_to_real_.end() ? *same : real_to_real_.emplace_back(transform, Axes())).second.push_back(axis);
  }
}

void LocalTransform::fourier(const Array& target, const Array& source) const {
  const bool forward = direction_ == Direction::forward;
  if (halves_ && forward) return fft::rfftn_into(target, source, fourier_axes_);
  if (halves_) return fft::irfftn_into(target, source, fourier_axes_, fft::Norm::backward, source);

  const auto complex_transform = [&](const Array& to, const Array& from) {
    if (!fourier_axes_.empty())
      (forward ? fft::fftn_into : fft::ifftn_into)(to, from, fourier_axes_, fft::Norm::backward);
  };
  if (target.dtype() == source.dtype()) return complex_transform(target, source);
  if (forward) {
    target.assign(source);
    complex_transform(target, target);
  } else {
    complex_transform(source, source);
    target.assign(real(source));
  }
}

void LocalTransform::operator()(const Array& target, const Array& source) const {
  if (target.size() == 0) return;
  // Transforms along different axes commute, so in both directions the one that may change the type goes first.
  bool written = !fourier_axes_.empty() || target.dtype() != source.dtype();
  if (written) fourier(target, source);
  const bool forward = direction_ == Direction::forward;
  for (const auto& [transform, axes] : real_to_real_) {
    const auto cosine = forward ? fft::dctn_into : fft::idctn_into, sine = forward ? fft::dstn_into : fft::idstn_into;
    const auto run = transform <= Transform::dct4 ? cosine : sine;
    run(target, std::exchange(written, true) ? target : source, kind_of(transform).type, axes, fft::Norm::backward);
  }
  if (!written && !shares_memory(target, source)) target.assign(source);
}

}  // namespace weft::pencil
