// Trees of which every rank has its own. A tree travels through the host, as one run of bytes for each type.
#include <cmath>
#include <numeric>
#include <weft/pencil.hpp>

#include "pencil/team.hpp"

namespace weft::pencil {
namespace {

/// MPI counts in int.
void in_pieces(std::vector<std::byte>& bytes, const std::function<void(std::byte* first, int count)>& send) {
  constexpr std::size_t piece = std::size_t{1} << 26;
  for (std::size_t done = 0; done < bytes.size(); done += piece)
    send(bytes.data() + done, static_cast<int>(std::min(piece, bytes.size() - done)));
}

std::size_t bytes_of(const Array& like, DType type) { return static_cast<std::size_t>(like.size() * itemsize(type)); }

void append(std::vector<std::byte>& bytes, const Array& x) {
  const std::size_t size = bytes_of(x, x.dtype());
  bytes.resize(bytes.size() + size);
  to_bytes(x, bytes.data() + bytes.size() - size, size);
}

Array next_like(const std::byte*& next, const Array& like, DType type) {
  const std::size_t size = bytes_of(like, type);
  return from_bytes(std::exchange(next, next + size), size, like.shape(), type, like.device());
}

/// What the ranks' trees must have in common.
std::string describe(std::string_view operation, const Tree& arrays) {
  std::string text(operation);
  for (const auto& [name, array] : arrays) {
    if (!array.has_value()) refuse<ValueError>(operation, ": \"", name, "\" holds no array");
    check_no_gradient(array, cat("pencil::", operation));
    text += cat(", ", name, " of ", array.dtype(), ' ', array.shape());
  }
  return text;
}

std::optional<DType> type_of_sum(DType type) {
  if (type == f16 || type == bf16) return f32;
  return type >= f32 ? std::optional(type) : none;
}

}  // namespace

Tree broadcast(MPI_Comm communicator, const Tree& arrays, int root) {
  const std::shared_ptr<Team> team = Team::of(communicator);
  std::vector<std::byte> bytes;
  team->begin([&] {
    if (root < 0 || root >= team->size())
      refuse<IndexError>("broadcast: there is no rank ", root, " among ", team->size());
    std::string call = describe("broadcast", arrays);
    for (const auto& [name, array] : arrays) {
      team->rank() == root ? append(bytes, array) : bytes.resize(bytes.size() + bytes_of(array, array.dtype()));
    }
    return cat(call, " from rank ", root);
  });
  in_pieces(bytes, [&](std::byte* first, int count) { MPI_Bcast(first, count, MPI_BYTE, root, team->communicator()); });
  Tree received;
  team->together([&] {
    const std::byte* next = bytes.data();
    for (const auto& [name, array] : arrays) received[name] = next_like(next, array, array.dtype());
  });
  return received;
}

// One rank sums and tells the others, since MPI_Allreduce may give them different bits, and replicas would drift apart.
Tree mean_over_ranks(MPI_Comm communicator, const Tree& arrays, double weight) {
  const std::shared_ptr<Team> team = Team::of(communicator);
  std::map<DType, std::vector<std::byte>> sums;
  team->begin([&] {
    if (!(weight >= 0) || std::isinf(weight))
      refuse<ValueError>("mean_over_ranks: the weight must be finite and not negative, not ", weight);
    std::string call = describe("mean_over_ranks", arrays);
    for (const auto& [name, array] : arrays) {
      // A rank with no examples has a mean of NaN, which must not count.
      if (const auto type = type_of_sum(array.dtype()))
        append(sums[*type], weight == 0 ? zeros_like(array, *type) : array.astype(*type) * weight);
    }
    return call;
  });
  std::vector<double> weights(static_cast<std::size_t>(team->size()));
  MPI_Allgather(&weight, 1, MPI_DOUBLE, weights.data(), 1, MPI_DOUBLE, team->communicator());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (total == 0) refuse<ValueError>("mean_over_ranks: every rank's weight is 0");

  std::map<DType, const std::byte*> next;
  for (auto& entry : sums) {
    const DType type = entry.first == f32 || entry.first == c64 ? f32 : f64;  // of the parts
    in_pieces(entry.second, [&](std::byte* first, int count) {
      MPI_Reduce(team->rank() == 0 ? MPI_IN_PLACE : first, first, count / itemsize(type),
                 type == f32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, 0, team->communicator());
      MPI_Bcast(first, count, MPI_BYTE, 0, team->communicator());
    });
    next[entry.first] = entry.second.data();
  }
  Tree means = arrays;
  team->together([&] {
    for (auto& [name, array] : means) {
      if (const auto type = type_of_sum(array.dtype()))
        array = (next_like(next[*type], array, *type) / total).astype(array.dtype());
    }
  });
  return means;
}

}  // namespace weft::pencil
