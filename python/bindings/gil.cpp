#include "gil.hpp"

#include <chrono>
#include <thread>

namespace weft::python {
namespace {

/// Calls a function of Python's, which throws nothing, and sleeps for good if that ends the thread.
template <class Call>
[[gnu::noinline]] void unless_ended(const Call& call) {
  struct Sleeper {
    ~Sleeper() {
      while (!has_returned) std::this_thread::sleep_for(std::chrono::hours(1));  // NOLINT(bugprone-infinite-loop)
    }
    bool has_returned = false;
  } sleeper;
  call();
  sleeper.has_returned = true;
}

}  // namespace

Gil::Gil() {
  unless_ended([&] { before_ = PyGILState_Ensure(); });
}

Gil::~Gil() { PyGILState_Release(before_); }

NoGil::~NoGil() {
  unless_ended([&] { PyEval_RestoreThread(thread_); });
}

nanobind::object call(nanobind::handle function, const nanobind::tuple& arguments) {
  PyObject* result = nullptr;
  unless_ended([&] { result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace weft::python
