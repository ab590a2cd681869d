// All that touches StarPU, which tracks what waits for what, and carries messages between ranks.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

struct starpu_task;
struct _starpu_data_state;

namespace weft::tiles::detail {

/// The bytes of a message, in memory that StarPU can take over. It must not outlive the Graph.
class Parcel {
 public:
  /// MPI counts them in an int.
  static constexpr std::size_t most_bytes = 0x7FFFFFFF;

  Parcel() = default;
  /// Throws OutOfMemory.
  explicit Parcel(std::size_t size);
  /// Takes over memory of StarPU's.
  Parcel(void* bytes, std::size_t size) : bytes_(static_cast<std::byte*>(bytes), Free{size}) {}

  std::byte* data() const { return bytes_.get(); }
  std::size_t size() const { return bytes_ ? bytes_.get_deleter().size : 0; }
  std::byte* release() { return bytes_.release(); }

 private:
  struct Free {
    std::size_t size;
    void operator()(std::byte* bytes) const;
  };
  std::unique_ptr<std::byte, Free> bytes_;
};

/// A data handle of StarPU's. It is large and slow to register, so it stands for a value only while a step makes
/// or awaits that, and then serves another.
struct Handle {
  _starpu_data_state* data = nullptr;
  std::atomic<int> raised = 0;  // an int, on which the system can wait directly
  Parcel outgoing;
  std::function<void(Parcel)> on_arrival;

  void wait() const { raised.wait(0); }
  void raise() {
    raised = 1;
    raised.notify_all();
  }
};

/// Something that is yet to happen. One step or one receipt raises it, and steps and threads wait for it.
using Signal = std::shared_ptr<Handle>;

/// Work that waits for signals, and may raise one.
class Step {
 public:
  Step() = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  /// Called once the inputs are raised, by the thread that raised the last, or that added the step.
  virtual void start(std::unique_ptr<Step> self) noexcept = 0;

  /// Raises the output, and starts the steps that waited for it alone. Any thread may call it, once.
  void end();

  std::vector<Signal> inputs;
  /// It writes what the first input stands for, and so waits for the earlier steps that read that too.
  bool writes_first = false;
  Signal output;

 private:
  friend class Graph;
  starpu_task* task_ = nullptr;
};

class Graph {
 public:
  explicit Graph(bool with_mpi);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// All steps must have ended, and all messages have been matched.
  ~Graph();

  Signal new_signal();

  /// What raises its inputs must have been added before.
  void add(std::unique_ptr<Step> step);

  /// Neither waits. The functions are called on the thread that does MPI's work. `arrived` is called before `output`
  /// is raised.
  void send(Parcel parcel, int rank, std::int64_t tag, std::function<void()> sent);
  void receive(const Signal& output, int rank, std::int64_t tag, std::function<void(Parcel)> arrived);

 private:
  struct Network;

  std::unique_ptr<Network> network_;
  std::mutex mutex_;  // for the handles
  std::deque<Handle> handles_;
  std::vector<Handle*> spare_;
};

}  // namespace weft::tiles::detail
