#include "ode/ensemble/recorder.hpp"

namespace weft::ode {

Schedule::Schedule(const Equations& equations, Slot list)
    : equations_(equations),
      list_(list),
      is_listed_(equations.arguments[list].has_value()),
      count_(is_listed_ ? equations.arguments[list]->extent(-2) : Value(list == Slot::saves ? 1 : 0, i32)),
      passed_(0, i32),
      due_{equations.number(0), equations.number(0)} {}

Value Schedule::position(const Value& passed) const {
  return is_listed_ ? where(equations_.direction < 0, count_ - 1 - passed, passed) : Value(1, i32);
}

Value Schedule::place(const Value& passed) const {
  const std::optional<Ref>& order = equations_.arguments[Slot::order];
  if (!order) return {0, i32};
  Value found = position(passed);
  if_(equations_.arguments.is_shuffled, [&] { found = equations_.element(order, {found}); });
  return found;
}

void Schedule::go_to(const Value& passed) {
  passed_ = passed;
  due_ = {infinity, 0};
  if_(passed_ < count_, [&] { due_ = time(passed_); });
}

Recorder::Recorder(const Equations& equations)
    : Schedule(equations, Slot::saves),
      folded(static_cast<std::size_t>(equations.program.folded), equations.number(0)),
      equations_(equations) {}

void Recorder::start() {
  go_to(0);
  for (int i = 0; i < std::ssize(folded); ++i) folded[i] = equations_.initial_of_reduction(i);
}

void Recorder::store(const std::function<Value(const Index&)>& state) {
  const Value at = place(passed());
  if (!equations_.program.reduce)
    equations_.each_state([&](const Index& i) { equations_.output(Slot::u, {at, i.value()}, state(i)); });
  advance();
}

void Recorder::record(const Vector& u) {
  if (const std::optional<RecordedFunction>& reduce = equations_.program.reduce) {
    const std::optional<Ref>& kept = equations_.arguments[Slot::folds];
    for (std::size_t i = 0; kept && i < folded.size(); ++i) (*kept)(passed(), i, global_id()) = folded[i];
    Values given = folded;
    for (const Value& each : u.values()) given.push_back(each);
    const Moment at{equations_.with_tangent(equations_.direction * due().high, drift()),
                    equations_.direction * due().low};
    folded = equations_.function(*reduce)(given, equations_.parameters(), at);
  }
  store([&](const Index& i) { return u[i]; });
}

void Recorder::miss() {
  store([&](const Index& /*i*/) { return equations_.number(not_a_number); });
}

void Recorder::finish() {
  while_([&] { return passed() < count(); }, [&] { miss(); });
  for (std::size_t i = 0; i < folded.size(); ++i) equations_.output(Slot::reduced, {i}, folded[i]);
}

}  // namespace weft::ode
