#include "callbacks.hpp"

#include <atomic>

namespace weft::python {
namespace {

/// A list with no lock, which a `fork` could leave taken.
struct Waiting {
  std::function<void()> release;
  Waiting* next;
};
std::atomic<Waiting*> waiting = nullptr;

int release_for_interpreter(void* /*argument*/) {
  release_waiting();
  return 0;
}

}  // namespace

void release_later(std::function<void()> release) {
  if (!nb::is_alive()) return;
  auto* const entry = new Waiting{std::move(release), nullptr};
  Waiting* first = waiting;
  do {
    entry->next = first;
  } while (!waiting.compare_exchange_weak(first, entry));
  if (first == nullptr) Py_AddPendingCall(release_for_interpreter, nullptr);
}

void release_waiting() {
  for (Waiting* next = waiting.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Waiting> entry(next);
    next = entry->next;
    entry->release();
  }
}

std::shared_ptr<PyObject> hold(nb::handle object) {
  release_waiting();  // the main thread, which alone makes pending calls, may be asleep
  return {object.inc_ref().ptr(), [](PyObject* held) { release_later([held] { nb::handle(held).dec_ref(); }); }};
}

void check_signals() {
  const Gil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace weft::python
