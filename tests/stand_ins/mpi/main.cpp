// A transform over two ranks on a stand-in GPU, with an MPI that claims to take that GPU's memory. The calls that are
// given such memory are replaced by ones that move nothing, and check that its device is current.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <weft/pencil.hpp>

namespace {

int calls = 0, wrong = 0;
int (*current_device)() = nullptr;

int note(MPI_Request* request) {
  ++calls;
  wrong += current_device() != 1 ? 1 : 0;
  *request = MPI_REQUEST_NULL;
  return MPI_SUCCESS;
}

}  // namespace

int MPI_Isend(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request* request) { return note(request); }
int MPI_Irecv(void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request* request) { return note(request); }
int MPI_Ialltoallv(const void*, const int*, const int*, MPI_Datatype, void*, const int*, const int*, MPI_Datatype,
                   MPI_Comm, MPI_Request* request) {
  return note(request);
}

/// Takes the stand-ins' library, and "cuda" or "hip".
int main(int argc, char** argv) {
  using namespace weft;
  MPI_Init(&argc, &argv);
  try {
    const std::string vendor = argv[2];
    current_device =
        reinterpret_cast<int (*)()>(dlsym(dlopen(argv[1], RTLD_NOW), ("stand_in_current_" + vendor).c_str()));
    const DeviceScope scope(device(vendor + ":1"));
    const pencil::Plan plan(MPI_COMM_WORLD, {4, 4}, {pencil::Transform::fft, pencil::Transform::fft}, c64);
    auto [u, spectrum] = plan.allocate();
    plan.forward(u, spectrum);
  } catch (const std::exception& error) {
    std::puts(error.what());
    ++wrong;
  }
  MPI_Finalize();
  std::printf("%d of %d calls had the wrong device\n", wrong, calls);
  return calls > 0 && wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
