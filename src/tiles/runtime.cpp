// The public face of the engine.
#include <cstdio>
#include <weft/process.hpp>

#include "tiles/engine.hpp"
#include "tiles/monitor.hpp"
#include "tiles/scope.hpp"
#include "tiles/text.hpp"
#include "tiles/workers.hpp"

namespace weft::tiles {

using detail::Engine;
using detail::Task;

namespace {

/// With no body yet. It goes to the rank `home` if the scope has that.
Task users_task(const char* operation, std::string name, bool has_body, std::vector<Future> inputs,
                std::optional<int> home = none) {
  Engine& engine = Engine::current(operation);
  if (!has_body) detail::refuse<ValueError>(operation, "the body of \"", name, "\" is empty");
  const std::shared_ptr<const detail::Places> places = detail::places_in_scope(operation, engine);
  const int rank = home && places->devices[*home] != 0 ? *home : engine.choose_rank(places->ranks, inputs);
  return {std::move(name), std::nullopt, {rank, places->devices[rank]}, {}, std::move(inputs), detail::BodyKind::user};
}

}  // namespace

Runtime::Runtime() : Runtime(default_devices()) {}

Runtime::Runtime(std::vector<Device> devices_of_this_rank)
    : engine_(std::make_unique<Engine>(std::move(devices_of_this_rank))) {}

Runtime::~Runtime() {
  if (engine_->end()) return;
  // The process then exits without finalising MPI, and the launcher reports a failure.
  std::fprintf(stderr, "weft: rank %d gives up its tasks, since the ranks did not all submit the same ones\n", rank());
  static_cast<void>(engine_.release());  // NOLINT(bugprone-unused-return-value): StarPU still points into it
}

int Runtime::rank() const { return engine_->world().rank; }

int Runtime::ranks() const { return engine_->world().ranks(); }

const std::vector<Device>& Runtime::devices() const { return engine_->world().devices; }

void Runtime::wait() const { Engine::current("Runtime::wait").wait(); }

void Runtime::cancel() const { engine_->cancel(); }

bool is_in_task() { return detail::Workers::is_worker_thread(); }

Progress Runtime::progress() const { return engine_->monitor().progress(); }

void Runtime::on_progress(std::function<void(const Progress&)> callback) const {
  Engine::current("Runtime::on_progress").monitor().on_progress(std::move(callback));
}

void Runtime::start_trace() const { engine_->monitor().start_trace(); }

Array Future::fetch(Device device) const {
  Array copy;
  Engine::current("Future::fetch").collect("Future::fetch", {*this}, device, [&](std::size_t, const Array& value) {
    copy = value.device() == device ? value.copy() : value.to(device);
  });
  return copy;
}

Future spawn(std::string name, std::function<Array(const std::vector<Array>&)> body, std::vector<Future> inputs) {
  Task task = users_task("spawn", std::move(name), body != nullptr, std::move(inputs));
  task.body = std::move(body);
  return Engine::current("spawn").submit(std::move(task));
}

std::vector<Future> spawn_many(std::string name, int count,
                               std::function<std::vector<Array>(const std::vector<Array>&)> body,
                               std::vector<Future> inputs) {
  constexpr int most = 1 << 22;
  if (count < 1 || count > most)
    detail::refuse<ValueError>("spawn_many", '"', name, "\" must give from 1 to ", most, " arrays, not ", count);
  Task task = users_task("spawn_many", std::move(name), body != nullptr, std::move(inputs));
  return Engine::current("spawn_many").submit_many(std::move(task), count, std::move(body));
}

Future update(std::string name, std::function<void(const Array& target, const std::vector<Array>&)> body, Future target,
              std::vector<Future> inputs) {
  Engine& engine = Engine::current("update");
  const int home = engine.node_of("update", target).place.rank;
  inputs.insert(inputs.begin(), std::move(target));
  Task task = users_task("update", std::move(name), body != nullptr, std::move(inputs), home);
  task.updates = true;
  task.body = [body = std::move(body)](const detail::Arrays& in) {
    body(in[0], {in.begin() + 1, in.end()});
    return in[0];
  };
  return engine.submit(std::move(task));
}

}  // namespace weft::tiles
