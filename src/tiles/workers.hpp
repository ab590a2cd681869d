// A thread for each device, and the tasks that are ready for them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tiles/graph.hpp"
#include "tiles/world.hpp"

namespace weft::tiles::detail {

/// A step that needs a device's thread.
class Job : public Step {
 public:
  virtual void run(std::size_t device) noexcept = 0;
  /// Called after `run`, when the device can take other jobs again.
  virtual void finish() noexcept = 0;

  /// Of the jobs that wait, the one with the least goes first.
  std::pair<std::uint64_t, std::uint64_t> order;
};

class Workers {
 public:
  explicit Workers(std::size_t devices);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  /// Gives the job to a free device among `allowed`, if possible to `preferred`, or else to the next that comes free.
  void push(std::unique_ptr<Job> job, DeviceSet allowed, std::optional<std::size_t> preferred);

  /// Waits for the jobs that are running. No other starts.
  void stop();

  static bool is_worker_thread();

 private:
  /// A heap.
  using Queue = std::vector<std::unique_ptr<Job>>;

  struct Worker {
    std::unique_ptr<Job> handed;
    std::atomic<bool> called = false;
    std::condition_variable wakes;
    std::thread thread;
  };

  void serve(std::size_t device);
  std::unique_ptr<Job> next_job(std::size_t device);
  Queue* best_queue(std::size_t device);

  std::mutex mutex_;
  std::map<DeviceSet, Queue> queues_;
  DeviceSet free_;  // no queue holds a job for one of these
  std::size_t turn_ = 0;
  bool stopping_ = false;
  std::deque<Worker> workers_;
};

}  // namespace weft::tiles::detail
