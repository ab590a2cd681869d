// A request to `solve`, checked and recorded: all that the host knows before a launch.
#pragma once

#include <weft/detail/operation.hpp>

#include "ode/ensemble/program.hpp"

namespace weft::ode {

using weft::detail::Arrays;

/// What a solve needs beside its inputs. It refers to nothing of the caller's, so derivatives can use it later.
struct Job {
  Program program;
  /// Those of the program, as part of its kernels' keys.
  std::vector<std::uint64_t> words = {};
  Array settings = {};
  Arrays tables = {};
  double dt = 0, max_dt = 0;
  std::int64_t max_steps = 0;
  std::uint64_t seed = 0;
  std::int64_t saves = 1, recorded_events = 0;

  std::vector<Device> devices = {};
  /// Of the solution.
  std::optional<Device> home = {};
  std::int64_t batch = 0;
  std::function<bool(std::int64_t done, std::int64_t total)> progress = {};
  std::function<void()> check_interrupt = {};
  /// As in Times.
  bool has_low_parts = false, is_shuffled = false;
};

struct Noise {
  const Rhs* g = nullptr;
  std::uint64_t seed = 0;
  int count = 0;  // 0 where it is diagonal
};

struct Request {
  /// Throws for any bad input. It records the user's functions, and launches nothing.
  Request(const Problem& problem, const Tableau& tableau, const Options& options, const Noise& noise = {});

  Job job;
  std::int64_t trajectories = 1;
  /// For each of the slots before `Slot::u`.
  Arrays inputs;
  /// `Solution::t`.
  Array save_times;
};

/// The request for an SDE.
Request request_for(const SdeProblem& problem, SdeMethod method, const Options& options);

}  // namespace weft::ode
