#include "tiles/peers.hpp"

#include <algorithm>
#include <cstring>

#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

constexpr std::int64_t meeting_tags = 2;  // no rank can be two meetings ahead of another

/// What some ranks say. Two merge by the maximum of each field, so a number comes with its complement: the ranks agree
/// on it if those still match.
enum Field : std::uint8_t { tasks_hash, not_tasks_hash, purpose_hash, not_purpose_hash, leaver, bank_is_busy, fields };
using Vote = std::array<std::uint64_t, fields>;

}  // namespace

/// Packs on the thread that made the result, which does not have to contend for the device as MPI's thread would.
class Peers::Dispatch final : public Step {
 public:
  Dispatch(Peers& peers, std::shared_ptr<Result> result, std::uint64_t task, int rank, std::int64_t tag)
      : peers_(peers), result_(std::move(result)), task_(task), rank_(rank), tag_(tag) {}

  void start(std::unique_ptr<Step> /*self*/) noexcept override {
    const Monitor::Time start = Monitor::now();
    std::int64_t bytes = 0;
    Parcel parcel;
    try {
      parcel = result_->pack();
      bytes = result_->bytes();
    } catch (const std::exception& error) {
      parcel = Result::pack({task_, cat("rank ", peers_.world_.rank, " could not send a result: ", error.what())});
    }
    result_.reset();
    end();
    peers_.graph_.send(std::move(parcel), rank_, tag_, [&peers = peers_, rank = rank_, tag = tag_, bytes, start] {
      peers.monitor_.sent(rank, bytes, start);
      peers.close_transfer(tag);
    });
  }

 private:
  Peers& peers_;
  std::shared_ptr<Result> result_;
  std::uint64_t task_;
  int rank_;
  std::int64_t tag_;
};

Peers::Peers(const World& world, Graph& graph, Monitor& monitor, Backlog& backlog)
    : world_(world),
      graph_(graph),
      monitor_(monitor),
      backlog_(backlog),
      sent_(world.ranks()),
      received_(world.ranks()) {}

std::int64_t Peers::open_transfer(std::int64_t& count) {
  backlog_.add();
  ++open_[bank_];
  return meeting_tags + 2 * count++ + static_cast<std::int64_t>(bank_);
}

void Peers::close_transfer(std::int64_t tag) {
  --open_[(tag - meeting_tags) % 2];
  backlog_.remove();
}

void Peers::send(std::shared_ptr<Result> result, std::uint64_t task, int rank) {
  Signal turn = result->turn(graph_);
  auto dispatch = std::make_unique<Dispatch>(*this, std::move(result), task, rank, open_transfer(sent_[rank]));
  dispatch->inputs.push_back(std::move(turn));
  graph_.add(std::move(dispatch));
}

std::shared_ptr<Result> Peers::receive(int rank) {
  const Signal arrival = graph_.new_signal();
  auto result = std::make_shared<Result>(arrival);
  const std::int64_t tag = open_transfer(received_[rank]);
  graph_.receive(arrival, rank, tag, [this, result, tag](Parcel parcel) {
    monitor_.received(result->unpack(std::move(parcel)));
    close_transfer(tag);
  });
  return result;
}

// By dissemination: Hensgen, Finkel and Manber, "Two algorithms for barrier synchronization" (1988). The messages go
// through StarPU, so that only its thread calls MPI.
Agreement Peers::agree(Digest tasks, Digest purpose) {
  const int rank = world_.rank, ranks = world_.ranks();
  Vote vote{tasks.value, ~tasks.value, purpose.value, ~purpose.value};
  vote[leaver] = purpose.value == leaving.value ? rank + 1 : 0;
  vote[bank_is_busy] = open_[1 - bank_] > 0 ? 1 : 0;
  const std::int64_t tag = meetings_++ % meeting_tags;
  for (int distance = 1; distance < ranks; distance *= 2) {
    Parcel said(sizeof vote);
    std::memcpy(said.data(), vote.data(), sizeof vote);
    Vote heard{};
    const Signal arrival = graph_.new_signal();
    graph_.receive(arrival, (rank - distance + ranks) % ranks, tag,
                   [&](Parcel parcel) { std::memcpy(heard.data(), parcel.data(), sizeof heard); });
    graph_.send(std::move(said), (rank + distance) % ranks, tag, [] {});
    arrival->wait();
    for (std::size_t field = 0; field < fields; ++field) vote[field] = std::max(vote[field], heard[field]);
  }
  if (vote[bank_is_busy] == 0) {
    bank_ = 1 - bank_;
    std::ranges::fill(sent_, 0);
    std::ranges::fill(received_, 0);
  }
  return {vote[tasks_hash] == ~vote[not_tasks_hash], vote[purpose_hash] == ~vote[not_purpose_hash],
          static_cast<int>(vote[leaver]) - 1};
}

}  // namespace weft::tiles::detail
