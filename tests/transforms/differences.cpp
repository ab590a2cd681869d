#include "transforms/differences.hpp"

#include <complex>
#include <limits>
#include <random>

#include "array/storage.hpp"
#include "base/types.hpp"

namespace weft::test {
namespace {

using Numbers = std::vector<std::complex<double>>;

Numbers random_numbers(std::int64_t count, int seed, DType type, double low = -1, double high = 1) {
  std::mt19937 engine(static_cast<unsigned>(seed));
  const auto next = [&] { return low + (high - low) * static_cast<double>(engine()) / 0x1p32; };
  Numbers numbers(static_cast<std::size_t>(count));
  for (std::complex<double>& each : numbers) each = {next(), is_complex(type) ? next() : 0};
  return numbers;
}

Array on_device(const Numbers& numbers, const Shape& shape, DType type) {
  if (type == c128) return asarray(numbers, shape);
  std::vector<double> reals;
  for (const std::complex<double>& each : numbers) reals.push_back(each.real());
  return array_of(reals, shape, type);
}

/// The elements of a view, picked on the host, so that reading one compiles nothing.
Numbers on_host(const Array& x) {
  const array::View& view = array::view_of(x);
  if (x.size() == 0) return {};
  const Numbers all =
      array::with_layout(view, array::Layout::row_major({view.layout.highest() + 1})).to_vector<std::complex<double>>();
  Numbers numbers;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    std::int64_t place = view.layout.offset, rest = i;
    for (std::size_t axis = view.layout.rank(); axis-- > 0; rest /= view.shape()[axis])
      place += rest % view.shape()[axis] * view.layout.strides[axis];
    numbers.push_back(all[static_cast<std::size_t>(place)]);
  }
  return numbers;
}

Array spread(const Numbers& numbers, const Shape& shape, DType type) {
  Numbers wide(2 * numbers.size() + 1);
  for (std::size_t i = 0; i < numbers.size(); ++i) wide[wide.size() - 2 - 2 * i] = numbers[i];
  return on_device(wide, {wide.size()}, type)(slice(-2, 0, -2)).reshape(shape);
}

double dot(const Numbers& a, const Numbers& b) {
  double total = 0;
  for (std::size_t i = 0; i < a.size(); ++i) total += (std::conj(a[i]) * b.at(i)).real();
  return total;
}

}  // namespace

Array strided(const Shape& shape, int seed, DType type, double low, double high) {
  return spread(random_numbers(element_count(shape), seed, type, low, high), shape, type);
}

double distance(const Array& found, const Array& expected) {
  if (found.shape() != expected.shape()) return std::numeric_limits<double>::infinity();
  const Numbers a = on_host(found), b = on_host(expected);
  double most = 0, scale = 1;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double apart = std::abs(a[i] - b[i]);
    most = std::isnan(apart) ? std::numeric_limits<double>::infinity() : std::max(most, apart);
    scale = std::max(scale, std::abs(b[i]));
  }
  return most / scale;
}

testing::AssertionResult matches_differences(const ArrayFunction& f, const Arrays& inputs) {
  const auto [outputs, pullback] = vjp(f, inputs);
  Arrays cotangents;
  for (const Array& y : outputs) {
    const int seed = 100 + static_cast<int>(cotangents.size());
    cotangents.push_back(is_inexact(y.dtype()) ? strided(y.shape(), seed, y.dtype()) : Array());
  }
  const Arrays gradients = pullback(cotangents);

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Array& x = inputs[i];
    if (gradients[i].shape() != x.shape() || gradients[i].dtype() != x.dtype())
      return testing::AssertionFailure() << "the gradient for input " << i << " has another shape or type";
    if (!is_inexact(x.dtype())) continue;
    const Numbers direction = random_numbers(x.size(), 200 + static_cast<int>(i), x.dtype());
    const auto moved_by = [&](double step) {
      Numbers numbers = on_host(x);
      for (std::size_t k = 0; k < numbers.size(); ++k) numbers[k] += step * direction[k];
      Arrays moved = inputs;
      moved[i] = spread(numbers, x.shape(), x.dtype());
      const Arrays results = f(moved);
      double total = 0;
      for (std::size_t k = 0; k < results.size(); ++k)
        total += cotangents[k].has_value() ? dot(on_host(cotangents[k]), on_host(results[k])) : 0;
      return total;
    };
    constexpr double step = 1e-6;
    const double expected = (moved_by(step) - moved_by(-step)) / (2 * step),
                 found = dot(on_host(gradients[i]), direction);
    if (!(std::abs(found - expected) <= 1e-6 * std::max(std::abs(expected), 1.0)))
      return testing::AssertionFailure() << "along input " << i << " the slope is " << expected << ", not " << found;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_differences_forward(const ArrayFunction& f, const Arrays& inputs) {
  Arrays directions;
  for (const Array& x : inputs)
    directions.push_back(
        is_inexact(x.dtype()) ? strided(x.shape(), 300 + static_cast<int>(directions.size()), x.dtype()) : Array());
  const auto moved_by = [&](double step) {
    Arrays moved = inputs;
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (!directions[i].has_value()) continue;
      Numbers numbers = on_host(inputs[i]);
      const Numbers direction = on_host(directions[i]);
      for (std::size_t k = 0; k < numbers.size(); ++k) numbers[k] += step * direction[k];
      moved[i] = spread(numbers, inputs[i].shape(), inputs[i].dtype());
    }
    return f(moved);
  };
  constexpr double step = 1e-6;
  const Arrays ahead = moved_by(step), behind = moved_by(-step);
  const auto [outputs, slopes] = jvp(f, inputs, directions);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (slopes[i].dtype() != outputs[i].dtype())
      return testing::AssertionFailure() << "tangent " << i << " has another type";
    if (!is_inexact(outputs[i].dtype())) continue;
    Numbers expected = on_host(ahead[i]);
    const Numbers other = on_host(behind[i]);
    for (std::size_t k = 0; k < expected.size(); ++k) expected[k] = (expected[k] - other[k]) / (2 * step);
    const double apart = distance(slopes[i], on_device(expected, outputs[i].shape(), c128));
    if (!(apart <= 1e-6)) return testing::AssertionFailure() << "tangent " << i << " is off by " << apart;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_a_loop(const ArrayFunction& f, const std::vector<Arrays>& examples,
                                        const std::vector<bool>& batched) {
  Arrays inputs = examples[0];
  std::vector<std::optional<int>> axes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!batched[i]) continue;
    Arrays each;
    for (const Arrays& example : examples) each.push_back(example[i]);
    inputs[i] = stack(each, *(axes[i] = i % 2 == 0 ? 0 : -1));
  }
  const Arrays found = vmap(f, axes)(inputs);
  for (std::size_t position = 0; position < examples.size(); ++position) {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = examples[batched[i] ? position : 0][i];
    const Arrays expected = f(inputs);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double apart = distance(found.at(i)(position), expected[i]);
      if (found[i].dtype() != expected[i].dtype() || !(apart <= 1e-11))
        return testing::AssertionFailure() << "result " << i << " of example " << position << " is off by " << apart;
    }
  }
  return testing::AssertionSuccess();
}

ArrayFunction gradient_of(const ArrayFunction& f) {
  return [f](const Arrays& inputs) {
    const auto [outputs, pullback] = vjp(f, inputs);
    return pullback(outputs);
  };
}

}  // namespace weft::test
