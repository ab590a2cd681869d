#include <algorithm>
#include <cmath>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/nn/optimizers.hpp>
#include <weft/reduction.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

constexpr std::string_view own_steps = "steps.";

Array entry_or_none(const Tree& tree, const std::string& name) { return tree.contains(name) ? tree.at(name) : Array(); }

std::string named(std::string_view what, const std::string& name) { return std::string(what) + " \"" + name + '"'; }

void check_decay_rate(std::string_view where, std::string_view what, double value) {
  if (!(value >= 0 && value < 1)) fail<ValueError>(where, ": ", what, " must be in [0, 1), not ", value);
}

Array decayed(const Array& gradient, const Array& parameter, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * parameter;
}

}  // namespace

Optimizer::Optimizer(std::string name, double rate, std::vector<std::string> moments)
    : name_(std::move(name)), moment_names_(std::move(moments)) {
  set_rate(rate);
}

void Optimizer::set_rate(double rate) {
  check_not_negative(name_, "the rate", rate);
  rate_ = rate;
}

bool Optimizer::has_moments(const std::string& name) const {
  return std::ranges::any_of(moment_names_,
                             [&](const std::string& kind) { return moments_.contains(kind + "." + name); });
}

std::vector<Array> Optimizer::moments_of(const std::string& name, const Array& like) const {
  const bool is_new = steps_ == 0 || !has_moments(name);
  std::vector<Array> moments;
  for (const std::string& kind : moment_names_) {
    const std::string key = kind + "." + name;
    moments.push_back(is_new ? zeros_like(like).eval() : entry_or_none(moments_, key));
    check_array(name_, named("the state's", key), moments.back(), like.shape(), like.dtype(), like.device());
  }
  return moments;
}

Tree Optimizer::step(const Tree& parameters, const Tree& gradients) {
  for (const auto& [name, gradient] : gradients) {
    if (!parameters.contains(name)) fail<ValueError>(name_, ": ", named("the gradient", name), " has no parameter");
  }
  if (parameters.empty()) return {};
  Tree updated, kept = moments_;
  std::map<std::string, std::int64_t> missed = missed_steps_;
  for (const auto& [name, parameter] : parameters) {
    check_real_floating(name_, named("parameter", name), parameter);
    const Array gradient = entry_or_none(gradients, name);
    check_array(name_, named("the gradient of", name), gradient, parameter.shape(), parameter.dtype(),
                parameter.device());
    if (steps_ > 0 && !moment_names_.empty() && !has_moments(name)) missed[name] = steps_;
    const std::int64_t step = steps_ + 1 - (missed.contains(name) ? missed.at(name) : 0);
    // Everything is computed now, since what was left pending would keep old arrays alive.
    const Array wide = widened(parameter.eval());
    std::vector<Array> moments = moments_of(name, wide);
    const Array result = update(wide, widened(gradient.eval()), moments, step);
    for (std::size_t i = 0; i < moment_names_.size(); ++i) kept[moment_names_[i] + "." + name] = moments.at(i).eval();
    updated[name] = converted(result, parameter.dtype()).eval();
  }
  if (kept.size() > parameters.size() * moment_names_.size()) {
    const std::string prefix = moment_names_[0] + ".";
    for (const auto& [key, moment] : kept) {
      if (key.starts_with(prefix) && !parameters.contains(key.substr(prefix.size())))
        ++missed[key.substr(prefix.size())];
    }
  }
  moments_ = std::move(kept);
  missed_steps_ = std::move(missed);
  ++steps_;
  return updated;
}

Tree Optimizer::state() const {
  Tree state;
  for (const auto& [name, moment] : moments_) state[name] = moment.copy();
  const Device device = moments_.empty() ? default_device() : moments_.begin()->second.device();
  state["steps"] = asarray(std::vector{steps_}, Shape(), device);
  for (const auto& [name, missed] : missed_steps_)
    state[std::string(own_steps) + name] = asarray(std::vector{steps_ - missed}, Shape(), device);
  state["rate"] = asarray(std::vector{rate_}, Shape(), device);
  return state;
}

void Optimizer::restore(const Tree& state) {
  const auto number = [&](const std::string& name, DType type) {
    const Array entry = entry_or_none(state, name);
    check_array(name_, named("the state's", name), entry, {}, type, entry.has_value() ? entry.device() : cpu());
    return entry;
  };
  const auto steps = number("steps", i64).item<std::int64_t>();
  check_range(name_, "the number of steps", static_cast<double>(steps), 0, 0x1p62);
  Tree moments;
  std::map<std::string, std::int64_t> missed;
  for (const auto& [name, moment] : state) {
    if (name == "steps" || name == "rate") continue;
    if (name.starts_with(own_steps) && moment.has_value() && moment.dtype() == i64) {
      const auto taken = number(name, i64).item<std::int64_t>();
      check_range(name_, named("the state's", name), static_cast<double>(taken), 0, static_cast<double>(steps));
      missed[name.substr(own_steps.size())] = steps - taken;
      continue;
    }
    if (std::ranges::find(moment_names_, name.substr(0, name.find('.'))) == moment_names_.end())
      fail<ValueError>(name_, ": ", named("the entry", name), " is no part of this optimizer's state");
    check_real_floating(name_, named("the state's", name), moment);
    moments[name] = moment.copy().eval();
  }
  for (const std::string& kind : moment_names_) {
    const auto is_of_kind = [&](const std::string& name) { return name.starts_with(kind + "."); };
    if (steps > 0 && std::ranges::none_of(moments.names(), is_of_kind))
      fail<ValueError>(name_, ": the state has no \"", kind, "\" of any parameter, so it is another optimizer's");
  }
  set_rate(number("rate", f64).item<double>());
  steps_ = steps;
  moments_ = std::move(moments);
  missed_steps_ = std::move(missed);
}

