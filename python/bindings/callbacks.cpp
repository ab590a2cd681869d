#include "callbacks.hpp"

#include <atomic>

namespace weft::python {
namespace {

/// A list with no lock, which a `fork` could leave taken.
struct Dropped {
  PyObject* object;
  Dropped* next;
};
std::atomic<Dropped*> dropped = nullptr;

/// It needs the GIL.
int release_dropped(void* /*argument*/) {
  for (Dropped* next = dropped.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Dropped> entry(next);
    next = entry->next;
    nb::handle(entry->object).dec_ref();
  }
  return 0;
}

void drop(PyObject* object) {
  if (!nb::is_alive()) return;
  auto* const entry = new Dropped{object, nullptr};
  Dropped* first = dropped;
  do {
    entry->next = first;
  } while (!dropped.compare_exchange_weak(first, entry));
  if (first == nullptr) Py_AddPendingCall(release_dropped, nullptr);
}

}  // namespace

std::shared_ptr<PyObject> hold(nb::handle object) {
  release_dropped(nullptr);  // the main thread, which alone makes pending calls, may be asleep
  return {object.inc_ref().ptr(), drop};
}

void check_signals() {
  const Gil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace weft::python
