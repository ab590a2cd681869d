#include "backends/cuda/vendor.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {

Rtc::Rtc(const VendorLibrary& library, const std::string& prefix, const std::string& code) {
  library.bind(create_, prefix + "CreateProgram");
  library.bind(compile_, prefix + "CompileProgram");
  library.bind(destroy_, prefix + "DestroyProgram");
  library.bind(log_.size, prefix + "GetProgramLogSize");
  library.bind(log_.get, prefix + "GetProgramLog");
  library.bind(machine_code.size, prefix + "Get" + code + "Size");
  library.bind(machine_code.get, prefix + "Get" + code);
  Status (*version)(int* major, int* minor) = nullptr;
  library.bind(version, prefix + "Version");
  int major = 0, minor = 0;
  if (version(&major, &minor) != 0) fail<DeviceError>(prefix, " does not tell its version");
  // hiprtc has given one version for years, and NVRTC leaves out its patch level. The file's name has both.
  // Its folder is left out, so that a cache of kernels serves another machine too.
  const std::string file = os::file_holding(reinterpret_cast<void*>(version));
  name = cat(prefix, ' ', major, '.', minor, " (", file.substr(file.rfind('/') + 1), ')');
}

Rtc::Output Rtc::run(const ir::Kernel& kernel, const std::string& source, const std::vector<std::string>& options,
                     const Getter& getter) const {
  Handle program = nullptr;
  Status status = create_(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const std::unique_ptr<Handle, Status (*)(Handle*)> owner(status == 0 ? &program : nullptr, destroy_);
  const auto read = [&](const Getter& from, std::string& text) {
    std::size_t size = 0;
    const Status sized = from.size(program, &size);
    text.assign(size, '\0');
    return sized != 0 || size == 0 ? sized : from.get(program, text.data());
  };
  Output out;
  if (owner) {
    std::vector<const char*> texts;
    texts.reserve(options.size());
    for (const std::string& option : options) texts.push_back(option.c_str());
    status = compile_(program, static_cast<int>(texts.size()), texts.data());
    if (read(log_, out.log) != 0) out.log.clear();
    std::erase(out.log, '\0');
  }
  if (status == 0) status = read(getter, out.code);
  if (status != 0 || out.code.empty()) {
    fail<CompileError>(name, " refused kernel ", quote(kernel.name), " with error ", status, '\n', out.log);
  }
  return out;
}

}  // namespace weft::backends::cuda