SGD::SGD(double rate, const SGDOptions& options)
    : Optimizer("nn::SGD", rate, std::vector<std::string>(options.momentum > 0 ? 1 : 0, "velocity")),
      options_(options) {
  check_range("nn::SGD", "the momentum", options.momentum, 0, 1);
  check_not_negative("nn::SGD", "the weight decay", options.weight_decay);
}

Array SGD::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                  std::int64_t /*step*/) const {
  const Array slope = decayed(gradient, parameter, options_.weight_decay);
  if (moments.empty()) return parameter - rate() * slope;
  Array& velocity = moments[0];
  velocity = options_.momentum * velocity + slope;
  return parameter - rate() * (options_.nesterov ? slope + options_.momentum * velocity : velocity);
}

Adam::Adam(const std::string& name, double rate, const AdamOptions& options)
    : Optimizer(name, rate, {"first_moment", "second_moment"}), options_(options) {
  check_decay_rate(name, "beta1", options.beta1);
  check_decay_rate(name, "beta2", options.beta2);
  check_not_negative(name, "epsilon", options.epsilon);
  check_not_negative(name, "the weight decay", options.weight_decay);
}

Array Adam::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                   std::int64_t step) const {
  const Array slope = decayed(gradient, parameter, options_.weight_decay);
  Array &first = moments[0], &second = moments[1];
  first = options_.beta1 * first + (1 - options_.beta1) * slope;
  second = options_.beta2 * second + (1 - options_.beta2) * square(slope);
  const auto unbiased = [&](double beta) { return 1 / (1 - std::pow(beta, static_cast<double>(step))); };
  const Array spread = sqrt(second) * std::sqrt(unbiased(options_.beta2)) + options_.epsilon;
  return parameter - rate() * unbiased(options_.beta1) * first / spread;
}

AdamW::AdamW(double rate, const AdamWOptions& options)
    : Adam("nn::AdamW", rate, {options.beta1, options.beta2, options.epsilon}), weight_decay_(options.weight_decay) {
  check_not_negative("nn::AdamW", "the weight decay", options.weight_decay);
}

Array AdamW::update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                    std::int64_t step) const {
  return Adam::update(parameter * (1 - rate() * weight_decay_), gradient, moments, step);
}

namespace {

/// A global norm as two factors, each of which is in range even where their product is not.
struct Norm {
  explicit Norm(const Tree& gradients) {
    if (gradients.empty()) fail<ValueError>("nn::global_norm: the tree holds no arrays");
    Array largest;
    for (const auto& [name, gradient] : gradients) {
      check_real_floating("nn::global_norm", named("the gradient", name), gradient);
      if (!largest.has_value()) largest = zeros({}, f32, gradient.device());
      check_array("nn::global_norm", named("the gradient", name), gradient, gradient.shape(), gradient.dtype(),
                  largest.device());
      if (gradient.size() > 0) largest = maximum(largest, max(abs(gradient.eval()))).eval();
    }
    unit = where(largest > 0 && isfinite(largest), largest, 1).eval();
    Array squares = zeros_like(unit);
    for (const auto& [name, gradient] : gradients) squares = (squares + sum(square(gradient / unit))).eval();
    units = sqrt(squares);
  }

  Array unit, units;  // the largest element, and the norm over that
};

}  // namespace

Array global_norm(const Tree& gradients) {
  const Norm norm(gradients);
  return norm.units * norm.unit;
}

Tree clip_by_norm(const Tree& gradients, double max_norm) {
  if (!(max_norm > 0)) fail<ValueError>("nn::clip_by_norm: the largest norm must be positive, not ", max_norm);
  if (gradients.empty()) return {};
  const Norm norm(gradients);
  const Array is_within = norm.units * norm.unit <= max_norm;
  const Array divisor = where(is_within, 1, norm.unit).eval(),
              scale = where(is_within, 1, max_norm / norm.units).eval();
  Tree clipped;
  for (const auto& [name, gradient] : gradients)
    clipped[name] = converted(gradient / divisor * scale, gradient.dtype());
  return clipped;
}

}  // namespace weft::nn
