// Debian's StarPU has four workers at most, and they spin when idle. So none is launched: every task is of the kind
// that runs nowhere, and stays open while one of Weft's own threads does its work.
#include "tiles/graph.hpp"

#include <starpu.h>
#include <starpu_mpi.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <weft/error.hpp>

#include "tiles/text.hpp"

namespace weft::tiles::detail {
namespace {

/// The settings that StarPU takes from the environment alone, while it starts. Those that the user has set stay.
class StartingEnvironment {
 public:
  StartingEnvironment() {
    // It aborts unless it can store its measurements of the machine, which Weft does not use.
    set_default("STARPU_PERF_MODEL_DIR", make_folder());
    set_default("STARPU_SILENT", "1");
    // Else every thread that starts later inherits one core.
    set_default("STARPU_WORKERS_NOBIND", "1");
    set_default("STARPU_MPI_NOBIND", "1");
    // Else it opens every GPU driver, to time copies and to map the machine.
    set_default("STARPU_NOPENCL", "0");
    set_default("HWLOC_COMPONENTS", "-opencl,-gl,-cuda,-nvml,-rsmi,-levelzero");
    // The thread that polls MPI calls the idle hook after so many polls in vain.
    set_default("STARPU_MPI_DRIVER_CALL_FREQUENCY", "32");
    set_default("STARPU_MPI_DRIVER_TASK_FREQUENCY", "1");
  }
  StartingEnvironment(const StartingEnvironment&) = delete;
  StartingEnvironment& operator=(const StartingEnvironment&) = delete;
  ~StartingEnvironment() {
    for (const char* name : added_) unsetenv(name);  // NOLINT(concurrency-mt-unsafe): there is no other way in
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

 private:
  const std::string& make_folder() {
    std::error_code absent;
    for (const std::filesystem::path& parent : {std::filesystem::temp_directory_path(absent), {"/tmp"}, {"."}}) {
      folder_ = parent / "weft-starpu-XXXXXX";
      if (mkdtemp(folder_.data()) != nullptr) return folder_;
    }
    refuse<FileError>("Runtime", "StarPU needs a folder to write to while it starts; set TMPDIR to one");
  }

  void set_default(const char* name, const std::string& value) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    if (std::getenv(name) == nullptr && setenv(name, value.c_str(), 0) == 0) added_.push_back(name);
  }

  std::string folder_;
  std::vector<const char*> added_;
};

Handle& handle_of(starpu_data_handle_t data) { return *static_cast<Handle*>(starpu_data_get_user_data(data)); }

/// A handle holds no data of StarPU's. Packing and unpacking hand a parcel's memory over, with no copy.
starpu_data_interface_ops& parcel_interface() {
  static const starpu_data_copy_methods no_copies{};
  static starpu_data_interface_ops operations = [] {
    starpu_data_interface_ops made{};
    made.register_data_handle = [](starpu_data_handle_t, auto /*home_node*/, void*) {};  // an int from StarPU 1.4
    made.copy_methods = &no_copies;
    made.get_size = [](starpu_data_handle_t) { return std::size_t{0}; };
    made.footprint = [](starpu_data_handle_t) { return std::uint32_t{0}; };
    made.interfaceid = static_cast<starpu_data_interface_id>(starpu_data_interface_get_next_id());
    made.interface_size = 1;
    made.dontcache = 1;
    made.pack_data = [](starpu_data_handle_t data, unsigned, void** bytes, starpu_ssize_t* size) {
      Parcel& parcel = handle_of(data).outgoing;
      *size = static_cast<starpu_ssize_t>(parcel.size());
      if (bytes != nullptr) *bytes = parcel.release();
      return 0;
    };
    made.unpack_data = [](starpu_data_handle_t data, unsigned, void* bytes, std::size_t size) {
      Handle& handle = handle_of(data);
      std::exchange(handle.on_arrival, nullptr)(Parcel(bytes, size));
      handle.raise();
      return 0;
    };
    return made;
  }();
  return operations;
}

starpu_codelet& step_codelet() {
  static starpu_codelet codelet = [] {
    starpu_codelet made{};
    made.where = STARPU_NOWHERE;
    made.nbuffers = STARPU_VARIABLE_NBUFFERS;
    return made;
  }();
  return codelet;
}

/// Memory that StarPU frees with the task.
template <class T>
T* task_array(std::size_t count) {
  void* const memory = std::calloc(count, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<T*>(memory);
}

using Callback = std::function<void()>;

void call_and_delete(void* callback) { (*std::unique_ptr<Callback>(static_cast<Callback*>(callback)))(); }

void check(int status, const char* call) {
  if (status != 0) refuse<Error>("Runtime", call, " failed with the code ", status);
}

}  // namespace

/// StarPU's thread polls MPI for as long as a message is awaited, which would take a core from the tasks. Here it naps
/// between polls, for a small part of the time that nothing has happened.
struct Graph::Network {
  using Clock = std::chrono::steady_clock;

  void stir(int more_sends) {
    const std::lock_guard lock(mutex);
    sends += more_sends;
    last_event = Clock::now();
    stirred.notify_one();
  }

  static unsigned nap(void* network) {
    using namespace std::chrono_literals;
    Network& self = *static_cast<Network*>(network);
    std::unique_lock lock(self.mutex);
    const Clock::duration quiet = Clock::now() - self.last_event;
    const Clock::duration longest = self.sends > 0 ? 100us : 4ms;  // a long message moves only while its sender polls
    if (quiet > 200us) self.stirred.wait_for(lock, std::min(quiet / 16, longest));
    return 0;
  }

