// weft._tiles: the runtime and its tasks. weft/tiles.py has the public face.
#include "module.hpp"

#include <future>

namespace weft::python {
namespace {

using tiles::Future;
using tiles::Progress;
using tiles::Scope;

/// The process's one runtime, under the GIL. A call that lets go of the GIL keeps a copy.
std::shared_ptr<tiles::Runtime>& running() {
  static auto& runtime = *new std::shared_ptr<tiles::Runtime>;  // `close` ends it, while Python is still there
  return runtime;
}

/// Python's handle, which may outlive the runtime.
struct Runtime {
  std::shared_ptr<tiles::Runtime> opened() const {
    std::shared_ptr<tiles::Runtime> held = runtime.lock();
    if (held == nullptr) throw Error("the Runtime has been closed");
    return held;
  }

  std::weak_ptr<tiles::Runtime> runtime;
};

void close(bool cancels) {
  if (tiles::is_in_task()) throw Error("a Runtime cannot be closed inside a task, which it would wait for");
  std::shared_ptr<tiles::Runtime> last = std::exchange(running(), nullptr);
  if (last != nullptr && cancels) last->cancel();
  const NoGil without_gil;
  last.reset();
}

void open(Runtime* self, const std::optional<std::vector<Where>>& given) {
  std::shared_ptr<tiles::Runtime> made;
  {
    const NoGil without_gil;
    std::vector<Device> devices = given ? std::vector<Device>() : default_devices();
    for (const Where& each : given.value_or(std::vector<Where>())) devices.push_back(each.or_default());
    made = std::make_shared<tiles::Runtime>(std::move(devices));
  }
  new (self) Runtime{made};
  running() = made;
}

void bind_runtime(nb::module_& module) {
  nb::class_<Progress>(module, "Progress", "What one rank has done since its Runtime began.")
      .def_ro("submitted", &Progress::submitted, "The tasks that were placed on this rank.")
      .def_ro("finished", &Progress::finished, "Those of them that have ended, in any way.")
      .def_ro("failed", &Progress::failed, "Those that raised, or whose input had failed.")
      .def_ro("bytes_sent", &Progress::bytes_sent, "To other ranks.")
      .def_ro("bytes_received", &Progress::bytes_received, "From other ranks.")
      .def_ro("bytes_copied", &Progress::bytes_copied, "From one of this rank's devices to another.");
  const auto end = [](const Runtime& self, bool cancels) {
    if (!self.runtime.expired()) close(cancels);
  };
  nb::class_<Runtime>(module, "Runtime",
                      "The engine, of which a process has one at a time. Use it in a `with` statement.")
      .def("__init__", open, "devices"_a = nb::none(), "On these devices, or on this process's share of the machine's.")
      .def(
          "close", [=](const Runtime& self) { end(self, false); }, "Waits for every task and every rank, and ends it.")
      .def("__enter__", [](nb::handle_t<Runtime> self) { return nb::borrow(self); })
      .def(
          "__exit__",
          [=](const Runtime& self, nb::handle kind, const nb::args& /*rest*/) { end(self, !kind.is_none()); },
          "kind"_a.none(), "rest"_a)
      .def_prop_ro(
          "rank", [](const Runtime& self) { return self.opened()->rank(); }, "This rank.")
      .def_prop_ro(
          "ranks", [](const Runtime& self) { return self.opened()->ranks(); }, "The number of ranks.")
      .def_prop_ro(
          "devices", [](const Runtime& self) { return self.opened()->devices(); }, "This rank's devices.")
      .def(
          "wait", [](const Runtime& self) { wait_for_tasks([runtime = self.opened()] { runtime->wait(); }); },
          "Waits until all tasks so far have ended on every rank.")
      .def(
          "cancel", [](const Runtime& self) { self.opened()->cancel(); },
          "Fails this rank's tasks that have not started.")
      .def(
          "progress", [](const Runtime& self) { return self.opened()->progress(); }, "What this rank has done so far.")
      .def(
          "on_progress",
          [](const Runtime& self, const nb::object& given) {
            using Report = std::function<void(std::int64_t, std::int64_t)>;
            const auto report = nb::cast<Report>(nb::module_::import_("weft._progress").attr("reporter")(given));
            std::function<void(const Progress&)> callback;
            if (report) callback = [report](const Progress& now) { report(now.finished, now.submitted); };
            const NoGil without_gil;
            self.opened()->on_progress(callback);
          },
          "progress"_a.none(), "As each task ends, updates a tqdm bar, or calls `progress(finished, submitted)`.")
      .def(
          "start_trace", [](const Runtime& self) { self.opened()->start_trace(); },
          "Records tasks and transfers from now on.")
      .def(
          "save_trace",
          [](const Runtime& self, const Path& path) {
            wait_for_tasks([&, runtime = self.opened()] { runtime->save_trace(path); });
          },
          "path"_a, "Waits, and writes the recording in the Chrome trace format.");
  module.def("_close", close);
}

template <class Result>
std::function<Result(const Arrays&)> spreading(const nb::callable& body) {
  return [held = hold(body)](const Arrays& inputs) {
    const Gil gil;
    const nb::handle function(held.get());
    return result_as<Result>(function, call(function, nb::tuple(nb::cast(inputs))));
  };
}

std::string name_of(nb::handle body) { return nb::str(nb::getattr(body, "__name__", nb::str("task"))).c_str(); }

std::vector<Future> futures_of(const nb::args& given) {
  std::vector<Future> futures;
  if (!nb::try_cast(given, futures)) throw TypeError("a task's inputs are futures: let its body capture all else");
  return futures;
}

void bind_tasks(nb::module_& module) {
  nb::class_<Future>(module, "Future", "The array that a task gives. It never changes.")
      .def(
          "fetch",
          [](const Future& self, const Where& where) {
            Array value;
            wait_for_tasks([&] { value = self.fetch(where.device().value_or(cpu())); });
            return value;
          },
          "device"_a = nb::none(),
          "Waits, and gives a copy of the value, by default on the CPU, or raises TaskFailed.");
  module.def(
      "spawn",
      [](const nb::callable& body, const nb::args& inputs) {
        const auto [name, run, futures] = std::tuple(name_of(body), spreading<Array>(body), futures_of(inputs));
        const NoGil without_gil;
        return tiles::spawn(name, run, futures);
      },
      "body"_a, "inputs"_a, "Submits a task. `body` runs later on another thread, with the value of each input.");
  module.def(
      "spawn_many",
      [](int count, const nb::callable& body, const nb::args& inputs) {
        const auto [name, run, futures] = std::tuple(name_of(body), spreading<Arrays>(body), futures_of(inputs));
        const NoGil without_gil;
        return tiles::spawn_many(name, count, run, futures);
      },
      "count"_a, "body"_a, "inputs"_a, "Submits a task that gives `count` arrays.");

  nb::class_<Scope>(module, "Scope", "Where tasks may run. Scopes combine with | and &.")
      .def_static("any", Scope::any, "Every device of every rank.")
      .def_static(
          "on", [](const Where& where) { return Scope::on(where.or_default()); }, "device"_a,
          "One device, on each rank that has it.")
      .def_static("rank", Scope::rank, "rank"_a, "Each device of one rank.")
      .def(
          "__or__", [](const Scope& a, const Scope& b) { return a | b; }, nb::is_operator())
      .def("__and__", [](const Scope& a, const Scope& b) { return a & b; }, nb::is_operator());
  module.def(
      "with_scope",
      [](const Scope& scope, const nb::callable& body) { return tiles::with_scope(scope, [&] { return body(); }); },
      "scope"_a, "body"_a, "`body()`, whose tasks and tiles stay within `scope`.");
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const tiles::TaskFailed& error) {
    PyErr_Format(nb::module_::import_("weft.errors").attr("TaskFailed").ptr(), "%s", error.what());
  }
}

}  // namespace

// Python runs a signal's handler on the main thread alone, so that one must not be the one that waits.
void wait_for_tasks(const std::function<void()>& wait) {
  const std::weak_ptr<tiles::Runtime> runtime = running();
  const NoGil without_gil;
  if (tiles::is_in_task()) return wait();  // which refuses
  std::future<void> ended = std::async(std::launch::async, wait);
  try {
    while (ended.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) check_signals();
  } catch (const nb::python_error&) {
    if (const std::shared_ptr<tiles::Runtime> held = runtime.lock()) held->cancel();
    throw;
  }
  ended.get();
}

}  // namespace weft::python

NB_MODULE(_tiles, module) {  // NOLINT(performance-unnecessary-value-param): the macro's
  using namespace weft::python;
  nb::module_::import_("weft._core");
  nb::register_exception_translator(translate);
  bind_runtime(module);
  bind_tasks(module);
  bind_tiled_arrays(module);
}
