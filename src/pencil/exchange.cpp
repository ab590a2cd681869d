#include "pencil/exchange.hpp"

#include <climits>
#include <weft/native.hpp>

namespace weft::pencil {

/// One execution. Round r is made and sent before round r - 1 is waited for and unpacked.
class Exchange::Run {
 public:
  Run(const Exchange& exchange, const Placed& target, const Mailboxes& mail, Trouble& trouble, StageReport& report)
      : exchange_(exchange), target_(target), mail_(mail), trouble_(trouble), report_(report) {}

  void all(const Source& source) {
    const std::int64_t rounds = exchange_.rounds();
    // MPI copies a GPU's memory in the current context, in whichever call moves a message on.
    std::optional<NativeContext> context;
    trouble_.attempt([&] { context.emplace(target_.array.device()); });
    if (exchange_.method_ == Method::point_to_point && mail_.incoming.is_direct())
      packing([&] { target_address_ = address_of(target_.array); });
    for (std::int64_t round = 0; round <= rounds; ++round) {
      if (round < rounds) start(round, source);
      if (round > 0) finish(round - 1);
    }
    for (InFlight& flight : flights_) wait(flight.sends);
    packing([&] { target_.array.device().synchronize(); });
  }

 private:
  /// A round's part of a message, and where it lies in the mailbox.
  struct Parcel {
    int peer;
    Box box;
    std::int64_t offset;
  };

  /// What MPI holds on to until a round is over.
  struct InFlight {
    std::vector<MPI_Request> sends, receives;
    std::vector<int> tables;
  };

  template <class Use>
  void for_parcels(const std::vector<Message>& messages, std::int64_t round, const Use& use) const {
    std::int64_t offset = 0;
    for (const Message& message : messages) {
      const Parcel parcel{message.peer, message.box.part(exchange_.cuts_, round), offset};
      if (parcel.box.size() > 0) use(parcel);
      offset += parcel.box.size();
    }
  }

  int bytes(std::int64_t elements) const { return static_cast<int>(elements * itemsize(exchange_.type_)); }

  Array view(const Mailbox& mailbox, std::int64_t round, const Parcel& parcel) const {
    return laid_out(mailbox.elements(round), parcel.box.shape, exchange_.order_, parcel.offset);
  }

  /// Where in the target MPI can leave a parcel, or null.
  std::byte* landing(const Parcel& parcel) const {
    const auto start = target_address_ != nullptr ? target_.run_of(parcel.box, exchange_.order_) : std::nullopt;
    return start ? target_address_ + *start * itemsize(exchange_.type_) : nullptr;
  }

  template <class Work>
  void packing(const Work& work) {
    trouble_.attempt(work);
    clock_.add_to(report_.packing_seconds);
  }

  void wait(std::vector<MPI_Request>& requests) {
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    requests.clear();
    clock_.add_to(report_.mpi_seconds);
  }

  void start(std::int64_t round, const Source& source) {
    InFlight& flight = flights_[round % 2];
    const bool one_by_one = exchange_.method_ == Method::point_to_point;
    Placed made;
    trouble_.attempt([&] { made = source(round); });
    clock_.add_to(report_.transform_seconds);

    // Receives come only after that: the source of a plan in place may have lain where messages land. The host's
    // kernels have ended when their calls return, so there each message leaves as soon as it is packed. A GPU packs
    // them all, and is waited for once.
    const Device device = target_.array.device();
    const bool is_eager = one_by_one && is_host(device);
    if (is_eager) post_receives(round);

    wait(flight.sends);
    std::int64_t packed = 0;
    for_parcels(exchange_.outgoing_, round, [&](const Parcel& parcel) {
      packing([&] { copy_block(view(mail_.outgoing, round, parcel), made[parcel.box]); });
      if (is_eager) send(round, parcel);
      packed += parcel.box.size();
      ++report_.messages_sent;
    });
    report_.bytes_sent += bytes(packed);
    weft::detail::Fence published;
    packing([&] { published = mail_.outgoing.publish(round, packed, device); });

    const auto keep = [&] {
      const Box kept = exchange_.kept_.part(exchange_.cuts_, round);
      if (kept.size() > 0) packing([&] { copy_block(target_[kept], made[kept]); });
    };
    if (!is_host(device)) keep();
    packing([&] { published.wait(); });
    if (!one_by_one) {
      send_to_all(round);
    } else if (!is_eager) {
      post_receives(round);
      for_parcels(exchange_.outgoing_, round, [&](const Parcel& parcel) { send(round, parcel); });
    }
    if (is_host(device)) keep();
  }

