// Loads the plug-in that it is given, uses it and unloads it, three times.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int /*argc*/, char** argv) {
  for (int round = 1; round <= 3; ++round) {
    void* const library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return 1;
    if (reinterpret_cast<int (*)(int)>(dlsym(library, "compute"))(round) != round << 20) return 2;
    dlclose(library);
    // Weft's threads and its handlers of a fork must still have their code.
    usleep(20'000);
    if (fork() == 0) _exit(0);
    int status = 0;
    wait(&status);
    if (status != 0) return 3;
  }
}
