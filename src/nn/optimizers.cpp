#include <algorithm>
#include <weft/creation.hpp>
#include <weft/nn/optimizers.hpp>
#include <weft/transforms.hpp>

#include "nn/checks.hpp"

namespace weft::nn {
namespace {

constexpr std::string_view own_steps = "steps.";

void check_not_replayed(std::string_view name, std::uint64_t birth, std::string_view what) {
  const std::uint64_t capture = weft::detail::current_capture();
  if (capture != 0 && capture != birth)
    fail<ValueError>(name, ": ", what, " cannot be replayed; call it outside the compiled function");
}

}  // namespace

Optimizer::Optimizer(std::string name, double rate, std::vector<std::string> moments)
    : name_(std::move(name)),
      moment_names_(std::move(moments)),
      capture_(weft::detail::current_capture()),
      self_(std::make_shared<Optimizer*>(this)) {
  set_rate(rate);
}

Optimizer::Optimizer(const Optimizer& other) : Optimizer(other.name_, other.rate_, other.moment_names_) {
  *this = other;
}

// A compiled step writes the moments in place, so a copy has its own.
Optimizer& Optimizer::operator=(const Optimizer& other) {
  if (this == &other) return *this;
  check_not_replayed(other.name_, other.capture_, "a copy");
  name_ = other.name_;
  rate_ = other.rate_;
  schedule_ = other.schedule_;
  moment_names_ = other.moment_names_;
  steps_ = other.steps_;
  missed_steps_ = other.missed_steps_;
  moments_ = other.moments_;
  for (auto& [name, moment] : moments_) moment = moment.copy();
  return *this;
}

std::vector<double> Optimizer::numbers_of_step(std::int64_t /*step*/) const { return {}; }

Array Optimizer::update_with_numbers(const Array& parameter, const Array& /*gradient*/, std::vector<Array>& /*moments*/,
                                     const std::vector<Array>& /*numbers*/) const {
  return parameter;
}

void Optimizer::set_rate(double rate) {
  check_not_negative(name_, "the rate", rate);
  check_not_replayed(name_, capture_, "set_rate");
  rate_ = rate;
  schedule_ = {};
}

void Optimizer::set_schedule(Schedule schedule) {
  if (!schedule) fail<ValueError>(name_, ": the schedule is empty");
  set_rate(schedule(steps_));
  schedule_ = std::move(schedule);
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
    if (!is_like(moments.back(), like))
      check_array(name_, named("the state's", key), moments.back(), like.shape(), like.dtype(), like.device());
  }
  return moments;
}

Tree Optimizer::state() const {
  check_not_replayed(name_, capture_, "state");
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
  check_not_replayed(name_, capture_, "restore");
  const auto number = [&](const std::string& name, DType type) { return saved_number(name_, state, name, type); };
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
  const auto saved = number("rate", f64).item<double>(), rate = schedule_ ? schedule_(steps) : saved;
  check_not_negative(name_, "the rate", rate);
  rate_ = rate;
  steps_ = steps;
  moments_ = std::move(moments);
  missed_steps_ = std::move(missed);
}

}  // namespace weft::nn