  void post_receives(std::int64_t round) {
    for_parcels(exchange_.incoming_, round, [&](const Parcel& parcel) {
      std::byte* const place = landing(parcel);
      MPI_Irecv(place != nullptr ? place : mail_.incoming.address(round) + bytes(parcel.offset),
                bytes(parcel.box.size()), MPI_BYTE, parcel.peer, 0, exchange_.group_,
                &flights_[round % 2].receives.emplace_back());
    });
    clock_.add_to(report_.mpi_seconds);
  }

  void send(std::int64_t round, const Parcel& parcel) {
    MPI_Isend(mail_.outgoing.address(round) + bytes(parcel.offset), bytes(parcel.box.size()), MPI_BYTE, parcel.peer, 0,
              exchange_.group_, &flights_[round % 2].sends.emplace_back());
    clock_.add_to(report_.mpi_seconds);
  }

  void send_to_all(std::int64_t round) {
    InFlight& flight = flights_[round % 2];
    const int peers = exchange_.group_size_;
    flight.tables.assign(4 * peers, 0);
    // The counts, and after them the displacements.
    const auto table_of = [&](const std::vector<Message>& messages, int* table) {
      for_parcels(messages, round, [&](const Parcel& parcel) {
        table[parcel.peer] = bytes(parcel.box.size());
        table[peers + parcel.peer] = bytes(parcel.offset);
      });
      return table;
    };
    const int* const out = table_of(exchange_.outgoing_, flight.tables.data());
    const int* const in = table_of(exchange_.incoming_, flight.tables.data() + 2 * peers);
    MPI_Ialltoallv(mail_.outgoing.address(round), out, out + peers, MPI_BYTE, mail_.incoming.address(round), in,
                   in + peers, MPI_BYTE, exchange_.group_, &flight.receives.emplace_back());
    clock_.add_to(report_.mpi_seconds);
  }

  void finish(std::int64_t round) {
    wait(flights_[round % 2].receives);
    packing([&] {
      std::int64_t received = 0;
      for_parcels(exchange_.incoming_, round, [&](const Parcel& parcel) { received += parcel.box.size(); });
      mail_.incoming.collect(round, received);
      for_parcels(exchange_.incoming_, round, [&](const Parcel& parcel) {
        if (landing(parcel) == nullptr) copy_block(target_[parcel.box], view(mail_.incoming, round, parcel));
      });
    });
  }

  const Exchange& exchange_;
  const Placed& target_;
  const Mailboxes& mail_;
  Trouble& trouble_;
  StageReport& report_;
  std::byte* target_address_ = nullptr;  // if MPI may write there
  std::array<InFlight, 2> flights_;
  Stopwatch clock_;
};

Exchange::Exchange(const Route& route, Shape cuts, Axes order, DType type, Method method)
    : group_(route.group),
      group_size_(static_cast<int>(route.sources.size())),
      cuts_(std::move(cuts)),
      order_(std::move(order)),
      type_(type),
      method_(method) {
  if (method != Method::point_to_point && method != Method::all_to_all)
    refuse<ValueError>("Method: ", static_cast<int>(method), " is neither point_to_point nor all_to_all");
  int self = 0;
  MPI_Comm_rank(group_, &self);
  kept_ = intersection(route.sources[self], route.targets[self]);
  // Each rank starts with its next neighbour, so that they do not all send to the same one at once.
  for (int distance = 1; distance < group_size_; ++distance) {
    const int to = (self + distance) % group_size_, from = (self + group_size_ - distance) % group_size_;
    const Box out = intersection(route.sources[self], route.targets[to]);
    const Box in = intersection(route.sources[from], route.targets[self]);
    if (out.size() > 0) outgoing_.push_back({to, out});
    if (in.size() > 0) incoming_.push_back({from, in});
  }
  if (std::max(outgoing_size(), incoming_size()) > INT_MAX / itemsize(type))
    refuse<Unsupported>("transpose: the messages cannot be cut into rounds of under 2 GiB");
}

std::int64_t Exchange::size_of(const std::vector<Message>& messages) const {
  std::int64_t size = 0;
  for (const Message& message : messages) size += message.box.part(cuts_, 0).size();
  return size;
}

void Exchange::run(const Source& source, const Placed& target, const Mailboxes& mail, Trouble& trouble,
                   StageReport& report) const {
  Run(*this, target, mail, trouble, report).all(source);
}

}  // namespace weft::pencil
