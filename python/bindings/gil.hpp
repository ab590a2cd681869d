// Taking Python's global lock, and letting go of it.
//
// Before 3.14, a Python that is shutting down ends a daemon thread that asks for the lock, by unwinding its stack. That
// aborts the process at the first destructor. These put such a thread to sleep instead, as later Pythons do.
#pragma once

#include <nanobind/nanobind.h>

namespace weft::python {

/// Has the GIL while it lives, on any thread.
class Gil {
 public:
  Gil();
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil();

 private:
  PyGILState_STATE before_{};
};

/// Lets go of it meanwhile.
class NoGil {
 public:
  NoGil() : thread_(PyEval_SaveThread()) {}
  NoGil(const NoGil&) = delete;
  NoGil& operator=(const NoGil&) = delete;
  ~NoGil();

 private:
  PyThreadState* thread_;
};

/// `function(*arguments)`, during which Python may let go of the GIL and ask for it again.
nanobind::object call(nanobind::handle function, const nanobind::tuple& arguments);

}  // namespace weft::python
