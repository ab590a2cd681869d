#include "tiles/execution.hpp"

#include <algorithm>
#include <bit>
#include <weft/native.hpp>

#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

/// A body that threw may have left faults with its thread, for which the next task must not be blamed.
void discard_faults(Device device) {
  for (std::size_t fault = 0; fault < most_devices; ++fault) {
    try {
      device.synchronize();
      return;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the task has failed already
    }
  }
}

}  // namespace

Execution::Execution(Workshop& workshop, Task task, const Node& node, std::vector<Input> operands)
    : workshop_(workshop),
      task_(std::move(task)),
      number_(node.number),
      cancellations_(workshop.cancellations),
      operands_(std::move(operands)),
      result_(node.result) {
  writes_first = task_.updates && Access::node(task_.inputs[0]).use_count() == 1;
  task_.inputs.clear();
  order = {task_.turn == Turn::urgent ? 0 : node.turn, node.number};
}

std::string Execution::title() const { return task_.tile ? task_.name + ' ' + to_string(*task_.tile) : task_.name; }

std::optional<std::size_t> Execution::device_of_largest_input() const {
  const std::vector<Device>& devices = workshop_.world.devices;
  std::optional<std::size_t> holder;
  std::int64_t most = -1;
  for (const Input& operand : operands_) {
    const Array value = operand.visit->result().resident();
    if (!value.has_value() || bytes_of(value) <= most) continue;
    most = bytes_of(value);
    holder = std::ranges::find(devices, value.device()) - devices.begin();
    if (writes_first) break;
  }
  return holder;
}

void Execution::start(std::unique_ptr<Step> self) noexcept {
  const std::optional<std::size_t> holder = device_of_largest_input();
  DeviceSet allowed = task_.place.devices;
  // Any other device would need a copy.
  if (writes_first && holder && *holder < most_devices && (allowed >> *holder & 1) != 0)
    allowed = DeviceSet{1} << *holder;
  workshop_.workers.push(std::unique_ptr<Job>(static_cast<Job*>(self.release())), allowed, holder);
}

Array Execution::input_on(Device device, std::size_t which) {
  const auto& [visit, axes] = operands_[which];
  Array value = task_.kind == BodyKind::view ? visit->anywhere(device) : visit->on(device, workshop_.monitor);
  if (which > 0 || !task_.updates) return rearranged(task_.kind == BodyKind::user ? value.read_only() : value, axes);
  if (writes_first) visit->drop();
  if (weft::detail::is_unshared(value) && value.writable()) return rearranged(value, axes);
  return rearranged(value, axes).copy().eval();
}

Array Execution::compute(Device device) {
  if (workshop_.cancellations != cancellations_) throw Error("it was cancelled");
  const DeviceScope scope(device);
  const bool is_users = task_.kind == BodyKind::user;
  workshop_.store.make_room(device);
  Arrays values;
  values.reserve(operands_.size());
  for (std::size_t i = 0; i < operands_.size(); ++i) values.push_back(input_on(device, i));
  Array value = task_.body(values);
  values.clear();
  if (!value.has_value()) throw ValueError("its body gave an Array that holds nothing");
  if (workshop_.world.ranks() > 1 && bytes_of(value) > most_sent_bytes) {
    throw ValueError(cat("its result takes ", bytes_of(value), " bytes, and on several ranks the limit is ",
                         most_sent_bytes, "; use smaller tiles"));
  }
  // Other code may hold what a user's body gave, and write to it later. The copy fuses with any pending work.
  if (is_users && !(task_.updates && weft::detail::is_unshared(value))) value = copy_on_default_device(value);
  value.eval();
  if (is_users || workshop_.monitor.is_tracing()) device.synchronize();
  return value;
}

template <class Action>
void Execution::attempt(Device device, const Action& action) {
  std::string cause;
  try {
    action();
    return;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {
    cause = "it threw something that is no std::exception";
  }
  discard_faults(device);
  if (failure_) return;
  failure_ = std::make_shared<Failure>(Failure{
      number_, cat("task \"", title(), "\" failed on ", device, " of rank ", workshop_.world.rank, ": ", cause)});
}

void Execution::run(std::size_t device_index) noexcept {
  const Device device = workshop_.world.devices[device_index];
  Monitor& monitor = workshop_.monitor;
  const Monitor::Time start = Monitor::now();
  for (const Input& operand : operands_) failure_ = earlier(failure_, operand.visit->result().failure());
  if (!failure_) attempt(device, [&] { value_ = compute(device); });
  operands_.clear();
  task_.body = nullptr;
  if (monitor.is_tracing()) monitor.trace_task(title(), device, failure_ ? failure_->message : "", start);
  attempt(device, [&] { monitor.finished(failure_ != nullptr); });
}

void Execution::publish() {
  const std::shared_ptr<Result> result = std::move(result_);
  result->set(std::move(value_), std::move(failure_));
  workshop_.store.keep(result);
}

void Execution::finish() noexcept {
  publish();
  end();
  workshop_.backlog.remove();
}

void Execution::run_here() {
  const Device device = workshop_.world.devices[std::countr_zero(task_.place.devices)];
  attempt(device, [&] { value_ = compute(device); });
  publish();
}

}  // namespace weft::tiles::detail
