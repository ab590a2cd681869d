#include "backends/cuda/toolkit.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "backends/source/emit.hpp"
#include "base/settings.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

/// The numbers that precede `words` in ptxas's report.
std::vector<int> numbers_before(std::string_view log, std::string_view words) {
  std::vector<int> out;
  for (std::size_t at = log.find(words); at != std::string_view::npos && at > 0; at = log.find(words, at + 1)) {
    if (const auto number = leading_number(log.substr(log.find_last_not_of("0123456789", at - 1) + 1))) {
      out.push_back(*number);
    }
  }
  return out;
}

runtime::Resources resources_in(std::string_view log) {
  runtime::Resources out;
  for (const int count : numbers_before(log, " registers")) out.registers = std::max(out.registers.value_or(0), count);
  for (const int bytes : numbers_before(log, " bytes spill stores"))
    out.spill_bytes = out.spill_bytes.value_or(0) + bytes;
  return out;
}

/// NVRTC opens this by its bare name, which the loader finds only on its own paths, or if it is loaded already.
void load_builtins(const VendorLibrary& library) {
  Status (*version)(int* major, int* minor) = nullptr;
  library.bind(version, "nvrtcVersion");
  int major = 0, minor = 0;
  if (version(&major, &minor) != 0) return;
  const std::filesystem::path own = os::file_holding(reinterpret_cast<void*>(version));
  const os::Library stays_loaded(own.parent_path() / cat("libnvrtc-builtins.so.", major, '.', minor));
}

class Nvrtc : public runtime::Compiler {
 public:
  Nvrtc(const VendorLibrary& library, int capability, bool portable) : rtc_(library, "nvrtc", "CUBIN") {
    load_builtins(library);
    library.bind(ptx_.size, "nvrtcGetPTXSize");
    library.bind(ptx_.get, "nvrtcGetPTX");
    Status (*count_known)(int*) = nullptr, (*list_known)(int*) = nullptr;
    library.bind(count_known, "nvrtcGetNumSupportedArchs");
    library.bind(list_known, "nvrtcGetSupportedArchs");
    int count = 0, best = 0;
    std::vector<int> known(count_known(&count) == 0 ? count : 0);
    if (known.empty() || list_known(known.data()) != 0) fail<DeviceError>(rtc_.name, " lists no architecture");
    for (const int each : known) best = each <= capability ? std::max(best, each) : best;
    native_ = best == capability;
    if (!native_ && (best == 0 || !portable)) {
      std::string names;
      for (const int each : known) names += cat(" sm_", each);
      fail<DeviceError>(rtc_.name, " does not compile for sm_", capability, "; it knows", names);
    }
    options_ = {cat("--gpu-architecture=", native_ ? "sm_" : "compute_", best), "--fmad=false", "-w"};
  }

  std::string identity() const override { return cat(rtc_.name, '\n', options_[0], ' ', options_[1]); }
  std::string source(const ir::Kernel& kernel) const override { return source::emit(kernel, dialect); }

  std::string compile(const ir::Kernel& kernel, const std::string& source) const override {
    return (native_ ? assemble(kernel, source) : rtc_.run(kernel, source, options_, ptx_)).code;
  }

  std::string assembly(const ir::Kernel& kernel, const std::string& source) const override {
    std::string text = rtc_.run(kernel, source, options_, ptx_).code;
    std::erase(text, '\0');
    return text;
  }

  runtime::Resources measure(const ir::Kernel& kernel, const std::string& source) const override {
    return resources_in(assemble(kernel, source).log);
  }

 private:
  /// ptxas may spill a little so that more groups fit on a core. It is then told that one group is enough.
  Rtc::Output assemble(const ir::Kernel& kernel, const std::string& source) const {
    constexpr int most_registers = 255;
    std::vector<std::string> options = options_;
    options.emplace_back("--ptxas-options=-v");
    Rtc::Output output = rtc_.run(kernel, source, options, rtc_.machine_code);
    const runtime::Resources used = resources_in(output.log);
    if (used.spill_bytes.value_or(0) == 0 || used.registers >= most_registers) return output;
    options.emplace_back("--ptxas-options=--minnctapersm=1");
    return rtc_.run(kernel, source, options, rtc_.machine_code);
  }

  Rtc rtc_;
  Rtc::Getter ptx_;
  bool native_ = false;
  std::vector<std::string> options_;
};

}  // namespace

std::vector<std::string> toolkit_files(const std::string& library, int driver_major) {
  std::vector<std::string> folders{""}, files;
  for (const std::string& root : {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!root.empty()) folders.push_back(root + "/lib64/");
  }
  // NVIDIA's wheels lie beside Weft's. Until CUDA 13 each had a folder of its own.
  const std::size_t of_toolkits = folders.size();
  const std::string wheels = os::library_folder() + "/../../nvidia/";
  const std::string package = library == "nvrtc" ? "cuda_nvrtc" : library == "cublasLt" ? "cublas" : library;
  for (int major = std::min(driver_major, newest_toolkit); major >= oldest_toolkit; --major) {
    folders.resize(of_toolkits);
    folders.push_back(cat(wheels, major >= 13 ? cat("cu", major) : package, "/lib/"));
    for (const std::string& folder : folders) {
      const int own = library == "cufft"      ? major - 1  // these two lag behind the toolkit
                      : library == "cusolver" ? std::max(major - 1, 11)
                                              : major;
      files.push_back(cat(folder, "lib", library, ".so.", own, major == 11 && library == "nvrtc" ? ".2" : ""));
    }
  }
  return files;
}

VendorLibrary load_nvrtc(int newest_major) {
  return {"NVRTC, the CUDA toolkit's compiler library,", "WEFT_NVRTC_LIBRARY", toolkit_files("nvrtc", newest_major)};
}

std::unique_ptr<runtime::Compiler> nvrtc_for(int capability, int newest_major, bool portable) {
  std::exception_ptr first_failure;
  for (int major = std::min(newest_major, newest_toolkit); major >= oldest_toolkit; --major) {
    try {
      return std::make_unique<Nvrtc>(load_nvrtc(major), capability, portable);
    } catch (const DeviceError&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

std::optional<int> leading_number(std::string_view text) {
  int number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

}  // namespace weft::backends::cuda
