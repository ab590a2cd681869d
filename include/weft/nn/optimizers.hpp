// Optimizers, with PyTorch's equations and defaults. A rate or an option outside its range throws ValueError.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <weft/tree.hpp>

namespace weft::nn {

/// Gives the rate of a step, from the number of steps before it. <weft/nn/training.hpp> has the usual ones.
using Schedule = std::function<double(std::int64_t step)>;

/// What the optimizers share. Derive from it for a rule of your own. 16-bit floats are updated in f32.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// The new parameters; the old ones are left as they are. Each needs a gradient of its shape, type and device, or the
  /// error names it and the optimizer is unchanged. Parameters may join and leave from one step to the next. As in
  /// PyTorch, one that has moments counts only the steps that it has taken part in. Inside `compile` it takes a step at
  /// each replay.
  Tree step(const Tree& parameters, const Tree& gradients);

  double rate() const { return rate_; }
  /// It ends any schedule.
  void set_rate(double rate);
  /// From now on the schedule sets the rate of each step, inside `compile` too, and after `restore`. It is no part of
  /// the state.
  void set_schedule(Schedule schedule);

  /// "steps", "rate", and each moment of each parameter, as in "first_moment.0.weight". A parameter that has missed
  /// steps has its own count, as in "steps.0.weight". It can be saved as any Tree.
  Tree state() const;
  /// Goes on from there bit for bit, if the options are the same. Throws ValueError for a state with other moments.
  void restore(const Tree& state);

 protected:
  /// `moments` names the arrays that are kept for each parameter. They start as zeros.
  Optimizer(std::string name, double rate, std::vector<std::string> moments);
  Optimizer(const Optimizer& other);
  Optimizer& operator=(const Optimizer& other);

  /// Gives one new parameter, and replaces its moments. `step` counts from 1.
  virtual Array update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                       std::int64_t step) const = 0;

 private:
  friend class Stepper;

  /// Of a built-in rule: the numbers in it that change from step to step, and the rule in terms of those. A compiled
  /// function can then replay its kernels. A class that derives from a built-in one gives none.
  virtual std::vector<double> numbers_of_step(std::int64_t step) const;
  virtual Array update_with_numbers(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                                    const std::vector<Array>& numbers) const;

  bool has_moments(const std::string& name) const;
  std::vector<Array> moments_of(const std::string& name, const Array& like) const;

  std::string name_;
  double rate_ = 0;
  std::vector<std::string> moment_names_;
  std::int64_t steps_ = 0;
  Tree moments_;
  std::map<std::string, std::int64_t> missed_steps_;  // of the parameters that have moments and have missed any
  std::uint64_t capture_;                             // the one that it was made in, or 0
  std::shared_ptr<Optimizer*> self_;                  // by which a compiled function finds it, or finds it gone
  Schedule schedule_;
};

struct SGDOptions {
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;  ///< this times the parameter is added to the gradient
};

/// Stochastic gradient descent.
class SGD : public Optimizer {
 public:
  explicit SGD(double rate, const SGDOptions& options = {});

 private:
  Array update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
               std::int64_t step) const override;

  std::vector<double> numbers_of_step(std::int64_t step) const override;
  Array update_with_numbers(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                            const std::vector<Array>& numbers) const override;

  SGDOptions options_;
};

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;  ///< this times the parameter is added to the gradient
};

/// Kingma and Ba, "Adam: a method for stochastic optimization" (2015).
class Adam : public Optimizer {
 public:
  explicit Adam(double rate, const AdamOptions& options = {}) : Adam("nn::Adam", rate, options) {}

 protected:
  Adam(const std::string& name, double rate, const AdamOptions& options);
  Array update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
               std::int64_t step) const override;

 private:
  friend class AdamW;

  std::vector<double> adam_numbers(std::int64_t step) const;
  std::vector<double> numbers_of_step(std::int64_t step) const override;
  Array update_with_numbers(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                            const std::vector<Array>& numbers) const override;

  AdamOptions options_;
};

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;  ///< each step takes this times the rate off the parameter, in proportion
};

/// Loshchilov and Hutter, "Decoupled weight decay regularization" (2019).
class AdamW : public Adam {
 public:
  explicit AdamW(double rate, const AdamWOptions& options = {});

 private:
  Array update(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
               std::int64_t step) const override;

  std::vector<double> numbers_of_step(std::int64_t step) const override;
  Array update_with_numbers(const Array& parameter, const Array& gradient, std::vector<Array>& moments,
                            const std::vector<Array>& numbers) const override;

  double weight_decay_;
};

/// The Euclidean norm of all the arrays together, free of overflow. Throws ValueError if there are none.
Array global_norm(const Tree& gradients);

/// The gradients, scaled down together if their global norm is over `max_norm`. Nothing goes to the host.
Tree clip_by_norm(const Tree& gradients, double max_norm);

}  // namespace weft::nn
