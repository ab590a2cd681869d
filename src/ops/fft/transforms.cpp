// The public transforms: their checks, shapes and scales.
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/fft.hpp>
#include <weft/manipulation.hpp>

#include "base/text.hpp"
#include "base/types.hpp"
#include "graph/primitive.hpp"
#include "ops/composed/parts.hpp"
#include "ops/fft/axes.hpp"

namespace weft::fft {
namespace {

using array::view_of;
using ops::fourier::Job;
using ops::fourier::Transform;
using Family = Transform::Family;

/// What a function does. Where the family is of real numbers, that is along the last axis and the others are complex.
struct Request {
  std::string_view name;
  Family family;
  bool inverse;
  Norm norm;
  int type = 0;

  bool is_trigonometric() const { return family >= Family::cosine; }

  DType input_type(DType given) const {
    if (family == Family::from_real && is_complex(given))
      fail<TypeError>(name, ": the input is ", given, " and must be real; take its real part, or use fft or fftn");
    const DType real = real_type(given) == f64 ? f64 : f32;
    const bool stays_real = family == Family::from_real || (is_trigonometric() && !is_complex(given));
    return stays_real ? real : complex_type(real);
  }

  DType output_type(DType input) const {
    if (is_trigonometric()) return input;
    return family == Family::to_real ? real_type(input) : complex_type(input);
  }

  Transform transform(std::int64_t n, bool is_last) const {
    if (!is_trigonometric()) return {is_last ? family : Family::complex, n};
    return {family, n, inverse && (type == 2 || type == 3) ? 5 - type : type, norm == Norm::ortho};
  }

  /// What a transform and its unscaled inverse multiply by.
  double period(std::int64_t n) const {
    if (!is_trigonometric()) return static_cast<double>(n);
    return 2 * static_cast<double>(type != 1 ? n : n + (family == Family::cosine ? -1 : 1));
  }

  /// The request with the same scale whose matrix is the conjugate transpose, but for the weights of their inputs.
  Request opposite() const {
    Request result = *this;
    result.inverse = !inverse;
    if (norm != Norm::ortho) result.norm = norm == Norm::backward ? Norm::forward : Norm::backward;
    if (family == Family::from_real) result.family = Family::to_real;
    if (family == Family::to_real) result.family = Family::from_real;
    return result;
  }

  void check_length(std::int64_t n, int axis) const {
    const std::int64_t least = family == Family::cosine && type == 1 ? 2 : 1;
    if (n < least) fail<ValueError>(name, ": the length along axis ", axis, " is ", n, " and must be at least ", least);
    constexpr std::int64_t longest_trigonometric = 1 << 29;  // their tables have 32-bit indices
    if (is_trigonometric() && n > longest_trigonometric)
      fail<ValueError>(name, ": the length along axis ", axis, " is ", n, " and may be at most ",
                       longest_trigonometric);
  }
};

/// A request, worked out for one input.
struct Call {
  /// A size of -1 is the default.
  Call(const Request& request, const Array& x, const Shape& sizes, const Axes& axes)
      : name(request.name),
        input_shape(view_of(x, name).shape()),
        output_shape(input_shape),
        input_type(request.input_type(x.dtype())),
        output_type(request.output_type(input_type)) {
    check_axes(name, axes, input_shape.size());
    if (sizes.size() != axes.size())
      fail<ValueError>(name, ": there are ", sizes.size(), " sizes for ", axes.size(), " axes");
    if (request.is_trigonometric() && (request.type < 1 || request.type > 4))
      fail<ValueError>(name, ": the type is ", request.type, " and must be 1, 2, 3 or 4");
    if (axes.empty() && (request.family == Family::from_real || request.family == Family::to_real))
      fail<ValueError>(name, ": a real transform needs an axis");

    double period = 1;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::size_t axis = check_axis(name, axes[i], input_shape.size());
      const bool is_last = i + 1 == axes.size(), unfolds = is_last && request.family == Family::to_real;
      const std::int64_t usual = unfolds ? 2 * (input_shape[axis] - 1) : input_shape[axis];
      const std::int64_t n = sizes[i] == -1 ? usual : sizes[i];
      request.check_length(n, axes[i]);
      job.along.push_back({axis, request.transform(n, is_last)});
      input_shape[axis] = unfolds ? n / 2 + 1 : n;
      output_shape[axis] = is_last && request.family == Family::from_real ? n / 2 + 1 : n;
      period *= request.period(n);
    }
    check_shape(name, input_shape, input_type);
    check_shape(name, output_shape, output_type);
    job.backward = request.inverse;
    if (request.norm == Norm::ortho) job.scale = 1 / std::sqrt(period);
    if (request.norm == (request.inverse ? Norm::backward : Norm::forward)) job.scale = 1 / period;
  }

