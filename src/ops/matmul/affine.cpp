// A dense layer as one call of a vendor's library, which adds the bias and rectifies while it has the sums at hand.
#include <weft/detail/networks.hpp>
#include <weft/elementwise.hpp>
#include <weft/linalg.hpp>

#include "ops/matmul/matmul.hpp"

namespace weft::ops {

constinit thread_local bool keeps_products_plain = false;

namespace {

using graph::Arrays;

bool rectifies(const graph::Attributes& attributes) { return attributes.numbers[0] != 0; }

Array rectified(const Array& y) { return where(y <= 0, 0, y); }

graph::Forms infer(const graph::Call& call) {
  const array::View& x = call.view(0);
  return graph::only(graph::Form{{x.shape()[0], call.view(1).shape()[0]}, x.type, &x.device()});
}

Arrays expand(const graph::Call& call) {
  Array y = matmul(call.inputs[0], call.inputs[1].T()) + call.inputs[2];
  return graph::only(rectifies(call.attributes) ? rectified(y) : std::move(y));
}

Arrays run(graph::Call& call) {
  const graph::Form& form = call.results[0];
  const runtime::Lock lock = form.device->lock();
  if (!form.device->driver().has_gemm_epilogue()) return expand(call);
  const Array bias = call.view(2).layout.is_dense() ? call.inputs[2] : call.inputs[2].copy();
  Array y = array::allocate("affine", form.shape, form.type, *form.device);
  const Product product{Matrices::of(y), Matrices::of(call.inputs[0].eval()), Matrices::of(call.inputs[1].eval()).T()};
  if (multiply_by_vendor(product, bias, rectifies(call.attributes))) return graph::only(std::move(y));
  if (rectifies(call.attributes) && multiply_by_vendor(product, bias, false)) return graph::only(rectified(y));
  return expand(call);
}

Arrays pull(const graph::Backward& back) {
  const Array g = rectifies(back.attributes) ? where(back.outputs[0] <= 0, 0, back.cotangents[0]) : back.cotangents[0];
  // Pending, the weight's gradient would keep its operands until the whole pass is over.
  return {back.wanted[0] ? matmul(g, back.inputs[1]) : Array(),
          back.wanted[1] ? matmul(g.T(), back.inputs[0]).eval() : Array(), back.wanted[2] ? g : Array()};
}

graph::Needs needs(const graph::Call& call, const std::vector<bool>& wanted) {
  return {wanted, {wanted[1], wanted[0], false}, rectifies(call.attributes)};
}

/// From x, the weight and the bias. Its number says whether it rectifies.
const graph::Primitive affine_primitive({.name = "affine",
                                         .infer = infer,
                                         .run = run,
                                         .vjp = pull,
                                         .expand = expand,
                                         .needs = needs,
                                         .traits = {.replays = true}});

}  // namespace
}  // namespace weft::ops

namespace weft {

Array detail::affine_in_one_call(const Array& x, const Array& weight, const Array& bias, bool rectifies) {
  runtime::DeviceState& device = array::view_of(x).device();
  if (device.target.is_cpu || ops::keeps_products_plain || !(is_half(x.dtype()) || x.dtype() == f32)) return {};
  const auto is_like_x = [&](const Array& each) { return each.dtype() == x.dtype() && each.device() == x.device(); };
  // A single row is a reduction, into which the bias and the activation are fused anyway.
  const bool suits = is_like_x(weight) && is_like_x(bias) && x.ndim() == 2 && weight.ndim() == 2 && weight.size() > 0 &&
                     x.shape()[0] > 1 && x.shape()[1] == weight.shape()[1] && bias.shape() == Shape{weight.shape()[0]};
  if (const runtime::Lock lock = device.lock(); !suits || !device.driver().has_gemm_epilogue()) return {};
  return graph::apply_one(ops::affine_primitive, {{rectifies ? 1 : 0}}, {x, weight, bias});
}

}  // namespace weft
