// Submitting tasks and waiting for them.
//
// Each rank sees every task, runs those that are placed on it, and sends or receives their inputs. No rank waits for a
// task before all have met and found that they submitted the same, so a program that diverges gets an error and no
// hang.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "tiles/pinned_pool.hpp"
#include "tiles/task.hpp"

namespace weft::tiles::detail {

struct Digest;
class Graph;
class Monitor;
class Peers;
struct Workshop;

class Engine {
 public:
  /// The process's engine. Throws Error, naming `operation`, if there is none, or inside a task.
  static Engine& current(const char* operation);

  explicit Engine(std::vector<Device> devices);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Waits for all ranks and tasks. False if the ranks have diverged: then StarPU cannot end, nor the engine with it.
  bool end();

  const World& world() const { return world_; }
  Monitor& monitor();
  /// Differs from that of every earlier engine.
  std::uint64_t serial() const { return serial_; }

  /// Throws unless the future is one of this engine's.
  const Node& node_of(const char* operation, const Future& future) const;

  Future submit(Task task);

  /// Submits `task` with a body that gives `count` arrays, in place of its own.
  std::vector<Future> submit_many(Task task, int count, std::function<Arrays(const Arrays&)> body);

  /// A future whose value is in a file, and is read at each use. Only the place of `task` counts.
  Future refer(const Task& task, std::function<Array(Device)> read, std::int64_t bytes);

  /// Runs a task that has no inputs before it returns, so that its body may use what the caller holds.
  Future run_now(Task task);

  /// The rank among `ranks` for a task of `spawn`'s.
  int choose_rank(const std::vector<int>& ranks, const std::vector<Future>& inputs);

  /// Brings the values to every rank, and calls `use` with each as it is there. One from another rank comes on
  /// `device`. Throws TaskFailed.
  void collect(const char* operation, const std::vector<Future>& futures, Device device,
               const std::function<void(std::size_t, const Array&)>& use);

  void wait();
  void cancel();

  /// While one lives, a value goes to each rank and device once at most. The copies are dropped at its end.
  class Operation {
   public:
    explicit Operation(const char* name);
    Operation(const Operation&) = delete;
    Operation& operator=(const Operation&) = delete;
    ~Operation();

    Engine& engine;
  };

 private:
  Future new_future(const Task& task);
  std::shared_ptr<Visit> bring(const std::shared_ptr<Node>& node, int rank);
  void drop_copies();
  void agree(const char* operation, const Digest& purpose);

  World world_;
  std::uint64_t serial_;
  std::unique_ptr<PinnedPool> pinned_;
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<Workshop> workshop_;
  std::unique_ptr<Peers> peers_;

  std::mutex mutex_;  // of the threads that submit
  std::unique_ptr<Digest> history_;
  std::uint64_t tasks_ = 0;
  std::size_t turn_ = 0;
  int open_operations_ = 0;
  std::vector<std::weak_ptr<Node>> copied_;
};

}  // namespace weft::tiles::detail
