#include "flow.hpp"

#include <complex>
#include <numbers>
#include <weft/ode.hpp>

using namespace weft;
using pencil::Transform;

namespace {

Array cross_product(const Array& a, const Array& b) {
  return stack({a(1) * b(2) - a(2) * b(1), a(2) * b(0) - a(0) * b(2), a(0) * b(1) - a(1) * b(0)});
}

}  // namespace

Flow::Flow(MPI_Comm communicator, int n, double viscosity)
    : communicator_(communicator),
      viscosity_(viscosity),
      plan_(communicator, {n, n, n}, {Transform::fft, Transform::fft, Transform::rfft}, f64, default_device(),
            {.batch = {3}, .permute_output = false}),
      velocity_(plan_.allocate_input()),
      vorticity_(plan_.allocate_input()),
      transformed_(plan_.allocate_output()) {
  k_ = empty(transformed_.local().shape(), f64);
  for (int axis = 0; axis < 3; ++axis) k_(axis) = plan_.wavenumbers(axis);
  k_squared_ = sum(k_ * k_, 0).eval();
  resolved_ = all(3 * abs(k_) < n, 0).eval();  // the two-thirds rule, which keeps aliases out of the products

  const Array points = arange(n, f64) * (2 * std::numbers::pi / n);
  const Array x = expand_dims(expand_dims(points(velocity_.range(1)), 1), 2);
  const Array y = expand_dims(points(velocity_.range(2)), 1), z = points(velocity_.range(3));
  const Array u = velocity_.local();
  u(0) = sin(x) * cos(y) * cos(z);
  u(1) = -cos(x) * sin(y) * cos(z);
  u(2) = 0;
  state_ = plan_.forward(u).local();
}

Array Flow::curl(const Array& spectrum) const { return std::complex(0.0, 1.0) * cross_product(k_, spectrum); }

void Flow::to_space(const Array& spectrum, pencil::PencilArray& field) {
  transformed_.local().assign(spectrum);
  plan_.inverse(transformed_, field);
}

// du/dt = u x curl(u) - grad(p) + viscosity laplacian(u), where the pressure removes the part along k.
Array Flow::rate(const Array& spectrum) {
  to_space(spectrum, velocity_);
  to_space(curl(spectrum), vorticity_);
  velocity_.local().assign(cross_product(velocity_.local(), vorticity_.local()));
  plan_.forward(velocity_, transformed_);
  const Array force = where(resolved_, transformed_.local(), 0);
  const Array pressure = sum(k_ * force, 0) / maximum(k_squared_, 1);
  return (force - k_ * pressure - viscosity_ * k_squared_ * spectrum).eval();
}

void Flow::advance(double time) {
  ode::System system{[&](const Array& spectrum, const Array& /*t*/) { return rate(spectrum); }, state_, 0, time};
  system.sum_over_ranks = [&](std::span<double> numbers) {
    MPI_Allreduce(MPI_IN_PLACE, numbers.data(), static_cast<int>(numbers.size()), MPI_DOUBLE, MPI_SUM, communicator_);
  };
  const ode::Solution solution = ode::integrate(system, ode::Method::tsit5, {.abstol = 1e-6, .reltol = 1e-6});
  if (any(solution.status != ode::Status::success).item<bool>()) throw ValueError("the flow has blown up");
  state_ = solution.u_final;
}

double Flow::mean_square(const Array& spectrum) {
  to_space(spectrum, velocity_);
  return 3 * mean(pencil::PencilArray(velocity_.decomposition(), square(velocity_.local()))).item<double>();
}

double Flow::energy() { return mean_square(state_) / 2; }

double Flow::dissipation() { return viscosity_ * mean_square(curl(state_)); }

Array Flow::vorticity_slice() {
  to_space(curl(state_), vorticity_);
  // The same split of an array that is one point thick: only the ranks that hold y = 0 have a part of it.
  const pencil::Decomposition& whole = vorticity_.decomposition();
  const std::int64_t n = whole.global_shape().back();
  const pencil::Decomposition plane(communicator_, {1, n, 1, n}, whole.split_axes(), whole.process_grid());
  const Array w = vorticity_.local()(all(), all(), slice(0, plane.local_shape()[2]));
  const Array gathered = pencil::PencilArray(plane, sqrt(sum(w * w, 0, true))).gather(0);
  return gathered.has_value() ? gathered.reshape({n, n}) : gathered;
}
