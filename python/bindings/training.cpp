// Losses, optimizers, schedules and batches.
#include "networks.hpp"

namespace weft::python {
namespace {

using namespace nn;
using std::int64_t;
using std::tuple;

Reduction reduction_of(std::string_view name) { return Spelling<Reduction>::read("reduction", name); }

void bind_losses(nb::module_& module) {
  const WithoutGil free;
  const auto then = nb::kw_only();
  const auto plain = [&](const char* name, Array (*loss)(const Array&, const Array&, Reduction), const char* what) {
    module.def(
        name, [=](const Array& x, const Array& y, std::string_view how) { return loss(x, y, reduction_of(how)); },
        "predictions"_a, "targets"_a, then, "reduction"_a = "mean", free, what);
  };
  plain("mse_loss", mse_loss, "The squared differences. The shapes must be equal.");
  plain("l1_loss", l1_loss, "The absolute differences. The shapes must be equal.");
  module.def(
      "huber_loss",
      [](const Array& x, const Array& y, std::string_view how, double delta) {
        return huber_loss(x, y, reduction_of(how), delta);
      },
      "predictions"_a, "targets"_a, then, "reduction"_a = "mean", "delta"_a = 1.0, free,
      "Half the squared difference up to `delta`, and straight on from there.");
  def_with_options(module, "cross_entropy", cross_entropy, tuple("logits"_a, "labels"_a),
                   "Minus the logarithm of each label's probability. The classes lie along the last axis.",
                   keyword("smoothing", &CrossEntropyOptions::smoothing),
                   keyword("ignored_label", &CrossEntropyOptions::ignored_label),
                   keyword("class_weights", &CrossEntropyOptions::class_weights),
                   keyword("reduction", &CrossEntropyOptions::reduction));
  def_with_options(module, "binary_cross_entropy_with_logits", binary_cross_entropy_with_logits,
                   tuple("logits"_a, "targets"_a), "The cross-entropy between `sigmoid(logits)` and probabilities.",
                   keyword("positive_weights", &BinaryCrossEntropyOptions::positive_weights),
                   keyword("reduction", &BinaryCrossEntropyOptions::reduction));
}

template <class Rule, class Options>
void construct(Rule* self, double rate, const Options& options) {
  new (self) Rule(rate, options);
}

template <class Rule, class Options>
void bind_adam(nb::module_& module, const char* name, const char* what) {
  nb::class_<Rule, Optimizer> type(module, name, what);
  def_with_options(type, "__init__", construct<Rule, Options>, tuple("rate"_a), "", keyword("beta1", &Options::beta1),
                   keyword("beta2", &Options::beta2), keyword("epsilon", &Options::epsilon),
                   keyword("weight_decay", &Options::weight_decay));
}

void bind_optimizers(nb::module_& module) {
  const WithoutGil free;
  nb::class_<Optimizer>(module, "Optimizer", "What the optimizers share. Their equations and defaults are PyTorch's.")
      .def("step", &Optimizer::step, "parameters"_a, "gradients"_a, free,
           "The new parameters. Inside `compile` it takes a step at each call.")
      .def_prop_rw("rate", &Optimizer::rate, &Optimizer::set_rate, "The learning rate. Setting it ends any schedule.")
      .def("set_schedule", &Optimizer::set_schedule, "schedule"_a, "From now on the rate is `schedule(steps so far)`.")
      .def("state", &Optimizer::state, free, "Its steps, rate and moments, which `weft.save` can write.")
      .def("restore", &Optimizer::restore, "state"_a, free, "Goes on from a saved state.");
  nb::class_<SGD, Optimizer> sgd(module, "SGD", "Stochastic gradient descent.");
  def_with_options(sgd, "__init__", construct<SGD, SGDOptions>, tuple("rate"_a), "",
                   keyword("momentum", &SGDOptions::momentum), keyword("nesterov", &SGDOptions::nesterov),
                   keyword("weight_decay", &SGDOptions::weight_decay));
  bind_adam<Adam, AdamOptions>(module, "Adam", "Kingma and Ba's Adam.");
  bind_adam<AdamW, AdamWOptions>(module, "AdamW", "Adam with decoupled weight decay.");
  module.def("global_norm", global_norm, "gradients"_a, free, "The Euclidean norm of all the arrays together.");
  module.def("clip_by_norm", clip_by_norm, "gradients"_a, "max_norm"_a, free,
             "The gradients, scaled down together if their global norm is over `max_norm`.");

  nb::class_<LossScale>(module, "LossScale", "Keeps the gradients of a model in float16 from underflowing.")
      .def(nb::init<double, int64_t>(), "scale"_a = 65536.0, "patience"_a = 2000)
      .def_prop_ro("value", &LossScale::value, "What to multiply the loss by.")
      .def("unscale", &LossScale::unscale, "gradients"_a, free,
           "The gradients, divided by the scale again, or None if any is not finite: then skip the step.")
      .def("state", &LossScale::state, "The scale and the count of good steps.")
      .def("restore", &LossScale::restore, "state"_a, "Goes on from a saved state.");
}

void bind_schedules(nb::module_ module) {
  module.def("linear", schedule::linear, "first"_a, "last"_a, "steps"_a, "Along a straight line, and then constant.");
  module.def("cosine", schedule::cosine, "first"_a, "last"_a, "steps"_a, "Along half a cosine, and then constant.");
  module.def("exponential", schedule::exponential, "first"_a, "factor"_a, "every"_a = 1,
             "Multiplied by `factor` after every so many steps.");
  module.def("warmup", schedule::warmup, "steps"_a, "then"_a, "Rises to where `then` starts, and follows that.");
}

/// The rest of a loader's present epoch.
struct Epoch {
  Loader* loader;
  int64_t number;
};

void bind_loader(nb::module_& module) {
  nb::class_<Epoch>(module, "_Epoch")
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def(
          "__next__",
          [](const Epoch& epoch) {
            if (epoch.loader->epoch() != epoch.number) throw nb::stop_iteration();
            return epoch.loader->next();
          },
          WithoutGil());
  nb::class_<Loader>(module, "Loader", "Batches of examples. A `for` loop takes the rest of the present epoch.")
      .def(
          "__init__",
          [](Loader* self, const Tree& data, int64_t batch_size, bool shuffle, std::uint64_t seed, bool drop_last,
             const Where& where, int64_t shard, int64_t shards) {
            new (self) Loader(data, {batch_size, shuffle, seed, drop_last, where.or_default(), true, shard, shards});
          },
          "data"_a, "batch_size"_a, nb::kw_only(), "shuffle"_a = false, "seed"_a = 0, "drop_last"_a = false,
          "device"_a = nb::none(), "shard"_a = 0, "shards"_a = 1,
          "The examples lie along the first axis of each array.")
      .def("__len__", &Loader::size)
      .def(
          "__iter__", [](Loader& self) { return Epoch{&self, self.epoch()}; }, nb::keep_alive<0, 1>())
      .def_prop_ro("epoch", &Loader::epoch, "The number of epochs that have ended.")
      .def("state", &Loader::state, "How many batches it has given.")
      .def("restore", &Loader::restore, "state"_a, WithoutGil(), "Goes on from a saved state.");
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_losses(module);
  bind_optimizers(module);
  bind_schedules(module.def_submodule("schedule", "Learning rates that change from step to step."));
  bind_loader(module);
}

}  // namespace weft::python