  MPI_Comm communicator = MPI_COMM_NULL;
  int hook = -1;
  std::mutex mutex;
  std::condition_variable stirred;
  Clock::time_point last_event;
  int sends = 0;  // under way
};

Parcel::Parcel(std::size_t size)
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    : Parcel(reinterpret_cast<void*>(starpu_malloc_on_node_flags(STARPU_MAIN_RAM, size, 0)), size) {
  if (!bytes_) throw OutOfMemory(cat("cannot allocate a message of ", size, " bytes"));
}

void Parcel::Free::operator()(std::byte* bytes) const {
  starpu_free_on_node_flags(STARPU_MAIN_RAM, reinterpret_cast<std::uintptr_t>(bytes), size, 0);
}

void Step::end() {
  if (output) output->raise();
  starpu_task_end_dep_release(task_);
  inputs.clear();
  output.reset();
}

Graph::Graph(bool with_mpi) {
  if (starpu_is_initialized() != 0) refuse<Error>("Runtime", "other code in this process is using StarPU");
  const StartingEnvironment environment;
  static starpu_driver worker{STARPU_CPU_WORKER, {}};
  starpu_conf conf;
  check(starpu_conf_init(&conf), "starpu_conf_init");
  conf.precedence_over_environment_variables = 1;
  conf.sched_policy_name = "eager";
  conf.ncpus = 1;
  conf.ncuda = conf.nopencl = 0;
  conf.not_launched_drivers = &worker;
  conf.n_not_launched_drivers = 1;
  conf.catch_signals = 0;
  if (!with_mpi) {
    check(starpu_init(&conf), "starpu_init");
    return;
  }
  network_ = std::make_unique<Network>();
  check(MPI_Comm_dup(MPI_COMM_WORLD, &network_->communicator), "MPI_Comm_dup");
  check(starpu_mpi_init_conf(nullptr, nullptr, 0, network_->communicator, &conf), "starpu_mpi_init_conf");
  network_->hook = starpu_idle_hook_register(Network::nap, network_.get());
}

Graph::~Graph() {
  starpu_task_wait_for_all();
  for (const Handle& handle : handles_) starpu_data_unregister_no_coherency(handle.data);
  if (!network_) {
    starpu_shutdown();
    return;
  }
  if (network_->hook >= 0) starpu_idle_hook_deregister(network_->hook);
  starpu_mpi_shutdown();
  MPI_Comm_free(&network_->communicator);
}

Signal Graph::new_signal() {
  Handle* handle = nullptr;
  {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) {
      handle = &handles_.emplace_back();
      starpu_data_register(&handle->data, STARPU_MAIN_RAM, handle, &parcel_interface());
      starpu_data_set_user_data(handle->data, handle);
    } else {
      handle = spare_.back();
      spare_.pop_back();
    }
  }
  handle->raised = 0;
  return {handle, [this](Handle* used) {
            const std::lock_guard lock(mutex_);
            spare_.push_back(used);
          }};
}

void Graph::add(std::unique_ptr<Step> step) {
  starpu_task* const task = starpu_task_create();
  const std::size_t reads = step->inputs.size(), count = reads + (step->output ? 1 : 0);
  task->cl = &step_codelet();
  task->nbuffers = static_cast<int>(count);
  starpu_data_handle_t* handles = task->handles;
  starpu_data_access_mode* modes = task->modes;
  if (count > STARPU_NMAXBUFS) {
    handles = task->dyn_handles = task_array<starpu_data_handle_t>(count);
    modes = task->dyn_modes = task_array<starpu_data_access_mode>(count);
  }
  for (std::size_t i = 0; i < count; ++i) {
    handles[i] = (i < reads ? step->inputs[i] : step->output)->data;
    modes[i] = i >= reads ? STARPU_W : i == 0 && step->writes_first ? STARPU_RW : STARPU_R;
  }
  step->task_ = task;
  task->prologue_callback_pop_arg = step.release();
  task->prologue_callback_pop_func = [](void* argument) {
    auto* const ready = static_cast<Step*>(argument);
    ready->start(std::unique_ptr<Step>(ready));
  };
  starpu_task_end_dep_add(task, 1);
  check(starpu_task_submit(task), "starpu_task_submit");
}

void Graph::send(Parcel parcel, int rank, std::int64_t tag, std::function<void()> sent) {
  Signal carrier = new_signal();
  carrier->outgoing = std::move(parcel);
  _starpu_data_state* const data = carrier->data;
  network_->stir(+1);
  auto* const done = new Callback([this, carrier = std::move(carrier), sent = std::move(sent)] {
    network_->stir(-1);
    sent();
  });
  starpu_mpi_isend_detached(data, rank, tag, network_->communicator, call_and_delete, done);
}

void Graph::receive(const Signal& output, int rank, std::int64_t tag, std::function<void(Parcel)> arrived) {
  output->on_arrival = std::move(arrived);
  network_->stir(0);
  auto* const done = new Callback([this, kept = output] { network_->stir(0); });
  starpu_mpi_irecv_detached(output->data, rank, tag, network_->communicator, call_and_delete, done);
}

}  // namespace weft::tiles::detail
