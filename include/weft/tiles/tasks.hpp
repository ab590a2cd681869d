// Tasks, their futures, and the places where they run.
//
// Under a launcher every rank runs the same program: it submits the same tasks in the same order, and makes the same
// calls that wait. Ranks that do not all get an Error at their next wait. Submitting or waiting inside a task, or with
// no Runtime, throws Error too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>
#include <weft/array.hpp>

namespace weft::tiles {
namespace detail {
struct Access;
class Engine;
struct Node;
}  // namespace detail

/// What one rank has done since its Runtime began.
struct Progress {
  std::int64_t submitted = 0;       ///< tasks that were placed on this rank
  std::int64_t finished = 0;        ///< those of them that have ended, in any way
  std::int64_t failed = 0;          ///< those that threw, or whose input had failed
  std::int64_t bytes_sent = 0;      ///< of elements, to other ranks
  std::int64_t bytes_received = 0;  ///< from other ranks
  std::int64_t bytes_copied = 0;    ///< of tasks' inputs, from one of this rank's devices to another
};

/// The engine, of which a process has one at a time. Under a launcher it starts MPI if nobody has.
class Runtime {
 public:
  /// On `default_devices()`.
  Runtime();
  /// Ranks may give different lists. Throws ValueError on every rank if one is empty or repeats a device.
  explicit Runtime(std::vector<Device> devices_of_this_rank);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Waits for every task and every rank.
  ~Runtime();

  int rank() const;
  int ranks() const;
  const std::vector<Device>& devices() const;

  /// Waits until all tasks so far have ended on every rank. A failed one is no error here.
  void wait() const;

  /// Makes those of this rank's tasks fail that have been submitted and have not started. Later ones run as usual. It
  /// does not wait, and any thread may call it, also while another waits.
  void cancel() const;

  Progress progress() const;

  /// Has `callback` called as each of this rank's tasks ends, on that task's thread and one call at a time. If it
  /// throws, that task fails. An empty function ends the calls.
  void on_progress(std::function<void(const Progress&)> callback) const;

  /// Records tasks and transfers from now on.
  void start_trace() const;

  /// Waits, ends the recording, and has rank 0 write that of all ranks in the Chrome trace format. Throws FileError.
  void save_trace(const std::filesystem::path& path) const;

 private:
  std::unique_ptr<detail::Engine> engine_;
};

/// Whether this thread runs tasks, and so may neither submit nor wait.
bool is_in_task();

/// Where tasks may run: a set of (rank, device).
class Scope {
 public:
  static Scope any();
  /// The device with this spec, on each rank that has it.
  static Scope on(Device device);
  /// Each device of one rank.
  static Scope rank(int rank);

  friend Scope operator|(const Scope& a, const Scope& b);
  friend Scope operator&(const Scope& a, const Scope& b);

 private:
  friend struct detail::Access;

  struct Term {
    std::optional<int> rank;
    std::optional<std::string> spec;
    bool operator==(const Term&) const = default;
  };
  void add(Term term);

  std::vector<Term> terms_;  // of a union
};

namespace detail {

class EnteredScope {
 public:
  explicit EnteredScope(Scope scope);
  EnteredScope(const EnteredScope&) = delete;
  EnteredScope& operator=(const EnteredScope&) = delete;
  ~EnteredScope();

 private:
  Scope scope_;
  const Scope* outer_;
};

}  // namespace detail

/// Calls `body`. The tasks and tiles that this thread makes meanwhile stay within `scope`; the innermost one counts.
/// Making any in a scope that holds none of the Runtime's places throws ValueError.
template <class Body>
std::invoke_result_t<Body> with_scope(const Scope& scope, Body body) {
  const detail::EnteredScope entered(scope);
  return body();
}

/// `what()` names the task that failed, its device and rank, and its message. Of several, the one submitted first.
struct TaskFailed : Error {
  using Error::Error;
};

/// The array that a task gives. It never changes, and it is freed once no handle and no unfinished task needs it.
class Future {
 public:
  /// No future. Using it throws ValueError.
  Future() = default;

  bool has_value() const { return node_ != nullptr; }

  /// Waits, and gives a copy of the value, or throws TaskFailed: the same on every rank.
  Array fetch(Device device = cpu()) const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::Node> node_;
  std::optional<Axes> order_;  // of the value's axes, as a transposed array sees them
};

/// Submits a task, and waits only if very many are unfinished. `body` runs later on another thread, so what it captures
/// by reference must outlive it. It gets read-only views of the inputs on its device, which is the default one
/// meanwhile. If it throws, or its work meets a fault, the task fails, and so does each that depends on it.
Future spawn(std::string name, std::function<Array(const std::vector<Array>&)> body, std::vector<Future> inputs = {});

/// A task that gives `count` arrays. It fails if the body gives another number.
std::vector<Future> spawn_many(std::string name, int count,
                               std::function<std::vector<Array>(const std::vector<Array>&)> body,
                               std::vector<Future> inputs = {});

/// A task that changes a value: `body` writes into its first argument. Other holders of `target` still see the old
/// value. If there are none, as after `std::move(target)`, it waits for the tasks that read that, and nothing is
/// copied.
Future update(std::string name, std::function<void(const Array& target, const std::vector<Array>&)> body, Future target,
              std::vector<Future> inputs = {});

}  // namespace weft::tiles
