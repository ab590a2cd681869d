// Weft's side of sweep.py. It reads a case from each line, and answers with seconds and a sample of the result.
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <weft/nn.hpp>

#include "side.hpp"

using namespace weft;

namespace {

using X = const Array&;
using Operation = std::function<Array(X a, X b, const Axes& axes)>;

using Arrays = std::vector<Array>;

Array convolve(X a, X b, const Axes& stride) {
  return nn::convolve(a, b, {.stride = {stride[0]}, .padding = {b.shape()[-1] / 2}});
}

Array attention(X a, X b, const Axes& /*axes*/) { return nn::attention(a, b, b); }

Array dense(X a, X b, const Axes& /*axes*/) { return tanh(matmul(a, b)); }

Array layer_norm(X a, X b, const Axes& /*axes*/) {
  return nn::apply(nn::layer_norm(b.size()), a, {{"weight", b}, {"bias", b}}, {}).y;
}

Array cross_entropy_gradient(X a, X labels, const Axes& /*axes*/) {
  const auto [loss, found] = value_and_grad([&](X scores) { return nn::cross_entropy(scores, labels); }, a);
  loss.eval();
  return found;
}

/// Of the sum of the squares of `f`, by both operands. It gives the first one's.
Operation gradient(const Operation& f) {
  return [f](X a, X b, const Axes& axes) {
    const Tree found =
        value_and_grad([&](const Tree& p) { return sum(square(f(p["a"], p["b"], axes))); }, {{"a", a}, {"b", b}})
            .second;
    eval_together({found["a"], found["b"]});
    return found["a"];
  };
}

Array dense_jvp(X a, X b, const Axes& axes) {
  return jvp([&](const Arrays& in) { return Arrays{dense(in[0], in[1], axes)}; }, Arrays{a, b}, {a, b}).second[0];
}

Array per_example(X a, X b, const Axes& axes) {
  const auto of_one = [&](const Arrays& x) {
    return Arrays{value_and_grad([&](X w) { return sum(square(dense(x[0], w, axes))); }, b).second};
  };
  return vmap(of_one)({a})[0];
}

const std::map<std::string, Operation>& operations() {
  static const std::map<std::string, Operation> all{
      {"add", [](X a, X b, const Axes&) { return a + b; }},
      {"multiply", [](X a, X b, const Axes&) { return a * b; }},
      {"floor_divide", [](X a, X b, const Axes&) { return floor_divide(a, b); }},
      {"less", [](X a, X b, const Axes&) { return a < b; }},
      {"exp", [](X a, X, const Axes&) { return exp(a); }},
      {"sin", [](X a, X, const Axes&) { return sin(a); }},
      {"abs", [](X a, X, const Axes&) { return abs(a); }},
      {"copy", [](X a, X, const Axes&) { return a.copy(); }},
      {"to_f32", [](X a, X, const Axes&) { return a.astype(f32); }},
      {"blend", [](X a, X b, const Axes&) { return where(a > 0, a * b, a + b); }},
      {"concat", [](X a, X b, const Axes& axes) { return concat({a, b}, axes[0]); }},
      {"sum", [](X a, X, const Axes& axes) { return sum(a, axes); }},
      {"max", [](X a, X, const Axes& axes) { return max(a, axes); }},
      {"var", [](X a, X, const Axes& axes) { return var(a, axes); }},
      {"argmax", [](X a, X, const Axes& axes) { return argmax(a, axes[0]); }},
      {"cumsum", [](X a, X, const Axes& axes) { return cumulative_sum(a, axes[0]); }},
      {"sort", [](X a, X, const Axes& axes) { return sort(a, axes[0]); }},
      {"argsort", [](X a, X, const Axes& axes) { return argsort(a, axes[0]); }},
      {"softmax",
       [](X a, X, const Axes& axes) {
         const Array e = exp(a - max(a, axes, true));
         return e / sum(e, axes, true);
       }},
      {"take", [](X a, X b, const Axes& axes) { return take(a, b, axes[0]); }},
      {"matmul", [](X a, X b, const Axes&) { return matmul(a, b); }},
      {"convolve", convolve},
      {"convolve_gradient", gradient(convolve)},
      {"attention", attention},
      {"attention_gradient", gradient(attention)},
      {"dense_gradient", gradient(dense)},
      {"dense_jvp", dense_jvp},
      {"dense_per_example", per_example},
      {"softmax_gradient", gradient([](X a, X b, const Axes& axes) { return nn::softmax(a, axes[0]) * b; })},
      {"layer_norm", layer_norm},
      {"layer_norm_gradient", gradient(layer_norm)},
      {"cross_entropy_gradient", cross_entropy_gradient},
      {"var_gradient", gradient([](X a, X, const Axes& axes) { return var(a, axes); })}};
  return all;
}

template <class List>
List numbers(std::string text) {
  std::ranges::replace(text, 'x', ' ');
  std::istringstream words(text);
  List list;
  for (int number = 0; words >> number;) list.push_back(number);
  return list;
}

/// U(seed) of the README, computed on the device.
Array fractions(std::uint32_t seed, const Shape& shape) {
  Array h = arange(count(shape), u32) + seed * 0x9E3779B9U;
  h = (h ^ (h >> 16)) * 0x85EBCA6BU;
  h = (h ^ (h >> 13)) * 0xC2B2AE35U;
  return ((((h ^ (h >> 16)) >> 9).astype(f32) + 0.5) * 0x1p-23).reshape(shape);
}

Array elements(std::uint32_t seed, const Shape& shape, DType type) {
  const Array u = fractions(seed, shape);
  if (type == c64 || type == c128) return ((2 * u - 1) * std::complex(1.0, 0.5)).astype(type).eval();
  if (!isdtype(type, DTypeKind::integral)) return (2 * u - 1).astype(type).eval();
  return (((u * 0x1p24).astype(u64) * 0x9E3779B97F4A7C15U) | 1).astype(type).eval();
}

/// `text` is a shape, perhaps with a colon and a layout.
Array operand(std::uint32_t seed, const std::string& text, DType type, std::int64_t index_bound) {
  auto shape = numbers<Shape>(text);
  const int last = static_cast<int>(shape.size()) - 1;
  if (text.ends_with(":indices")) return floor(fractions(seed, shape) * index_bound).astype(i64).eval();
  if (text.ends_with(":reversed")) return flip(elements(seed, shape, type), last);
  if (text.ends_with(":transposed")) {
    std::swap(shape[last], shape[last - 1]);
    return elements(seed, shape, type).T();
  }
  if (!text.ends_with(":stepped")) return elements(seed, shape, type);
  shape.push_back(2);
  return elements(seed, shape, type).reshape({-1, 2})(all(), 0).reshape(numbers<Shape>(text));
}

/// The rule of `turn` in sweep.py.
double turn(const std::function<void()>& call) {
  const auto time = [&](long calls) {
    const double before = now();
    for (long i = 0; i < calls; ++i) call();
    default_device().synchronize();
    return now() - before;
  };
  long batch = 1;
  while (time(batch) < 0.002) batch *= 2;
  std::vector<double> times;
  for (const double start = now(); now() - start < 0.01;) times.push_back(time(batch) / batch);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// A case that is ready to be timed.
struct Prepared {
  std::function<void()> call;
  std::vector<double> sample;
};

Prepared prepare(const std::string& line) {
  const std::map<std::string, DType> types{{"u8", u8},   {"i16", i16}, {"i32", i32}, {"i64", i64},  {"f16", f16},
                                           {"f32", f32}, {"f64", f64}, {"c64", c64}, {"c128", c128}};
  std::string name, type, first, second, along;
  std::istringstream(line) >> name >> type >> first >> second >> along;
  const Operation& operation = operations().at(name);
  const auto axes = numbers<Axes>(along);
  const Array a = operand(1, first, types.at(type), 0);
  const Array b = second == "-" ? a : operand(2, second, a.dtype(), axes.empty() ? 0 : a.shape()[axes[0]]);
  const Array result = operation(a, b, axes).eval();
  const std::int64_t taken = std::min<std::int64_t>(result.size(), 64);
  const Array sample = take(result.reshape({-1}), floor_divide(arange(taken) * result.size(), taken), 0);
  return {[=] { operation(a, b, axes).eval(); }, real(sample).to_vector<double>()};
}

}  // namespace

int main() try {
  Prepared prepared;
  for (std::string line, last; std::getline(std::cin, line); last = line) {
    if (line != last) prepared = prepare(line);
    std::cout << turn(prepared.call);
    for (const double value : prepared.sample) std::cout << ' ' << value;
    std::cout << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
