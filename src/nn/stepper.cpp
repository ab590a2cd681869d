// An optimizer's step: taken now, or by a compiled function at each replay.
#include <algorithm>
#include <span>
#include <weft/creation.hpp>
#include <weft/nn/optimizers.hpp>
#include <weft/transforms.hpp>

#include "nn/checks.hpp"

namespace weft::nn {

using Arrays = std::vector<Array>;
using weft::detail::call_at_each_replay;
using weft::detail::Turn;

class Stepper {
 public:
  /// Checks the arguments.
  Stepper(Optimizer& optimizer, const Tree& parameters, const Tree& gradients) : optimizer_(optimizer) {
    check_gradients(optimizer.name_, parameters, gradients);
    for (const auto& [name, parameter] : parameters) {
      names_.push_back(name);
      parameters_.push_back(parameter);
      gradients_.push_back(gradients.at(name));
    }
  }

  Tree step_now() const {
    check_rate(optimizer_);
    Tree updated, kept;
    Arrays made;
    eval_together(parameters_);
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const Array wide = widened(parameters_[i]);
      Arrays moments = optimizer_.moments_of(names_[i], wide);
      const Array result = optimizer_.update(wide, widened(gradients_[i]), moments, step_of(optimizer_, names_[i]));
      made.push_back(updated[names_[i]] = converted(result, parameters_[i].dtype()));
      for (std::size_t k = 0; k < optimizer_.moment_names_.size(); ++k)
        made.push_back(kept[key_of(k, i)] = moments.at(k));
    }
    eval_together(made);  // what was left pending would keep old arrays alive
    count_step(optimizer_, names_);
    for (auto& [key, moment] : kept) optimizer_.moments_[key] = std::move(moment);
    return updated;
  }

  /// For a rule whose C++ numbers must be worked out anew for each step.
  Tree step_on_host() const {
    const auto step = [self = std::weak_ptr(optimizer_.self_), names = names_](const Arrays& given) {
      Tree parameters, gradients;
      for (std::size_t i = 0; i < names.size(); ++i) {
        parameters[names[i]] = given[i];
        gradients[names[i]] = given[names.size() + i];
      }
      Arrays updated;
      for (const auto& [name, parameter] : find(self).step(parameters, gradients)) updated.push_back(parameter.copy());
      return updated;
    };
    Arrays given = parameters_;
    given.insert(given.end(), gradients_.begin(), gradients_.end());
    const Arrays made = call_at_each_replay(step, given, parameters_, Turn::in_order);
    Tree updated;
    for (std::size_t i = 0; i < names_.size(); ++i) updated[names_[i]] = made[i];
    return updated;
  }

