// The ranks of a communicator, and how they come to fail together.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "pencil/text.hpp"

namespace weft::pencil {

/// The first error of this rank's in a collective call. It is kept, and the rank goes on with its share of the
/// messages, until all can throw it.
class Trouble {
 public:
  /// Runs `work`, unless something has failed already.
  template <class Work>
  void attempt(const Work& work) {
    if (error_) return;
    try {
      work();
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  const std::exception_ptr& error() const { return error_; }

 private:
  std::exception_ptr error_;
};

/// Weft's own duplicate of a user's communicator. All the plans and arrays on that share it, so ranks that call
/// different ones still meet, and can be told so. MPI's errors on it end the job.
class Team {
 public:
  /// Collective. Throws ValueError unless MPI is running or can be started, and this is an ordinary communicator.
  static std::shared_ptr<Team> of(MPI_Comm communicator);

  explicit Team(MPI_Comm communicator);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  MPI_Comm communicator() const { return communicator_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Collective. Throws on every rank the error of the first that has one, or ValueError if their `call`s differ.
  void agree(const Trouble& trouble, const std::string& call = {}) const;

  /// Whether the last `agree` threw this error, so that every rank has it already.
  bool has_thrown(const std::exception& error) const { return thrown_ == error.what(); }

  /// Collective. Runs `work` on each rank, and then agrees.
  template <class Work>
  void together(const Work& work) const {
    Trouble trouble;
    trouble.attempt(work);
    agree(trouble);
  }

  /// The same where `check` tests a call's arguments, and returns a description of those that must be equal.
  template <class Check>
  void begin(const Check& check) const {
    Trouble trouble;
    std::string call;
    trouble.attempt([&] { call = check(); });
    agree(trouble, call);
  }

  /// Collective.
  std::int64_t largest(std::int64_t value) const;
  std::string broadcast(std::string text, int root) const;

  /// Collective. The communicator of the `count` ranks, `stride` apart, that form this rank's line of a process grid.
  MPI_Comm line(int stride, int count);

  /// Numbers the plans. All ranks make them in the same order.
  std::int64_t next_plan() { return ++plans_; }

 private:
  void compare(const Trouble& trouble, const std::string& call) const;
  [[noreturn]] void throw_error_of(int rank, const std::exception_ptr& error) const;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::map<std::pair<int, int>, MPI_Comm> lines_;
  std::int64_t plans_ = 0;
  mutable std::optional<std::string> thrown_;
};

}  // namespace weft::pencil
