#include "support/stand_ins.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "support/devices.hpp"

namespace weft::test {

std::vector<std::string> stand_in_specs(bool counting) {
  const std::string library = environment("WEFT_TEST_STAND_IN");
  if (library.empty() || environment("WEFT_STAND_IN_COUNTS").empty() == counting) return {};
  std::vector<std::string> names{"CUDA", "CUBLAS",  "CUBLASLT", "CUFFT",     "CUSOLVER",
                                 "HIP",  "ROCBLAS", "ROCFFT",   "ROCSOLVER", "METAL"};
  if (!counting) names.insert(names.end(), {"NVRTC", "HIPRTC"});
  for (const std::string& name : names)
    setenv(cat("WEFT_", name, "_LIBRARY").c_str(), library.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): before main
  return device_specs();
}

void* stand_in_symbol(const std::string& name) {
  static void* const library = dlopen(environment("WEFT_TEST_STAND_IN").c_str(), RTLD_NOW);
  return dlsym(library, name.c_str());
}

stand_in::Counts counts_of(const std::function<void()>& work) {
  stand_in::Counts& counts = *reinterpret_cast<stand_in::Counts* (*)()>(stand_in_symbol("stand_in_counts"))();
  default_device().synchronize();
  counts = {};
  work();
  const stand_in::Counts asked = counts;
  default_device().synchronize();
  return asked;
}

}  // namespace weft::test
