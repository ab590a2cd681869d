// The reference device: slow, checked, and shaped like a GPU, so that it runs the GPU schedules.
#include "backends/backends.hpp"
#include "backends/host_driver.hpp"
#include "backends/reference/interpreter.hpp"

namespace weft::backends {
namespace {

class ReferenceDriver : public HostDriver, runtime::Compiler {
 public:
  explicit ReferenceDriver(std::string name) : name_(std::move(name)) {}

  std::string name() const override { return name_; }

  Target target() const override {
    return {.name = {},
            .half_conversion = true,
            .fast_fma = false,  // so that each operation rounds as it is written
            .math = true,
            .shuffles = true,
            .atomics_64 = true,
            .atomic_float_add = true,
            .atomic_double_add = true,
            .max_group = 1024,
            .max_buffers = 256,
            .local_bytes = 1 << 20,
            .number_bytes = 1 << 20};
  }

  const Compiler& compiler() const override { return *this; }

  std::unique_ptr<runtime::Program> load(const ir::Kernel& kernel, const std::string& /*binary*/) override {
    return interpret(kernel);
  }

  void launch(const runtime::Program& program, const runtime::Arguments& arguments) override {
    static_cast<const Interpreter&>(program).run(arguments);
  }

 private:
  std::string identity() const override { return "reference"; }
  std::string source(const ir::Kernel& kernel) const override { return ir::to_string(kernel); }
  std::string compile(const ir::Kernel& /*kernel*/, const std::string& /*source*/) const override { return ""; }

  std::string name_;
};

}  // namespace

std::unique_ptr<runtime::Driver> open_interpreter(std::string name) {
  return std::make_unique<ReferenceDriver>(std::move(name));
}

std::unique_ptr<runtime::Driver> open_reference() { return open_interpreter("Weft's reference interpreter"); }

}  // namespace weft::backends
