// What a task has left on one rank.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>
#include <weft/array.hpp>

#include "tiles/graph.hpp"
#include "tiles/monitor.hpp"

namespace weft::tiles::detail {

struct Failure {
  std::uint64_t task;  // its number in the order of submission
  std::string message;
};
using FailurePtr = std::shared_ptr<const Failure>;

/// The failure of the task that was submitted first. Either may be null.
FailurePtr earlier(const FailurePtr& a, const FailurePtr& b);

/// The most that a value may take if it is to fit in a parcel.
inline constexpr std::int64_t most_sent_bytes = Parcel::most_bytes - 1023;

inline std::int64_t bytes_of(const Array& array) { return array.size() * itemsize(array.dtype()); }

/// Reads a value that is kept in a file onto a device.
using Source = std::function<Array(Device)>;

/// A value or a failure, which is set once. The value may be on a device, in a message from another rank, or in a file.
class Result {
 public:
  /// `signal` is to be raised after it is set. It may be null if that comes before any use.
  explicit Result(const Signal& signal) : signal_(signal), turn_(signal) {}

  /// What to wait for, or null if it is set.
  Signal pending() const;
  /// What a step that uses it lists among its inputs, so that StarPU puts one that writes it after those that read it.
  /// For the thread that submits.
  Signal turn(Graph& graph);

  void set(Array value, FailurePtr failure);
  void set(Source source, std::int64_t bytes);
  /// Sets it from another rank's `pack`, and gives the elements' bytes. It touches no device, which might be busy.
  std::int64_t unpack(Parcel parcel);

  const FailurePtr& failure() const { return failure_; }
  std::int64_t bytes() const { return bytes_; }
  /// The value if it is on a device, and else `Array()`.
  Array resident() const;
  /// The value where it is, or else on `device`. One from another rank stays there, and one from a file does not.
  Array value(Device device);

  /// Holds `charge` for as long as the value is on its device. False if it holds one already, or there is no value.
  bool charge(std::shared_ptr<void> charge);
  /// Takes the value off its device. If `spill`, which gives a way to read it again, throws, the value stays.
  void evict(const std::function<Source(const Array&)>& spill);
  /// Lets go of the value, which nothing will ask for again.
  void drop();

  /// Throws OutOfMemory, or what reading the value throws.
  Parcel pack();
  static Parcel pack(const Failure& failure);

 private:
  std::weak_ptr<Handle> signal_, turn_;
  std::atomic<bool> is_set_ = false;
  FailurePtr failure_;
  std::int64_t bytes_ = 0;

  mutable std::mutex mutex_;  // for the rest, once it is set
  Array value_;
  Parcel parcel_;
  Source source_;
  std::shared_ptr<void> charge_;
};

class Store;

/// The copies of a result on this rank's devices, which the tasks of one operation share.
class Visit {
 public:
  Visit(std::shared_ptr<Result> result, Store& store) : result_(std::move(result)), store_(store) {}

  Result& result() const { return *result_; }

  /// The value on `device`, where it is copied once unless that is short of memory.
  Array on(Device device, Monitor& monitor);

  /// The value where it is, or on `device` if it is on none.
  Array anywhere(Device device);

  /// Lets go of the value and its copies.
  void drop();

 private:
  std::shared_ptr<Result> result_;
  Store& store_;
  std::mutex mutex_;
  std::vector<Array> copies_;
};

}  // namespace weft::tiles::detail