  bool needs_workspace() const { return job.along.size() > 1 && !is_complex(output_type) && is_complex(input_type); }

  /// `x` converted, cut and padded.
  Array fitted(Array x) const {
    for (const auto& [axis, transform] : job.along) {
      Shape shape = x.shape();
      if (shape[axis] > input_shape[axis]) x = ops::along(x, axis, slice(0, input_shape[axis]));
      if (shape[axis] >= input_shape[axis]) continue;
      shape[axis] = input_shape[axis] - shape[axis];
      x = concat({x, zeros(shape, x.dtype(), x.device())}, static_cast<int>(axis));
    }
    return x.dtype() == input_type ? x : std::move(x).astype(input_type);
  }

  void check_operand(std::string_view role, const Array& given, const Shape& shape, DType type, const Array& x) const {
    const array::View& view = view_of(given, name);
    array::check_device(name, view_of(x).device(), view);
    if (view.shape() != shape)
      fail<ShapeError>(name, ": ", role, " has shape ", view.shape(), " and must have ", shape);
    if (view.type != type) fail<TypeError>(name, ": ", role, " is ", view.type, " and must be ", type);
  }

  /// `x` is fitted.
  void run(const Array& out, const Array& x, const Array& workspace) const {
    runtime::DeviceState& device = view_of(x).device();
    const runtime::Lock lock = device.lock();
    array::for_reading(x);
    array::for_writing(name, out);
    if (out.size() == 0) return;
    if (job.along.empty()) {
      out.assign(x);
      return;
    }
    Array middle = out;
    if (needs_workspace()) {
      middle = workspace.has_value() ? workspace : array::allocate(name, input_shape, input_type, device);
      array::for_writing(name, middle);
    }
    ops::fourier::transform_axes(out, x, middle, job);
  }

  /// The same into a new array. An input that is nobody else's serves as the workspace.
  Array result(const Array& x) const {
    Array out = array::allocate(name, output_shape, output_type, view_of(x).device());
    const bool is_spare =
        array::is_sole_handle(x) && x.writable() && !view_of(x).storage->exposed && view_of(x).layout.is_dense();
    run(out, x, is_spare ? x : Array());
    return out;
  }

  std::string_view name;
  Shape input_shape, output_shape;
  DType input_type, output_type;
  Job job;
};

/// `x` times the weights with which its elements enter the job's sums, or divided by them. An element that stands for
/// its mirror image too counts twice as much as one at an end that is its own image.
Array weighted(Array x, const Job& job, bool divide) {
  for (const auto& [axis, transform] : job.along) {
    const auto [family, n, type, orthogonal, turns] = transform;
    const bool hermitian = family == Family::to_real, cosine = family == Family::cosine;
    if (!hermitian && (orthogonal || !(type == 3 || (type == 1 && cosine)))) continue;
    const bool first = hermitian || cosine, last = hermitian ? n % 2 == 0 : type == 1 || !cosine;
    Shape shape(x.shape().size(), 1);
    const std::int64_t count = shape[axis] = x.shape()[axis];
    const Array k = arange(count, array::index_type(count), x.device()).reshape(shape);
    const Array is_end = (k == (first ? 0 : -1)) | (k == (last ? count - 1 : -1));
    const double end = hermitian ? 1 : 0.5, other = 2 * end;
    x = where(is_end, x * (divide ? 1 / end : end), x * (divide ? 1 / other : other));
  }
  return x;
}

Array transformed(const Request& request, const Array& x, const Shape& sizes, const Axes& axes);

/// The primitive's numbers are a request's four, and then each axis with its length.
struct Decoded {
  explicit Decoded(const graph::Attributes& attributes) {
    const auto& numbers = attributes.numbers;
    request = {attributes.name, static_cast<Family>(numbers[0]), numbers[1] != 0, static_cast<Norm>(numbers[2]),
               static_cast<int>(numbers[3])};
    for (std::size_t i = 4; i < numbers.size(); i += 2) {
      axes.push_back(static_cast<int>(numbers[i]));
      sizes.push_back(numbers[i + 1]);
    }
  }

