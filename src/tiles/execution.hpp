// Running one task on the rank that it was placed on.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tiles/backlog.hpp"
#include "tiles/monitor.hpp"
#include "tiles/result.hpp"
#include "tiles/store.hpp"
#include "tiles/task.hpp"
#include "tiles/workers.hpp"

namespace weft::tiles::detail {

/// What a rank's tasks share.
struct Workshop {
  explicit Workshop(const World& job) : world(job), monitor(job), store(job.devices), workers(job.devices.size()) {}

  const World& world;
  Monitor monitor;
  Store store;
  Backlog backlog;
  std::atomic<std::uint64_t> cancellations = 0;
  Workers workers;
};

class Execution final : public Job {
 public:
  struct Input {
    std::shared_ptr<Visit> visit;
    std::optional<Axes> order;
  };

  /// `operands` stand for the task's inputs.
  Execution(Workshop& workshop, Task task, const Node& node, std::vector<Input> operands);

  void start(std::unique_ptr<Step> self) noexcept override;
  void run(std::size_t device) noexcept override;
  void finish() noexcept override;

  /// Runs a task with no inputs on this thread, outside the graph.
  void run_here();

 private:
  std::optional<std::size_t> device_of_largest_input() const;
  Array input_on(Device device, std::size_t which);
  Array compute(Device device);
  void publish();
  /// Calls `action`, and makes what it throws this task's failure, unless there is one already.
  template <class Action>
  void attempt(Device device, const Action& action);
  std::string title() const;

  Workshop& workshop_;
  Task task_;
  std::uint64_t number_;
  std::uint64_t cancellations_;  // before it was submitted
  std::vector<Input> operands_;
  std::shared_ptr<Result> result_;
  Array value_;
  FailurePtr failure_;
};

}  // namespace weft::tiles::detail
