// `weft bench`.
#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <weft/weft.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "ops/matmul/gemm.hpp"

namespace weft::cli {
namespace {

/// Does the work once, or returns false if the device has no way to.
using Step = std::function<bool()>;

struct Workload {
  enum class Measure : std::uint8_t { bytes, operations, none };

  std::string name;
  Measure measure;
  double amount;  // the least that must be moved or computed
  /// Makes the inputs.
  std::function<Step()> prepare;
};

/// The best of three batches, each long enough to hide the wait at its end. The first call compiles, and is not timed.
std::optional<double> seconds_per_step(const Step& step, Device device) {
  if (!step()) return std::nullopt;
  device.synchronize();
  const auto time = [&](std::int64_t steps) {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < steps; ++i) step();
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  constexpr double short_batch = 0.05, long_batch = 1;
  std::int64_t steps = 1;
  double best = time(steps);
  while (best < short_batch) best = time(steps *= 4);
  for (int again = 0; again < 2 && best < long_batch; ++again) best = std::min(best, time(steps));
  return best / static_cast<double>(steps);
}

/// A step that computes `f` of two random arrays.
std::function<Step()> computing(const Shape& shape, std::function<Array(const Array&, const Array&)> f) {
  return [shape, f = std::move(f)]() -> Step {
    Rng rng(1);
    return [f, x = rng.uniform(shape).eval(), y = rng.uniform(shape).eval()] { return f(x, y).eval().has_value(); };
  };
}

std::function<Step()> transforming(const Shape& shape, DType type, const Axes& axes) {
  return [=]() -> Step {
    return [axes, x = Rng(1).uniform(shape).astype(type).eval()] {
      return (is_complex(x.dtype()) ? fft::fftn(x, axes) : fft::rfftn(x, axes)).has_value();
    };
  };
}

runtime::Block block_of(const Array& x) { return array::view_of(x).storage->buffer.block(); }

Step driver_copy(std::int64_t count) {
  return [from = ones({count}).eval(), to = zeros({count}).eval()] {
    const runtime::DeviceState& state = runtime::state_of(to.device());
    const runtime::Lock lock = state.lock();
    return state.driver().copy_from_peer(block_of(to), 0, state.driver(), block_of(from), 0, block_of(from).bytes);
  };
}

Step product(std::int64_t n, DType type, bool by_vendor) {
  Rng rng(1);
  const auto matrix = [&] { return ops::Matrices::of(rng.uniform({n, n}, type).eval()); };
  return [by_vendor, product = ops::Product{matrix(), matrix(), matrix()}] {
    const runtime::Lock lock = product.c.device().lock();
    if (by_vendor) return ops::multiply_by_vendor(product);
    ops::multiply_by_kernels(product);
    return true;
  };
}

/// The largest side, up to `most`, at which a step that grows with its `power` should take under a tenth of a second.
std::int64_t affordable_side(std::int64_t most, int power, const std::function<Step(std::int64_t)>& make,
                             Device device) {
  std::int64_t side = 64;
  while (side < most && *seconds_per_step(make(side), device) * (1 << power) < 0.1) side *= 2;
  return side;
}

std::vector<Workload> workloads(Device device, std::int64_t side, std::int64_t order) {
  using enum Workload::Measure;
  using X = const Array&;
  const Shape square{side, side}, flat{side * side};
  const double size = 4 * static_cast<double>(side * side);
  std::vector<Workload> out{
      {"copy, by the driver", bytes, 2 * size, [=] { return driver_copy(side * side); }},
      {"copy", bytes, 2 * size, computing(flat, [](X x, X) { return x.copy(); })},
      {"triad", bytes, 3 * size, computing(flat, [](X x, X y) { return x + 3 * y; })},
      {"exp and tanh", bytes, 3 * size, computing(flat, [](X x, X y) { return exp(x) * tanh(y); })},
      {"transpose and add", bytes, 3 * size, computing(square, [](X x, X y) { return x.T() + y; })},
      {"sum", bytes, size, computing(flat, [](X x, X) { return sum(x); })},
      {"sum of rows", bytes, size, computing(square, [](X x, X) { return sum(x, 1); })},
      {"sum of columns", bytes, size, computing(square, [](X x, X) { return sum(x, 0); })},
      {"cumulative sum", bytes, 2 * size, computing(flat, [](X x, X) { return cumulative_sum(x, 0); })},
      {cat("sort of ", side * side / 16), Workload::Measure::none, 0,
       computing({side * side / 16}, [](X x, X) { return sort(x); })},
      {"fft, lines of 1024", bytes, 2 * size, transforming({side * side / 2048, 1024}, c64, -1)},
      {"fft, lines of 1000", bytes, 2 * size * 1000 / 1024, transforming({side * side / 2048, 1000}, c64, -1)},
      {"fft, columns of 256", bytes, 2 * size, transforming({256, side * side / 512}, c64, 0)},
      {"fft, one line", bytes, 2 * size, transforming({side * side / 2}, c64, 0)},
      {"fft, real, three axes", bytes, 2 * size, transforming({side / 16, side / 16, 256}, f32, {0, 1, 2})},
      {"small operation", Workload::Measure::none, 0, computing({100}, [](X x, X y) { return x + y; })}};
  for (const DType type : {f32, f64}) {
    if (type == f64 && !device.capabilities().f64) continue;
    for (const bool by_vendor : {true, false}) {
      out.push_back({cat("matmul, ", type, by_vendor ? ", by the vendor" : ""), operations,
                     2 * static_cast<double>(order * order * order), [=] { return product(order, type, by_vendor); }});
    }
  }
  return out;
}

}  // namespace

bool bench(Report& report, Device device, const std::string& only) {
  const DeviceScope scope(device);
  const auto chosen = [&](const Workload& each) { return each.name.find(only) != std::string::npos; };
  if (std::ranges::none_of(workloads(device, 64, 64), chosen))
    fail<ValueError>("no workload has ", quote(only), " in its name");
  report.block("device", describe(device));

  // Eight arrays must fit, and a slow device must still finish.
  std::int64_t most = 8192;
  while (most > 64 && 8 * 4 * most * most > device.capabilities().memory_bytes) most /= 2;
  const std::int64_t side = affordable_side(
      most, 2,
      [](std::int64_t n) { return computing({n * n}, [](const Array& x, const Array& y) { return x + 3 * y; })(); },
      device);
  const std::int64_t order =
      affordable_side(most / 2, 3, [](std::int64_t n) { return product(n, f32, false); }, device);
  report.block("sizes", {{"array_elements", side * side}, {"matrix_order", order}});

  bool well = true;
  std::optional<double> copy_rate;
  for (const Workload& each : workloads(device, side, order)) {
    if (!chosen(each)) continue;
    Record record{{"name", each.name}};
    try {
      const std::optional<double> seconds = seconds_per_step(each.prepare(), device);
      if (!seconds) continue;
      const double rate = each.amount / *seconds / 1e9;
      record.emplace_back("milliseconds", *seconds * 1e3);
      if (each.measure == Workload::Measure::operations) record.emplace_back("GFLOP/s", rate);
      if (each.measure == Workload::Measure::bytes) record.emplace_back("GB/s", rate);
      if (!copy_rate && each.name.starts_with("copy")) copy_rate = rate;
      if (copy_rate && each.measure == Workload::Measure::bytes)
        record.emplace_back("percent_of_copy", 100 * rate / *copy_rate);
    } catch (const Error& error) {
      record.emplace_back("error", std::string(error.what()));
      well = false;
    }
    report.row("timings", record);
  }
  return well;
}

}  // namespace weft::cli
