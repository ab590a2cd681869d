// What a training loop needs beside a loss and an optimizer.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include <weft/nn/optimizers.hpp>

namespace weft::nn {

/// For `Optimizer::set_schedule`. They throw ValueError for a negative rate or factor, or no steps.
namespace schedule {

/// From `first` to `last` in so many steps, along a straight line or half a cosine. They stay at `last` from then on.
Schedule linear(double first, double last, std::int64_t steps);
Schedule cosine(double first, double last, std::int64_t steps);
/// The rate is multiplied by `factor` after every so many steps.
Schedule exponential(double first, double factor, std::int64_t every = 1);
/// Rises in equal steps to where `then` starts, and follows that from its step 0.
Schedule warmup(std::int64_t steps, Schedule then);

}  // namespace schedule

/// An optimizer for each group of parameters, such as a lower rate for a pretrained part, or no decay for biases.
/// A parameter belongs to the first group that takes it.
class ParameterGroups {
 public:
  using Selector = std::function<bool(const std::string& name, const Array& parameter)>;

  /// Adds a group, and gives its optimizer, which lives as long as this.
  template <std::derived_from<Optimizer> Rule>
  Rule& add(Selector takes, Rule optimizer) {
    return static_cast<Rule&>(adopt(std::move(takes), std::make_unique<Rule>(std::move(optimizer))));
  }
  /// The same for the parameters under a prefix. The empty one takes all that are left.
  template <std::derived_from<Optimizer> Rule>
  Rule& add(const std::string& prefix, Rule optimizer) {
    return add(under(prefix), std::move(optimizer));
  }

  /// As `Optimizer::step`. Throws ValueError for a parameter that no group takes, and for a group that takes none.
  Tree step(const Tree& parameters, const Tree& gradients);

  /// The optimizers' states, prefixed "0.", "1.", ...
  Tree state() const;
  void restore(const Tree& state);

 private:
  static Selector under(const std::string& prefix);
  Optimizer& adopt(Selector takes, std::unique_ptr<Optimizer> optimizer);

  std::vector<std::pair<Selector, std::unique_ptr<Optimizer>>> groups_;
};

/// Keeps the gradients of an f16 model from underflowing: Micikevicius and others, "Mixed precision training" (2018).
class LossScale {
 public:
  /// The scale doubles after so many good steps in a row, and halves after a bad one.
  explicit LossScale(double scale = 65536, std::int64_t patience = 2000);

  /// What to multiply the loss by.
  double value() const { return scale_; }
  /// The gradients of that product, divided by the scale again, or nothing if any is not finite: then skip the step.
  /// It waits for the device.
  std::optional<Tree> unscale(const Tree& gradients);

  Tree state() const;
  void restore(const Tree& state);

 private:
  double scale_;
  std::int64_t patience_, good_steps_ = 0;
};

struct LoaderOptions {
  std::int64_t batch_size = 1;
  bool shuffle = false;    ///< anew for each epoch
  std::uint64_t seed = 0;  ///< of the shuffles
  bool drop_last = false;  ///< whether a last, smaller batch is left out
  Device device = default_device();
  /// Whether another thread makes the next batch while this one is used.
  bool fetch_ahead = true;
  /// With one seed, loaders that are shards 0, 1, ... of so many take different examples, and equally many. The few
  /// that are left over sit that epoch out.
  std::int64_t shard = 0, shards = 1;
};

/// Gives batches of examples, epoch after epoch. `for (const Tree& batch : loader)` takes the rest of the present
/// epoch.
class Loader {
 public:
  /// Gives the batch of the examples with these indices. Calls never overlap, but may come from another thread.
  using Fetch = std::function<Tree(const std::vector<std::int64_t>& indices)>;

  /// The examples lie along the first axis of each array. Throws ShapeError if their numbers differ, and ValueError if
  /// they do not make one batch.
  explicit Loader(const Tree& data, const LoaderOptions& options = {});
  Loader(std::int64_t examples, Fetch fetch, const LoaderOptions& options = {});

  /// The batches of an epoch, and the number of epochs that have ended.
  std::int64_t size() const;
  std::int64_t epoch() const;

  /// If fetching it throws, so does this, and the next call tries again.
  Tree next();

  /// "batches": how many it has given. A loader with the same data and options goes on from there.
  Tree state() const;
  void restore(const Tree& state);

  class Iterator {
   public:
    const Tree& operator*() const { return batch_; }
    Iterator& operator++();
    bool operator==(std::default_sentinel_t /*end*/) const { return loader_ == nullptr; }

   private:
    friend class Loader;
    explicit Iterator(Loader& loader) : loader_(&loader), batch_(loader.next()) {}
    Loader* loader_;
    Tree batch_;
  };
  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

 private:
  struct State;
  State& opened() const;
  std::unique_ptr<State> state_;
};

}  // namespace weft::nn