  /// Each replay first asks the host for the moments and the step's numbers, writes the moments in place, and has the
  /// step counted last, so that an error on the way leaves the optimizer as it was.
  Tree step_in_graph() const {
    const auto slots = std::make_shared<const Slots>(*this);
    const std::weak_ptr self = optimizer_.self_;
    const Arrays state = call_at_each_replay([self, slots](const Arrays&) { return slots->fetch(find(self)); }, {},
                                             slots->like(), Turn::early);
    const std::size_t kinds = optimizer_.moment_names_.size();
    Tree updated;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const Slots::Slot& slot = slots->each[i];
      Arrays moments, numbers;
      for (std::size_t k = 0; k < kinds; ++k) moments.push_back(state[i * kinds + k]);
      for (std::size_t k = 0; k < slots->numbers; ++k)
        numbers.push_back(state[names_.size() * kinds + slot.table](slot.row, k));
      const Array result =
          optimizer_.update_with_numbers(widened(parameters_[i]), widened(gradients_[i]), moments, numbers);
      updated[names_[i]] = converted(result, parameters_[i].dtype());
      for (std::size_t k = 0; k < kinds; ++k) state[i * kinds + k].assign(moments[k]);
    }
    const auto count = [self, names = names_](const Arrays&) {
      count_step(find(self), names);
      return Arrays();
    };
    call_at_each_replay(count, {}, {}, Turn::late);
    return updated;
  }

 private:
  /// Where a replay finds each parameter's moments and numbers.
  struct Slots {
    struct Slot {
      std::string name;
      std::size_t first_moment;
      Shape shape;
      std::size_t table;
      std::int64_t row;
    };
    /// The numbers of the parameters of one working type on one device, a row for each.
    struct Table {
      DType type;
      Device device;
      std::int64_t rows;
    };

    explicit Slots(const Stepper& stepper)
        : kinds(stepper.optimizer_.moment_names_.size()), numbers(stepper.optimizer_.numbers_of_step(1).size()) {
      for (std::size_t i = 0; i < stepper.names_.size(); ++i) {
        const Array& parameter = stepper.parameters_[i];
        const Table wanted{working_type(parameter.dtype()), parameter.device(), 0};
        const auto suits = [&](const Table& table) {
          return table.type == wanted.type && table.device == wanted.device;
        };
        const auto table = static_cast<std::size_t>(std::ranges::find_if(tables, suits) - tables.begin());
        if (table == tables.size()) tables.push_back(wanted);
        each.push_back({stepper.names_[i], keys.size(), parameter.shape(), table, tables[table].rows++});
        for (std::size_t k = 0; k < kinds; ++k) {
          by_key.push_back(keys.size());
          keys.push_back(stepper.key_of(k, i));
        }
      }
      std::ranges::sort(by_key, {}, [&](std::size_t i) -> const std::string& { return keys[i]; });
    }

    /// Arrays like those of `fetch`.
    Arrays like() const {
      Arrays arrays;
      for (const Slot& slot : each) arrays.insert(arrays.end(), kinds, zeros_for(slot));
      for (const Table& table : tables) arrays.push_back(zeros({table.rows, numbers}, table.type, table.device));
      return arrays;
    }

    /// The moments, and then the tables.
    Arrays fetch(Optimizer& optimizer) const {
      check_rate(optimizer);
      Arrays arrays = found_in(optimizer.moments_);
      std::vector<std::vector<double>> rows(tables.size());
      std::vector<double> row;
      std::int64_t last_step = 0;
      for (const Slot& slot : each) {
        make_ready(optimizer, slot, std::span(arrays).subspan(slot.first_moment, kinds));
        const std::int64_t step = unmissed_step(optimizer, slot.name);
        if (std::exchange(last_step, step) != step) row = optimizer.numbers_of_step(step);
        rows[slot.table].insert(rows[slot.table].end(), row.begin(), row.end());
      }
      for (std::size_t i = 0; i < tables.size(); ++i) {
        const Shape shape{tables[i].rows, numbers};
        arrays.push_back(tables[i].type == f64
                             ? asarray(rows[i], shape, tables[i].device)
                             : asarray(std::vector<float>(rows[i].begin(), rows[i].end()), shape, tables[i].device));
      }
      return arrays;
    }

    /// The moment under each key, or `Array()`. One walk along the tree costs far less than a search for each.
    Arrays found_in(const Tree& moments) const {
      Arrays found;
      found.reserve(keys.size() + tables.size());
      found.resize(keys.size());
      auto entry = moments.begin();
      for (auto place = by_key.begin(); place != by_key.end() && entry != moments.end();) {
        const int order = entry->first.compare(keys[*place]);
        if (order == 0) found[*place] = entry->second;
        if (order >= 0) ++place;
        if (order <= 0) ++entry;
      }
      return found;
    }

    void make_ready(Optimizer& optimizer, const Slot& slot, std::span<Array> found) const {
      const Table& table = tables[slot.table];
      const auto is_ready = [&](const Array& moment) {
        return moment.has_value() && moment.dtype() == table.type && moment.shape() == slot.shape &&
               moment.device() == table.device;
      };
      if (optimizer.steps_ > 0 && std::ranges::all_of(found, is_ready)) return;
      const Arrays moments = optimizer.moments_of(slot.name, zeros_for(slot));
      if (is_joining(optimizer, slot.name)) optimizer.missed_steps_[slot.name] = optimizer.steps_;
      for (std::size_t k = 0; k < kinds; ++k)
        found[k] = optimizer.moments_[keys[slot.first_moment + k]] = moments.at(k);
    }

    Array zeros_for(const Slot& slot) const {
      return zeros(slot.shape, tables[slot.table].type, tables[slot.table].device);
    }

    std::size_t kinds;                // of moments
    std::size_t numbers;              // of a row
    std::vector<std::string> keys;    // of each slot's moments in turn
    std::vector<std::size_t> by_key;  // their places, in a Tree's order
    std::vector<Slot> each;
    std::vector<Table> tables;
  };

  static Optimizer& find(const std::weak_ptr<Optimizer*>& self) {
    const std::shared_ptr<Optimizer*> found = self.lock();
    if (!found)
      fail<ValueError>("compile: the optimizer that the function captured is gone; keep it as long as the function");
    return **found;
  }

  /// A bad rate from a schedule is an error of the step that would use it.
  static void check_rate(const Optimizer& optimizer) {
    check_not_negative(optimizer.name_, "the scheduled rate", optimizer.rate_);
  }

  std::string key_of(std::size_t kind, std::size_t parameter) const {
    return optimizer_.moment_names_[kind] + "." + names_[parameter];
  }

  static bool is_joining(const Optimizer& optimizer, const std::string& name) {
    return optimizer.steps_ > 0 && !optimizer.moment_names_.empty() && !optimizer.has_moments(name);
  }

  /// The number of the step that the parameter is about to take.
  static std::int64_t step_of(const Optimizer& optimizer, const std::string& name) {
    return is_joining(optimizer, name) ? 1 : unmissed_step(optimizer, name);
  }

  /// The same for one that has its moments.
  static std::int64_t unmissed_step(const Optimizer& optimizer, const std::string& name) {
    const auto missed = optimizer.missed_steps_.find(name);
    return optimizer.steps_ + 1 - (missed != optimizer.missed_steps_.end() ? missed->second : 0);
  }

  /// `names` are in order.
  static void count_step(Optimizer& optimizer, const std::vector<std::string>& names) {
    if (optimizer.schedule_) optimizer.rate_ = optimizer.schedule_(optimizer.steps_ + 1);
    if (!optimizer.moment_names_.empty()) {
      const std::string prefix = optimizer.moment_names_[0] + ".";
      std::size_t present = 0;
      for (const auto& [key, moment] : optimizer.moments_) {
        if (!key.starts_with(prefix)) continue;
        const std::string_view name = std::string_view(key).substr(prefix.size());
        if (std::ranges::binary_search(names, name, std::less<std::string_view>())) {
          ++present;
        } else {
          ++optimizer.missed_steps_[std::string(name)];
        }
      }
      for (std::size_t i = 0; i < names.size() && present < names.size(); ++i) {
        if (is_joining(optimizer, names[i])) optimizer.missed_steps_[names[i]] = optimizer.steps_;
      }
    }
    ++optimizer.steps_;
  }

  Optimizer& optimizer_;
  std::vector<std::string> names_;
  Arrays parameters_, gradients_;
};

Tree Optimizer::step(const Tree& parameters, const Tree& gradients) {
  const Stepper stepper(*this, parameters, gradients);
  if (parameters.empty()) return {};
  const std::uint64_t capture = weft::detail::current_capture();
  if (capture == 0 || capture == capture_) return stepper.step_now();
  return numbers_of_step(1).empty() ? stepper.step_on_host() : stepper.step_in_graph();
}

}  // namespace weft::nn
