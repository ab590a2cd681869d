// Operations whose results are rounded. Each is followed by a coarse rounding, in the same pending graph, which gives
// the model's very numbers unless one lies close to a step. Accuracy is the business of other tests.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "array/operations.hpp"

namespace weft::test::twin {
namespace {

constexpr double reach = 64, bias = 0.37;  // which keeps the steps away from simple fractions

/// Multiples of 1/4 in f32, with 0 for NaN.
Twin coarse(Elements values, const Shape& shape, const std::function<Array()>& compute) {
  for (Element& each : values) {
    const double number = each.real() + 2 * each.imag(), scaled = 4 * std::clamp(number, -reach, reach) + bias;
    require(!(std::abs(scaled - std::round(scaled)) < 2e-3));
    each = std::isnan(number) ? 0 : std::floor(scaled) / 4;
  }
  const Array result = compute();
  const Array y = (is_complex(result.dtype()) ? real(result) + 2 * imag(result) : result).astype(f32);
  return {Model(values, shape, f32), where(isnan(y), 0, floor(4 * clip(y, -reach, reach) + bias) / 4)};
}

/// Numbers that are computed on in 32 bits at least, and whose sums keep their fractions.
Elements moderate(const Model& x) {
  require(x.type != boolean && !is_half(x.type));
  Elements values = exact(x.values());
  for (const Element each : values) require(std::abs(each) <= 128);
  return values;
}

/// Adding 0 turns -0 into 0: the models do not follow the sign of a zero.
Operation function(std::string_view name, Array (*real)(const Array&, const Array&),
                   double (*modelled)(double, double)) {
  return {name, [=](Choices& choose, const Twin& x) {
            const Twin y = converted(choose.fitting(x.shape()), x.type() == f64 ? f64 : f32);
            require(!is_complex(x.type()));
            Elements values = moderate(x.model);
            std::ranges::transform(values, moderate(y.model.broadcast(x.shape())), values.begin(),
                                   [&](Element a, Element b) { return modelled(a.real() + 0.0, b.real() + 0.0); });
            return coarse(values, x.shape(), [&] { return real(x.array + 0, y.array + 0); });
          }};
}

Operation statistic(std::string_view name, Array (*real)(const Array&, int), Element (*modelled)(const Elements&)) {
  return {name, [=](Choices& choose, const Twin& x) {
            const int axis = choose.axis_of(x);
            moderate(x.model);
            const Model model =
                x.model.along(axis, 1, c128, [&](const Elements& line) { return Elements{modelled(line)}; });
            return coarse(model.values(), model.shape, [&] { return real(x.array, axis); });
          }};
}

Element average(const Elements& x) { return std::reduce(x.begin(), x.end()) / static_cast<double>(x.size()); }

double squares_about(const Elements& x, Element centre) {
  return std::accumulate(x.begin(), x.end(), 0.0,
                         [&](double sum, Element each) { return sum + std::norm(each - centre); });
}

double variance(const Elements& x) { return squares_about(x, average(x)) / static_cast<double>(x.size()); }

/// A number for each matrix. They are so small, and their elements too, that little cancels.
Operation of_matrices(std::string_view name, Array (*real)(const Array&), Element (*modelled)(const Elements&, int)) {
  return {name, [=](Choices& /*choose*/, const Twin& given) {
            const Twin x = squares(given, 3);
            const Elements elements = moderate(x.model);
            const auto order = static_cast<int>(x.shape().back());
            require(order > 0 && std::ranges::all_of(elements, [](Element each) { return std::abs(each) < 5; }));
            Elements values;
            for (auto first = elements.begin(); first != elements.end(); first += order * order)
              values.push_back(modelled(Elements(first, first + order * order), order));
            return coarse(values, Shape(x.shape().begin(), x.shape().end() - 2), [&] { return real(x.array); });
          }};
}

/// By cofactors along the first row.
Element determinant(const Elements& x, int order) {
  if (order == 1) return x[0];
  Element total = 0;
  for (int column = 0; column < order; ++column) {
    Elements rest;
    for (int i = order; i < order * order; ++i) {
      if (i % order != column) rest.push_back(x[i]);
    }
    total += (column % 2 == 0 ? x[column] : -x[column]) * determinant(rest, order - 1);
  }
  return total;
}

Array through_slogdet(const Array& x) {
  const SlogdetResult parts = slogdet(x);
  return parts.sign * exp(parts.logabsdet);
}

Element frobenius_norm(const Elements& x, int /*order*/) { return std::sqrt(squares_about(x, 0)); }

Element first_element(const Elements& x, int /*order*/) { return x[0]; }

/// The first element of each matrix, put together from its factors. So are the next ones.
Array through_svd(const Array& x) {
  const SVDResult factors = svd(x);
  return sum(factors.u(ellipsis, 0, all()) * factors.s * factors.vh(ellipsis, 0), -1);
}

Array through_eigh(const Array& x) {
  const EighResult pairs = eigh(x);
  return sum(pairs.eigenvalues * square(abs(pairs.eigenvectors(ellipsis, 0, all()))), -1);
}

Array through_eig(const Array& x) {
  const EigResult pairs = eig(x);
  const Array residual = matmul(x, pairs.eigenvectors) - pairs.eigenvectors * expand_dims(pairs.eigenvalues, -2);
  return x(ellipsis, 0, 0) * matrix_norm(pairs.eigenvectors(ellipsis, slice(0, 1))) + matrix_norm(residual);
}

/// Its diagonal dominates, so it has full rank.
Array dominant(const Array& x) { return x + 20 * eye(x.shape().back()); }

Array through_pinv(const Array& x) { return matmul(pinv(dominant(x)), matmul(dominant(x), x))(ellipsis, 0, 0); }

Element real_trace(const Elements& x, int order) {
  double total = 0;
  for (int i = 0; i < order * order; i += order + 1) total += x[i].real();
  return total;
}

Element largest_column_sum(const Elements& x, int order) {
  std::vector<double> sums(order);
  for (int i = 0; i < order * order; ++i) sums[i % order] += std::abs(x[i]);
  return std::ranges::max(sums);
}

/// Uniform or normal numbers in the shape of `x`, as docs/arrays.md defines them, through each way to ask for them.
Twin floats(Choices& choose, const Twin& x) {
  const std::uint32_t seed = choose.dice.between(0, 99);
  const bool normal = choose.dice.one_in(2), in_block = choose.dice.one_in(2), keyed = choose.dice.one_in(2);
  const std::int64_t size = x.model.size(), skipped = in_block ? choose.dice.between(0, 5) : 0;
  Elements values;
  for (std::int64_t i = skipped; i < skipped + size; ++i) {
    const auto fraction = [&](std::int64_t word) { return (drawn(seed, 0, i / 4)[word] >> 8) * 0x1p-24; };
    const double radius = std::sqrt(-2 * std::log(1 - fraction(i & 2))), turn = fraction((i & 2) + 1);
    values.emplace_back(!normal ? fraction(i % 4)
                                : radius * std::cos(2 * std::numbers::pi * (i % 2 == 0 ? turn : turn - 0.25)));
  }
  return coarse(values, x.shape(), [&] {
    Rng rng(seed);
    const Shape whole{skipped + size + 1};
    if (in_block && normal) return rng.normal_block(whole, {skipped}, {size}).reshape(x.shape());
    if (in_block) return rng.uniform_block(whole, {skipped}, {size}).reshape(x.shape());
    if (normal) return rng.normal(x.shape());
    return keyed ? keyed_uniform(asarray<std::uint32_t>({0, 0, seed, 0}), x.shape()) : rng.uniform(x.shape());
  });
}

Twin frequencies(Choices& choose, const Twin& /*x*/) {
  const int n = choose.dice.between(1, 9);
  const bool half = choose.dice.one_in(2);
  Elements values;
  for (int k = 0; k < (half ? n / 2 + 1 : n); ++k) values.emplace_back(8.0 * (half || 2 * k < n ? k : k - n) / n);
  return coarse(values, {values.size()}, [&] { return half ? fft::rfftfreq(n, 0.125) : fft::fftfreq(n, 0.125); });
}

/// A transform and its inverse, or factors and their product, which give back matrices of real numbers.
Operation round_trip(std::string_view name, Array (*there_and_back)(const Array&)) {
  return {name, [=](Choices& /*choose*/, const Twin& x) {
            require(x.ndim() >= 2 && x.model.size() > 0 && x.model.size() <= 300 && !is_complex(x.type()));
            return coarse(moderate(x.model), x.shape(), [&] { return there_and_back(x.array); });
          }};
}

/// Symmetric, positive definite and well conditioned, with as many columns as `x` has rows.
Array matrix_for(const Array& x) {
  const std::int64_t n = x.shape().end()[-2];
  return 4 * eye(n) + eye(n, n, 1) + eye(n, n, -1);
}

Array through_lu(const Array& x) {
  const LUResult factors = lu(x);
  return take_along_axis(matmul(factors.l, factors.u), expand_dims(argsort(factors.permutation), -1), -2);
}

Array through_qr(const Array& x) {
  const QRResult factors = qr(x);
  return matmul(factors.q, factors.r);
}

Array through_cholesky(const Array& x) {
  const Array l = cholesky(matrix_for(x));
  return solve_triangular(l.T(), solve_triangular(l, matmul(matrix_for(x), x)), {.upper = true});
}

}  // namespace

#define WEFT_OF_TWO(name, expression) \
  function(                           \
      #name, [](const Array& x, const Array& y) { return name(x, y); }, [](double x, double y) { return expression; })
#define WEFT_OF_ONE(name, expression)                              \
  function(                                                        \
      #name, [](const Array& x, const Array&) { return name(x); }, \
      [](double x, double) -> double { return expression; })
#define WEFT_AS_IN_C(name) WEFT_OF_ONE(name, std::name(x))
#define WEFT_STATISTIC(name, expression)                                   \
  statistic(                                                               \
      #name, [](const Array& x, int axis) { return name(x, axis, true); }, \
      [](const Elements& x) -> Element { return expression; })
#define WEFT_ROUND_TRIP(...) round_trip(#__VA_ARGS__, [](const Array& x) { return __VA_ARGS__; })

Operations rounding_operations() {
  return {WEFT_AS_IN_C(sqrt),
          WEFT_OF_ONE(rsqrt, 1 / std::sqrt(x)),
          WEFT_AS_IN_C(cbrt),
          WEFT_AS_IN_C(exp),
          WEFT_AS_IN_C(exp2),
          WEFT_AS_IN_C(expm1),
          WEFT_AS_IN_C(log),
          WEFT_AS_IN_C(log2),
          WEFT_AS_IN_C(log10),
          WEFT_AS_IN_C(log1p),
          WEFT_AS_IN_C(sin),
          WEFT_AS_IN_C(cos),
          WEFT_AS_IN_C(tan),
          WEFT_AS_IN_C(asin),
          WEFT_AS_IN_C(acos),
          WEFT_AS_IN_C(atan),
          WEFT_AS_IN_C(sinh),
          WEFT_AS_IN_C(cosh),
          WEFT_AS_IN_C(tanh),
          WEFT_AS_IN_C(asinh),
          WEFT_AS_IN_C(acosh),
          WEFT_AS_IN_C(atanh),
          WEFT_AS_IN_C(erf),
          WEFT_AS_IN_C(erfc),
          WEFT_AS_IN_C(signbit),
          WEFT_OF_ONE(reciprocal, 1 / x),
          WEFT_OF_TWO(divide, x / y),
          WEFT_OF_TWO(floor_divide, std::floor(x / y)),
          WEFT_OF_TWO(remainder, x - y * std::floor(x / y)),
          WEFT_OF_TWO(fmod, std::fmod(x, y)),
          WEFT_OF_TWO(pow, std::pow(x, y)),
          WEFT_OF_TWO(atan2, std::atan2(x, y)),
          WEFT_OF_TWO(hypot, std::hypot(x, y)),
          WEFT_OF_TWO(copysign, std::copysign(x, y)),
          WEFT_OF_TWO(nextafter, std::nextafter(x, y)),
          WEFT_OF_TWO(logaddexp, std::log(std::exp(x) + std::exp(y))),
          WEFT_STATISTIC(mean, average(x)),
          WEFT_STATISTIC(var, variance(x)),
          WEFT_STATISTIC(weft::std, std::sqrt(variance(x))),
          WEFT_STATISTIC(vector_norm, std::sqrt(squares_about(x, 0))),
          WEFT_ROUND_TRIP(fft::ifft(fft::fft(x, none, 0), none, 0)),
          WEFT_ROUND_TRIP(fft::irfft(fft::rfft(x), x.shape().back())),
          of_matrices("det", det, determinant),
          of_matrices("slogdet", through_slogdet, determinant),
          of_matrices(
              "matrix_norm", [](const Array& x) { return matrix_norm(x); }, frobenius_norm),
          of_matrices("svd", through_svd, first_element),
          of_matrices(
              "svdvals", [](const Array& x) { return vector_norm(svdvals(x), -1); }, frobenius_norm),
          of_matrices("eigh", through_eigh, [](const Elements& x, int) -> Element { return x[0].real(); }),
          of_matrices(
              "eigvalsh", [](const Array& x) { return sum(eigvalsh(x), -1); }, real_trace),
          of_matrices("eig", through_eig, first_element),
          of_matrices(
              "eigvals", [](const Array& x) { return real(sum(eigvals(x), -1)); }, real_trace),
          of_matrices("pinv", through_pinv, first_element),
          of_matrices(
              "matrix_rank", [](const Array& x) { return matrix_rank(dominant(x)); },
              [](const Elements&, int order) -> Element { return order; }),
          of_matrices(
              "matrix_norm of order 1", [](const Array& x) { return matrix_norm(x, false, 1); }, largest_column_sum),
          {"a draw of floats", floats},
          {"fftfreq", frequencies},
          WEFT_ROUND_TRIP(fft::hfft(fft::ihfft(x), x.shape().back())),
          WEFT_ROUND_TRIP(fft::irfftn(fft::rfftn(x), x.shape(), detail::every_axis(x))),
          WEFT_ROUND_TRIP(fft::ifftshift(fft::fftshift(x))),
          WEFT_ROUND_TRIP(fft::idctn(fft::dctn(x))),
          WEFT_ROUND_TRIP(fft::idstn(fft::dstn(x))),
          WEFT_ROUND_TRIP(fft::ifftn(fft::fftn(x))),
          WEFT_ROUND_TRIP(fft::idct(fft::dct(x))),
          WEFT_ROUND_TRIP(fft::idst(fft::dst(x))),
          WEFT_ROUND_TRIP(solve(matrix_for(x), matmul(matrix_for(x), x))),
          WEFT_ROUND_TRIP(matmul(inv(matrix_for(x)), matmul(matrix_for(x), x))),
          round_trip("lu", through_lu),
          round_trip("qr", through_qr),
          round_trip("cholesky", through_cholesky)};
}

}  // namespace weft::test::twin
