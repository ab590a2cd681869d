// The standard's two extensions.
#include <nanobind/stl/pair.h>

#include "module.hpp"

namespace weft::python {
namespace {

fft::Norm norm_of(std::string_view name) { return choose<fft::Norm>("norm", name, {"backward", "ortho", "forward"}); }

/// Without `axes`, lengths are those of the last ones.
Axes axes_for(const Array& x, const std::optional<Shape>& lengths, const MaybeAxes& axes) {
  if (axes || !lengths) return axes_of(x, axes);
  Axes last;
  for (auto axis = -static_cast<int>(lengths->size()); axis < 0; ++axis) last.push_back(axis);
  return last;
}

}  // namespace

void bind_linalg(nb::module_ module) {
  const WithoutGil free;
  const auto x = nb::arg();
  const auto then = nb::kw_only();
  using Two = Array (*)(const Array&, const Array&);
  module.def("matmul", Two{matmul}, free, "The matrix product over the last two axes.");
  module.def("matrix_transpose", matrix_transpose, "A view with the last two axes swapped.");
  module.def("outer", outer, free, "The matrix of the products of two vectors' elements.");
  module.def("kron", kron, free, "The Kronecker product.");
  module.def("vecdot", vecdot, x, x, then, "axis"_a = -1, free, "The sum of `conj(x1) * x2` along an axis.");
  module.def("cross", cross, x, x, then, "axis"_a = -1, free, "The cross product of vectors of three elements.");
  module.def(
      "tensordot", [](const Array& a, const Array& b, int count) { return tensordot(a, b, count); }, x, x, then,
      "axes"_a = 2, free, "The sum of products over pairs of axes.");
  module.def(
      "tensordot",
      [](const Array& a, const Array& b, const std::pair<Axes, Axes>& axes) {
        return tensordot(a, b, axes.first, axes.second);
      },
      x, x, then, "axes"_a, free);
  module.def("diagonal", diagonal, x, then, "offset"_a = 0, "A view of each matrix's diagonal.");
  module.def("trace", linalg::trace, x, then, "offset"_a = 0, "dtype"_a = nb::none(), free,
             "The sum of each matrix's diagonal.");
  module.def("matrix_power", matrix_power, free, "Each matrix to a whole power.");
  module.def(
      "vector_norm",
      [](const Array& a, const MaybeAxes& axes, bool keep, double ord) {
        return vector_norm(a, axes_of(a, axes), keep, ord);
      },
      x, then, "axis"_a = nb::none(), "keepdims"_a = false, "ord"_a = 2, free, "`sum(abs(x) ** ord) ** (1 / ord)`.");
  module.def(
      "matrix_norm",
      [](const Array& a, bool keep, std::string_view ord) {
        return matrix_norm(a, keep, choose<MatrixNorm>("ord", ord, {"fro", "nuc"}));
      },
      x, then, "keepdims"_a = false, "ord"_a = "fro", free, "A norm of each matrix.");
  module.def(
      "matrix_norm", [](const Array& a, bool keep, std::optional<double> ord) { return matrix_norm(a, keep, ord); }, x,
      then, "keepdims"_a = false, "ord"_a.none(), free);

  module.def("cholesky", cholesky, x, then, "upper"_a = false, free,
             "The triangular factor of a positive definite matrix.");
  module.def("solve", Two{solve}, free, "The `x` of `x1 @ x == x2`.");
  module.def("inv", inv, free, "The inverse.");
  module.def("det", det, free, "The determinant.");
  module.def("expm", expm, free, "The matrix exponential.");
  module.def("svdvals", svdvals, free, "The singular values, from the largest down.");
  module.def("eigvalsh", eigvalsh, free, "The eigenvalues of a Hermitian matrix, from the least up.");
  module.def("eigvals", eigvals, free, "The eigenvalues of any square matrix, as complex numbers.");
  module.def(
      "pinv", [](const Array& a, const Array& rtol) { return pinv(a, rtol); }, x, then, "rtol"_a, free,
      "The pseudo-inverse.");
  module.def(
      "pinv", [](const Array& a, std::optional<double> rtol) { return pinv(a, rtol); }, x, then, "rtol"_a = nb::none(),
      free);
  module.def(
      "matrix_rank", [](const Array& a, const Array& rtol) { return matrix_rank(a, rtol); }, x, then, "rtol"_a, free,
      "How many singular values exceed `rtol` times the largest.");
  module.def(
      "matrix_rank", [](const Array& a, std::optional<double> rtol) { return matrix_rank(a, rtol); }, x, then,
      "rtol"_a = nb::none(), free);

  module.def(
      "_qr",
      [](const Array& a, std::string_view mode) {
        auto [q, r] = qr(a, choose<QRMode>("mode", mode, {"reduced", "complete"}));
        return Arrays{q, r};
      },
      free);
  module.def(
      "_svd",
      [](const Array& a, bool full) {
        auto [u, s, vh] = svd(a, full);
        return Arrays{u, s, vh};
      },
      free);
  module.def(
      "_slogdet",
      [](const Array& a) {
        auto [sign, size] = slogdet(a);
        return Arrays{sign, size};
      },
      free);
  module.def(
      "_eigh",
      [](const Array& a) {
        auto [values, vectors] = eigh(a);
        return Arrays{values, vectors};
      },
      free);
  module.def(
      "_eig",
      [](const Array& a) {
        auto [values, vectors] = eig(a);
        return Arrays{values, vectors};
      },
      free);
}

void bind_fft(nb::module_ module) {
  const WithoutGil free;
  const auto x = nb::arg();
  const auto then = nb::kw_only();
  const auto one = [&](const char* name, Array (*transform)(const Array&, fft::Length, int, fft::Norm),
                       const char* what) {
    module.def(
        name,
        [=](const Array& a, fft::Length n, int axis, std::string_view norm) {
          return transform(a, n, axis, norm_of(norm));
        },
        x, then, "n"_a = nb::none(), "axis"_a = -1, "norm"_a = "backward", free, what);
  };
  one("fft", fft::fft, "The discrete Fourier transform along an axis.");
  one("ifft", fft::ifft, "The inverse of `fft`.");
  one("rfft", fft::rfft, "The first n // 2 + 1 frequencies of a real signal.");
  one("irfft", fft::irfft, "The inverse of `rfft`.");
  one("hfft", fft::hfft, "The real frequencies of a Hermitian signal, from its first half.");
  one("ihfft", fft::ihfft, "The inverse of `hfft`.");

  const auto several = [&](const char* name, Array (*transform)(const Array&, const Shape&, const Axes&, fft::Norm),
                           const char* what) {
    const auto call = [=](const Array& a, const std::optional<Shape>& lengths, const MaybeAxes& given,
                          std::string_view norm) {
      const Axes axes = axes_for(a, lengths, given);
      return transform(a, lengths.value_or(Shape(axes.size(), -1)), axes, norm_of(norm));
    };
    module.def(name, call, x, then, "s"_a = nb::none(), "axes"_a = nb::none(), "norm"_a = "backward", free, what);
  };
  several("fftn", fft::fftn, "The discrete Fourier transform along several axes.");
  several("ifftn", fft::ifftn, "The inverse of `fftn`.");
  several("rfftn", fft::rfftn, "`fftn` of a real signal, with half of the last axis.");
  several("irfftn", fft::irfftn, "The inverse of `rfftn`.");

  const auto frequencies = [&](const char* name, Array (*make)(std::int64_t, double, DType, Device), const char* what) {
    module.def(
        name,
        [=](std::int64_t n, double d, MaybeType type, const Where& where) {
          return make(n, d, type.value_or(f32), where.or_default());
        },
        x, then, "d"_a = 1.0, "dtype"_a = nb::none(), "device"_a = nb::none(), what);
  };
  frequencies("fftfreq", fft::fftfreq, "The frequencies of `fft`, for samples that are `d` apart.");
  frequencies("rfftfreq", fft::rfftfreq, "The frequencies of `rfft`.");
  const auto shift = [&](const char* name, Array (*move)(const Array&, const Axes&), const char* what) {
    module.def(
        name, [=](const Array& a, const MaybeAxes& axes) { return move(a, axes_of(a, axes)); }, x, then,
        "axes"_a = nb::none(), free, what);
  };
  shift("fftshift", fft::fftshift, "A copy with the zero frequency in the middle.");
  shift("ifftshift", fft::ifftshift, "The inverse of `fftshift`.");
}

}  // namespace weft::python
