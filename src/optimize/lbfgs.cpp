// Nocedal and Wright, Numerical Optimization (2006): algorithms 3.5 and 3.6 for the search, and 7.4 for the direction.
#include <algorithm>
#include <cmath>
#include <deque>

#include "optimize/fit.hpp"

namespace weft::optimize {
namespace {

/// A point on the line of a search.
struct Trial {
  double length, loss, slope;
  Array x, gradient;
};

/// The minimum of the cubic through two trials, kept away from both. Their middle, if there is none.
double between(const Trial& a, const Trial& b) {
  const double width = b.length - a.length, d1 = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double d2 = std::copysign(std::sqrt(d1 * d1 - a.slope * b.slope), width);
  const double part = 1 - (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
  return a.length + width * (std::isfinite(part) ? std::clamp(part, 0.1, 0.9) : 0.5);
}

/// Gives the best trial, which is `start` if none was lower.
Trial search(const std::function<Trial(double)>& try_at, const Trial& start, double length) {
  constexpr double decrease = 1e-4, curvature = 0.9;
  constexpr int most_trials = 30;
  Trial best = start;
  std::optional<Trial> other;  // a minimum lies between the two
  for (int round = 0; round < most_trials; ++round) {
    Trial trial = try_at(length);
    const bool is_lower = trial.loss <= start.loss + decrease * length * start.slope && trial.loss < best.loss;
    if (is_lower && std::isfinite(trial.loss) && std::isfinite(trial.slope)) {
      if (std::abs(trial.slope) <= -curvature * start.slope) return trial;
      if (trial.slope * (other ? other->length - length : 1) >= 0) other = best;
      best = std::move(trial);
    } else {
      other = std::move(trial);
    }
    length = other ? between(best, *other) : 4 * length;
    if (other && all(other->x == best.x).item<bool>()) break;
  }
  return best;
}

/// An estimate of the Hessian's inverse, from the last steps and what they changed in the gradient.
class Curvature {
 public:
  explicit Curvature(int history) : history_(history) {}

  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  void add(const Array& step, const Array& change) {
    const double product = dot(step, change);
    if (!(product > 0)) return;
    pairs_.push_back({step, change, 1 / product});
    if (std::ssize(pairs_) > history_) pairs_.pop_front();
    scale_ = product / dot(change, change);
  }

  /// It asks the device nothing.
  Array times(Array x) const {
    std::vector<Array> parts(pairs_.size());
    for (std::size_t i = pairs_.size(); i-- > 0;) {
      parts[i] = (pairs_[i].weight * sum(pairs_[i].step * x)).eval();
      x = (x - parts[i] * pairs_[i].change).eval();
    }
    x = (scale_ * x).eval();
    for (std::size_t i = 0; i < pairs_.size(); ++i)
      x = (x + (parts[i] - pairs_[i].weight * sum(pairs_[i].change * x)) * pairs_[i].step).eval();
    return x;
  }

 private:
  struct Pair {
    Array step, change;
    double weight;
  };

  int history_;
  std::deque<Pair> pairs_;
  double scale_ = 1;
};

}  // namespace

Result lbfgs(const std::function<Array(const Tree&)>& loss, const Tree& start, const Options& options) {
  Fit fit("optimize::lbfgs", loss != nullptr, start, options);
  const auto evaluate = [&](const Array& x) {
    const auto [value, gradient] = value_and_grad([&](const Array& flat) { return loss(fit.tree_of(flat)); }, x);
    return Trial{0, value.item<double>(), 0, x, gradient.eval()};
  };
  Trial here = evaluate(fit.flat_start());
  Curvature curvature(options.history);
  std::optional<Status> end = fit.check(here.loss, here.gradient);
  while (!end) {
    const Array direction =
        (curvature.empty() ? -here.gradient / max(abs(here.gradient)) : -curvature.times(here.gradient)).eval();
    here.length = 0;
    here.slope = dot(here.gradient, direction);
    const auto try_at = [&](double length) {
      Trial trial = evaluate((here.x + length * direction).eval());
      trial.length = length;
      trial.slope = dot(trial.gradient, direction);
      return trial;
    };
    const double first_length = curvature.empty() ? 1 / std::sqrt(dot(direction, direction)) : 1;
    Trial next = here.slope < 0 ? search(try_at, here, first_length) : here;
    if (next.length == 0) {
      if (curvature.empty()) end = Status::stalled;
      if (!curvature.empty() && here.slope < 0 && fit.is_negligible(-here.slope, here.loss)) end = Status::converged;
      curvature.clear();
      continue;
    }
    const Array step = (next.x - here.x).eval();
    curvature.add(step, (next.gradient - here.gradient).eval());
    end = fit.count(here.loss, next.loss, step, next.x);
    here = std::move(next);
    if (!end) end = fit.check(here.loss, here.gradient);
  }
  return fit.result(here.x, here.loss, *end);
}

}  // namespace weft::optimize
