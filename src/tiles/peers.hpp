// What passes between ranks: results, and the check that all are at the same point of the same program.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "tiles/backlog.hpp"
#include "tiles/graph.hpp"
#include "tiles/monitor.hpp"
#include "tiles/result.hpp"

namespace weft::tiles::detail {

/// A running hash of numbers.
struct Digest {
  void add(std::uint64_t number) {
    value = (value ^ number) * 0x9E3779B97F4A7C15U;
    value ^= value >> 29;
  }
  std::uint64_t value = 1;
};

/// How the ranks compare at a meeting.
struct Agreement {
  bool same_tasks;
  bool same_purpose;
  int leaving_rank;  // one whose Runtime is ending, or -1
};

/// One thread uses it at a time.
class Peers {
 public:
  /// The purpose of a rank whose Runtime is ending.
  static constexpr Digest leaving{0};

  Peers(const World& world, Graph& graph, Monitor& monitor, Backlog& backlog);

  /// Sends the result of `task` once it is set. Two ranks list the transfers between them in the same order.
  void send(std::shared_ptr<Result> result, std::uint64_t task, int rank);
  std::shared_ptr<Result> receive(int rank);

  /// Waits until every rank has called it, for whatever purpose, and gives all the same answer. If they have the same
  /// tasks, then all those will end, and it is safe to wait for any.
  Agreement agree(Digest tasks, Digest purpose);

 private:
  class Dispatch;

  std::int64_t open_transfer(std::int64_t& count);
  void close_transfer(std::int64_t tag);

  const World& world_;
  Graph& graph_;
  Monitor& monitor_;
  Backlog& backlog_;
  std::int64_t meetings_ = 0;

  // StarPU keeps a record for each tag that it has seen, so tags are used again. They come from one of two banks, which
  // change places at a meeting if no rank has a transfer open in the other.
  std::size_t bank_ = 0;
  std::array<std::atomic<std::int64_t>, 2> open_{};
  std::vector<std::int64_t> sent_, received_;  // for each rank, since the banks changed
};

}  // namespace weft::tiles::detail