  Call call_for(const Array& x) const { return {request, x, sizes, axes}; }

  Request request{};
  Shape sizes;
  Axes axes;
};

graph::Forms infer(const graph::Call& given) {
  const Call call = Decoded(given.attributes).call_for(given.inputs[0]);
  return {{call.output_shape, call.output_type, &given.view(0).device()}};
}

array::Arrays run(graph::Call& given) {
  return graph::only(Decoded(given.attributes).call_for(given.inputs[0]).result(given.inputs[0]));
}

/// The transform is linear, so this is its conjugate transpose.
array::Arrays pull(const graph::Backward& back) {
  const auto [request, sizes, axes] = Decoded(back.attributes);
  const Request opposite = request.opposite();
  const Array& g = back.cotangents[0];
  const Array found = transformed(opposite, weighted(g, Call(opposite, g, sizes, axes).job, true), sizes, axes);
  return {weighted(found, Call(request, found, sizes, axes).job, false)};
}

array::Arrays batch(const graph::Batched& batch) {
  graph::Attributes attributes = batch.call.attributes;
  for (std::size_t i = 4; i < attributes.numbers.size(); i += 2) ++attributes.numbers[i];
  return graph::apply(*batch.call.primitive, std::move(attributes), batch.inputs);
}

/// Its input is fitted. It does not replay, since its tables and its workspace belong to a cache.
const graph::Primitive fft_primitive({.name = "fft",
                                      .infer = infer,
                                      .run = run,
                                      .jvp = graph::linear,
                                      .vjp = pull,
                                      .keep = graph::Keep::nothing,
                                      .batch = batch});

Array transformed(const Request& request, const Array& x, const Shape& sizes, const Axes& axes) {
  const Call call(request, x, sizes, axes);
  // Where nothing listens, a primitive's call would be a quarter of a short transform's time.
  if (array::listener() == nullptr && !array::is_tracked(x)) return call.result(call.fitted(x));
  graph::Attributes attributes{.numbers = {static_cast<std::int64_t>(request.family), request.inverse,
                                           static_cast<std::int64_t>(request.norm), request.type},
                               .name = request.name};
  for (const auto& [axis, transform] : call.job.along) {
    attributes.numbers.push_back(static_cast<std::int64_t>(axis));
    attributes.numbers.push_back(transform.n);
  }
  return graph::apply_one(fft_primitive, std::move(attributes), graph::only(call.fitted(x)));
}

Array transformed(const Request& request, const Array& x, Length n, int axis) {
  if (n && *n < 0) request.check_length(*n, axis);
  return transformed(request, x, Shape{n.value_or(-1)}, Axes(axis));
}

void transform_into(const Request& request, const Array& out, const Array& x, const Axes& axes,
                    const Array& workspace = {}) {
  const Shape &shape = view_of(out, request.name).shape(), &given = view_of(x, request.name).shape();
  Shape sizes(axes.size(), -1);
  if (request.family == Family::to_real && !axes.empty()) {
    if (shape.size() != given.size())
      fail<ShapeError>(request.name, ": the output has shape ", shape, " and the input ", given);
    sizes.back() = shape[check_axis(request.name, axes.back(), shape.size())];
  }
  const Call call(request, x, sizes, axes);
  call.check_operand("for an output of this shape the input", x, call.input_shape, x.dtype(), x);
  call.check_operand("the output", out, call.output_shape, call.output_type, x);
  if (workspace.has_value()) call.check_operand("the workspace", workspace, call.input_shape, call.input_type, x);
  if (array::is_watched(out, x)) {
    out.assign(transformed(request, x, sizes, axes));
  } else {
    call.run(out, call.fitted(x), workspace);
  }
}

}  // namespace

