#include "backends/cuda/graphs.hpp"

#include <weft/error.hpp>

namespace weft::backends::cuda {
namespace {

constexpr std::size_t most_kept = 256;

/// Other threads may allocate and wait during such a capture. Both makers give it this number.
constexpr int thread_local_capture = 1;

}  // namespace

Handle Graphs::find(const Hash& key, Work work) {
  if (Kept* const kept = kept_.find(key)) {
    if (!std::exchange(kept->was_captured, true)) kept->graph = capture(work);
    return kept->graph.get();
  }
  for (const Kept& dropped : kept_.make_room(most_kept)) {
    if (dropped.graph) static_cast<void>(api_.wait_for_stream(stream_));  // a failure shows again at the launch
  }
  kept_.add(key, {});
  return nullptr;
}

Owner Graphs::capture(Work work) const {
  Owner executable(nullptr, api_.destroy_executable);
  if (api_.begin_capture(spare_.get(), thread_local_capture) != 0) return executable;
  const auto end = [&] {
    Handle graph = nullptr;
    return Owner(api_.end_capture(spare_.get(), &graph) == 0 ? graph : nullptr, api_.destroy_graph);
  };
  try {
    work(spare_.get());
  } catch (const Error&) {  // if the capture was not the cause, the plain launches throw it again
    end();
    return executable;
  } catch (...) {
    end();
    throw;
  }
  Handle made = nullptr;
  if (const Owner graph = end(); graph && api_.instantiate(&made, graph.get(), 0) == 0) executable.reset(made);
  return executable;
}

}  // namespace weft::backends::cuda
