#include "optimize/fit.hpp"

#include <cmath>
#include <weft/detail/text.hpp>

namespace weft::optimize {

using weft::detail::fail;

Fit::Fit(std::string_view name, bool has_function, const Tree& start, const Options& options)
    : start_(start), options_(options) {
  if (!has_function) fail<ValueError>(name, ": the function is empty");
  std::int64_t size = 0;
  for (const auto& [key, array] : start) {
    if (!array.has_value()) fail<ValueError>(name, ": the parameter ", key, " holds no array");
    if (!isdtype(array.dtype(), DTypeKind::real_floating))
      fail<TypeError>(name, ": the parameter ", key, " must be of a real floating type, not ", array.dtype());
    type_ = array.dtype() == f64 ? f64 : type_;
    size += array.size();
  }
  if (size == 0) fail<ValueError>(name, ": there are no parameters");
  for (const auto& [field, value] : {std::pair("max_iterations", static_cast<double>(options.max_iterations)),
                                     {"tolerance", options.tolerance},
                                     {"gradient_tolerance", options.gradient_tolerance}}) {
    if (!(value >= 0)) fail<ValueError>(name, ": ", field, " must be 0 or more, but is ", value);
  }
  if (options.history < 1) fail<ValueError>(name, ": history must be at least 1, but is ", options.history);
  tolerance_ = options.tolerance > 0 ? options.tolerance : std::pow(type_ == f64 ? 0x1p-52 : 0x1p-23, 2.0 / 3);
}

Array Fit::flat_start() const {
  std::vector<Array> parts;
  for (const auto& [key, array] : start_) parts.push_back(array.to(start_.begin()->second.device()).astype(type_));
  return concat(parts, none).eval();
}

Tree Fit::tree_of(const Array& flat) const {
  Tree tree;
  std::int64_t first = 0;
  for (const auto& [key, like] : start_) {
    tree[key] = flat(slice(first, first + like.size())).reshape(like.shape()).astype(like.dtype()).to(like.device());
    first += like.size();
  }
  return tree;
}

std::optional<Status> Fit::check(double loss, const Array& gradient) const {
  const auto steepest = max(abs(gradient)).item<double>();
  if (!std::isfinite(loss) || !std::isfinite(steepest)) return Status::not_finite;
  if (steepest <= options_.gradient_tolerance) return Status::converged;
  return iterations_ >= options_.max_iterations ? std::optional(Status::max_iterations) : std::nullopt;
}

std::optional<Status> Fit::count(double before, double after, const Array& step, const Array& x) {
  ++iterations_;
  const bool goes_on = !options_.progress || options_.progress(iterations_, after);
  if (is_negligible(before - after, before) || all(abs(step) <= tolerance_ * abs(x)).item<bool>())
    return Status::converged;
  return goes_on ? std::nullopt : std::optional(Status::cancelled);
}

bool Fit::is_negligible(double change, double loss) const { return change <= tolerance_ * std::abs(loss); }

Result Fit::result(const Array& x, double loss, Status status) const {
  Tree parameters = tree_of(x);
  for (auto& [key, array] : parameters) array.eval();
  return {std::move(parameters), loss, status, iterations_};
}

}  // namespace weft::optimize