#define WEFT_ALONG_ONE(name, family, inverse)                               \
  Array name(const Array& x, Length n, int axis, Norm norm) {               \
    return transformed({#name, Family::family, inverse, norm}, x, n, axis); \
  }
#define WEFT_FOURIER(name, family, inverse)                                         \
  WEFT_ALONG_ONE(name, family, inverse)                                             \
  Array name##n(const Array& x, const Shape& sizes, const Axes& axes, Norm norm) {  \
    return transformed({#name "n", Family::family, inverse, norm}, x, sizes, axes); \
  }                                                                                 \
  Array name##n(const Array& x, const Axes& axes, Norm norm) { return name##n(x, Shape(axes.size(), -1), axes, norm); }
WEFT_FOURIER(fft, complex, false)
WEFT_FOURIER(ifft, complex, true)
WEFT_FOURIER(rfft, from_real, false)
WEFT_FOURIER(irfft, to_real, true)
WEFT_ALONG_ONE(hfft, to_real, false)
WEFT_ALONG_ONE(ihfft, from_real, true)
#undef WEFT_FOURIER
#undef WEFT_ALONG_ONE

#define WEFT_TRIGONOMETRIC(name, family, inverse)                                              \
  Array name(const Array& x, int type, Length n, int axis, Norm norm) {                        \
    return transformed({#name, Family::family, inverse, norm, type}, x, n, axis);              \
  }                                                                                            \
  Array name##n(const Array& x, int type, const Shape& sizes, const Axes& axes, Norm norm) {   \
    return transformed({#name "n", Family::family, inverse, norm, type}, x, sizes, axes);      \
  }                                                                                            \
  Array name##n(const Array& x, int type, const Axes& axes, Norm norm) {                       \
    return name##n(x, type, Shape(axes.size(), -1), axes, norm);                               \
  }                                                                                            \
  void name##n_into(const Array& out, const Array& x, int type, const Axes& axes, Norm norm) { \
    transform_into({#name "n_into", Family::family, inverse, norm, type}, out, x, axes);       \
  }
WEFT_TRIGONOMETRIC(dct, cosine, false)
WEFT_TRIGONOMETRIC(idct, cosine, true)
WEFT_TRIGONOMETRIC(dst, sine, false)
WEFT_TRIGONOMETRIC(idst, sine, true)
#undef WEFT_TRIGONOMETRIC

void fftn_into(const Array& out, const Array& x, const Axes& axes, Norm norm) {
  transform_into({"fftn_into", Family::complex, false, norm}, out, x, axes);
}

void ifftn_into(const Array& out, const Array& x, const Axes& axes, Norm norm) {
  transform_into({"ifftn_into", Family::complex, true, norm}, out, x, axes);
}

void rfftn_into(const Array& out, const Array& x, const Axes& axes, Norm norm) {
  transform_into({"rfftn_into", Family::from_real, false, norm}, out, x, axes);
}

void irfftn_into(const Array& out, const Array& x, const Axes& axes, Norm norm, const Array& workspace) {
  transform_into({"irfftn_into", Family::to_real, true, norm}, out, x, axes, workspace);
}

void hfft_into(const Array& out, const Array& x, int axis, Norm norm) {
  transform_into({"hfft_into", Family::to_real, false, norm}, out, x, axis);
}

void ihfft_into(const Array& out, const Array& x, int axis, Norm norm) {
  transform_into({"ihfft_into", Family::from_real, true, norm}, out, x, axis);
}

}  // namespace weft::fft
