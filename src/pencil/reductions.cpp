// Each rank reduces its block, and then every rank reduces those results in the same order. So the rules for types and
// NaN are the core's, and no rank's answer differs from another's, as MPI_Allreduce would allow.
#include <functional>

#include "pencil/gradient.hpp"
#include "pencil/state.hpp"

namespace weft::pencil {
namespace {

using Reduce = std::function<Array(const Array&)>;

/// `each` reduces a block, and `combine` the results of the ranks that hold any elements, which are its rows.
Array reduce(std::string_view name, const PencilArray& array, const Reduce& each, const Reduce& combine) {
  const Opened x(array, name);
  std::vector<std::byte> own;
  DType type = f32;
  x.team.begin([&] {
    const Array& block = x.block.array;
    check_no_gradient(block, cat("pencil::", name));
    // A rank with nothing to reduce needs the result's type too, and an array with no elements its neutral value.
    const bool idle = block.size() == 0 && product(x.blocks.global) > 0;
    const Array partial = each(idle ? zeros({1}, block.dtype(), block.device()) : block);
    type = partial.dtype();
    own.resize(partial.size() * itemsize(type));
    if (!idle) to_bytes(partial, own.data(), own.size());
    return cat(name, " for ", x.describe());
  });

  const auto size = static_cast<int>(own.size());
  std::vector<std::byte> gathered(own.size() * x.team.size()), kept;
  MPI_Allgather(own.data(), size, MPI_BYTE, gathered.data(), size, MPI_BYTE, x.team.communicator());
  for (int rank = 0; rank < x.team.size(); ++rank) {
    // The first rank has the largest block.
    if (rank > 0 && x.blocks.of(rank).size() == 0) continue;
    kept.insert(kept.end(), gathered.begin() + rank * size, gathered.begin() + (rank + 1) * size);
  }
  Array result;
  x.team.together([&] {
    result = combine(from_bytes(kept.data(), kept.size(), {kept.size() / size, size / itemsize(type)}, type,
                                x.block.array.device()))
                 .eval();
  });
  return result;
}

Array reduce(std::string_view name, const PencilArray& x, Array (*function)(const Array&)) {
  return reduce(name, x, function, function);
}

/// The same for a function that accumulates f16 and bf16 in f32, which the ranks' results must stay in.
Array total(std::string_view name, const PencilArray& x, Array (*function)(const Array&)) {
  const DType type = Access::state(x, name).local.dtype();
  if (type != f16 && type != bf16) return reduce(name, x, function);
  return reduce(
      name, x, [&](const Array& block) { return function(block.astype(f32)); },
      [&](const Array& results) { return function(results).astype(type); });
}

bool needs_derivative(const PencilArray& x) {
  return is_differentiating() && x.has_value() && x.local().dtype() >= f16;
}

/// `function`, which is the sum over `divisor`. Every rank uses the result, so every element gets all their cotangents.
Array with_derivative(Array (*function)(const PencilArray&), const PencilArray& x, std::int64_t divisor) {
  const Decomposition& parts = x.decomposition();
  const auto transposed = [parts, divisor](const Array& cotangent) {
    const Decomposition one_each =
        Access::decomposition(Access::state(parts).team, {{parts.ranks()}, {0}, {parts.ranks()}});
    const Array all = sum(PencilArray(one_each, cotangent.reshape({1})));
    return broadcast_to(all.astype(std::max(all.dtype(), f32)) / static_cast<double>(divisor), parts.local_shape());
  };
  return linear_collective(x.local(), [=](const Array& local) { return function({parts, local}); }, transposed);
}

}  // namespace

Array sum(const PencilArray& x) {
  return needs_derivative(x) ? with_derivative(sum, x, 1) : total("sum", x, weft::sum);
}
Array prod(const PencilArray& x) { return total("prod", x, weft::prod); }
Array min(const PencilArray& x) { return reduce("min", x, weft::min); }
Array max(const PencilArray& x) { return reduce("max", x, weft::max); }
Array all(const PencilArray& x) { return reduce("all", x, weft::all); }
Array any(const PencilArray& x) { return reduce("any", x, weft::any); }

Array mean(const PencilArray& x) {
  const DType type = Access::state(x, "mean").local.dtype();
  const std::int64_t count = product(x.global_shape());
  if (needs_derivative(x)) return with_derivative(mean, x, count);
  return reduce(
      "mean", x,
      [](const Array& block) {
        return weft::detail::sums_for_mean(block, weft::detail::every_axis(block)).reshape({-1});
      },
      [&](const Array& sums) { return weft::detail::mean_of_sums(weft::sum(sums, 0), count, type); });
}

}  // namespace weft::pencil
