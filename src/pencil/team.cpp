#include "pencil/team.hpp"

#include <array>
#include <cstdlib>
#include <functional>
#include <new>
#include <weft/linalg.hpp>
#include <weft/process.hpp>

namespace weft::pencil {
namespace {

bool has_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void check_running() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0) {
    // Finalising at exit would make a rank that leaves early wait for the others, so only a lone process is served.
    if (local_rank()) throw ValueError("pencil: MPI is not running; call MPI_Init first, or make a tiles::Runtime");
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    std::atexit([] {
      if (!has_finalized()) MPI_Finalize();
    });
  }
  if (has_finalized()) throw ValueError("pencil: MPI is not running; MPI_Finalize has been called");
}

/// Under this key a user's communicator holds its Team, until it is freed.
int team_key() {
  static const int key = [] {
    const auto drop = [](MPI_Comm, int, void* team, void*) {
      delete static_cast<std::shared_ptr<Team>*>(team);
      return int{MPI_SUCCESS};
    };
    int made = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, drop, &made, nullptr);
    return made;
  }();
  return key;
}

/// The kinds of error that keep their type on the way to other ranks. Any other becomes Error.
template <class... Kinds>
struct ErrorKinds {
  static char index_of(const std::exception& error) {
    char index = 0;
    static_cast<void>(((dynamic_cast<const Kinds*>(&error) != nullptr || (++index, false)) || ...));
    return index;
  }

  [[noreturn]] static void raise(char index, const std::string& message) {
    ((index-- == 0 ? throw Kinds(message) : void()), ...);
    throw Error(message);
  }
};
using Errors = ErrorKinds<OutOfMemory, LinAlgError, ValueError, ShapeError, TypeError, IndexError, DeviceError,
                          Unsupported, CompileError, FileError>;

/// The kind in one byte, and then the message.
std::string encode(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::bad_alloc&) {
    return encode(std::make_exception_ptr(OutOfMemory("pencil: the host's memory is used up")));
  } catch (const std::exception& known) {
    return Errors::index_of(known) + std::string(known.what());
  } catch (...) {
    return encode(std::make_exception_ptr(Error("pencil: something was thrown that is no std::exception")));
  }
}

}  // namespace

std::shared_ptr<Team> Team::of(MPI_Comm communicator) {
  check_running();
  if (communicator == MPI_COMM_NULL) throw ValueError("pencil: the communicator is MPI_COMM_NULL");
  int is_inter = 0;
  MPI_Comm_test_inter(communicator, &is_inter);
  if (is_inter != 0) throw ValueError("pencil: an intercommunicator cannot hold an array; use MPI_Intercomm_merge");

  std::shared_ptr<Team>* team = nullptr;
  int found = 0;
  MPI_Comm_get_attr(communicator, team_key(), static_cast<void*>(&team), &found);
  if (found == 0) {
    team = new std::shared_ptr<Team>(std::make_shared<Team>(communicator));
    MPI_Comm_set_attr(communicator, team_key(), team);
  }
  return *team;
}

Team::Team(MPI_Comm communicator) {
  if (MPI_Comm_dup(communicator, &communicator_) != MPI_SUCCESS)
    throw ValueError("pencil: MPI cannot duplicate the communicator");
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
}

Team::~Team() {
  if (has_finalized()) return;
  for (auto& [key, line] : lines_) MPI_Comm_free(&line);
  MPI_Comm_free(&communicator_);
}

void Team::agree(const Trouble& trouble, const std::string& call) const {
  thrown_.reset();
  try {
    compare(trouble, call);
  } catch (const std::exception& error) {
    thrown_ = error.what();
    throw;
  }
}

void Team::compare(const Trouble& trouble, const std::string& call) const {
  check_running();
  // The largest of a number and of its complement show whether all ranks have the same.
  const auto hash = static_cast<std::int64_t>(std::hash<std::string>()(call));
  std::array<std::int64_t, 3> most{trouble.error() ? size_ - rank_ : 0, hash, ~hash};
  MPI_Allreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, communicator_);
  if (most[0] > 0) throw_error_of(size_ - static_cast<int>(most[0]), trouble.error());
  if (most[1] == ~most[2]) return;

  const std::string first = broadcast(call, 0);
  const auto other = static_cast<int>(largest(call == first ? 0 : rank_));
  throw ValueError(
      cat("pencil: the ranks disagree: rank 0 calls ", first, ", but rank ", other, " calls ", broadcast(call, other)));
}

void Team::throw_error_of(int rank, const std::exception_ptr& error) const {
  const std::string encoded = broadcast(rank == rank_ ? encode(error) : "", rank);
  const bool everywhere = largest(error && encode(error) == encoded ? 0 : 1) == 0;
  Errors::raise(encoded[0], encoded.substr(1) + (everywhere ? "" : cat(" (on rank ", rank, ")")));
}

std::int64_t Team::largest(std::int64_t value) const {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MAX, communicator_);
  return value;
}

std::string Team::broadcast(std::string text, int root) const {
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, root, communicator_);
  text.resize(static_cast<std::size_t>(length));
  MPI_Bcast(text.data(), length, MPI_CHAR, root, communicator_);
  return text;
}

MPI_Comm Team::line(int stride, int count) {
  if (count == size_) return communicator_;
  const auto [entry, is_new] = lines_.try_emplace({stride, count}, MPI_COMM_NULL);
  const int place = rank_ / stride % count;
  if (is_new) MPI_Comm_split(communicator_, rank_ - place * stride, place, &entry->second);
  return entry->second;
}

}  // namespace weft::pencil
