// Plans of cuFFT's. Their work areas are Weft's, so that they are shared and counted.
#include "backends/cuda/gpu.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

class Plan : public runtime::FftPlan {
 public:
  Plan(VendorLibrary library, const Gpu& gpu, const runtime::FftLayout& layout, int handle)
      : library_(std::move(library)), gpu_(gpu), layout_(layout), handle_(handle) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Queued work may still read its tables.
  ~Plan() override {
    gpu_.when_idle([&] { library_.call("cufftDestroy", handle_); });
  }

  bool make() {
    constexpr int real_to_complex = 0x2a, complex_to_complex = 0x29, of_doubles = 0x40;
    const int type = (is_complex(layout_.input) ? complex_to_complex : real_to_complex) + (is_wide() ? of_doubles : 0);
    // Without the extents of both sides it would ignore their steps.
    const Shape shape = layout_.extents();
    std::vector<long long> extents(shape.begin(), shape.end()), inputs = extents, outputs = extents;
    outputs.back() = layout_.frequencies();
    const auto number = [](std::int64_t value) { return static_cast<long long>(value); };
    return library_.call("cufftSetAutoAllocation", handle_, 0) == 0 &&
           library_.call("cufftMakePlanMany64", handle_, static_cast<int>(extents.size()), extents.data(),
                         inputs.data(), number(layout_.in.element), number(layout_.in.line), outputs.data(),
                         number(layout_.out.element), number(layout_.out.line), type, number(layout_.batch),
                         &workspace_bytes_) == 0 &&
           library_.call("cufftSetStream", handle_, gpu_.stream()) == 0;
  }

  std::int64_t workspace_bytes() const override { return static_cast<std::int64_t>(workspace_bytes_); }

  void run(void* in, void* out, void* workspace) const override {
    const Current current = gpu_.current();
    Status status = workspace_bytes_ > 0 ? library_.call("cufftSetWorkArea", handle_, workspace) : 0;
    if (status == 0) {
      status = is_complex(layout_.input) ? library_.call(is_wide() ? "cufftExecZ2Z" : "cufftExecC2C", handle_, in, out,
                                                         layout_.backward ? 1 : -1)
                                         : library_.call(is_wide() ? "cufftExecD2Z" : "cufftExecR2C", handle_, in, out);
    }
    if (status == 0) return;
    gpu_.check(gpu_.api.wait_for_stream(gpu_.stream()), "an earlier kernel");  // a lost device refuses everything
    fail<DeviceError>("cuFFT failed in a transform of ", layout_.input, ", with status ", status);
  }

 private:
  bool is_wide() const { return real_type(layout_.input) == f64; }

  VendorLibrary library_;
  const Gpu& gpu_;
  runtime::FftLayout layout_;
  int handle_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

FftApi open_cufft(const VendorLibrary& library, const Gpu& gpu) {
  int version = 0;
  if (library.call("cufftGetVersion", &version) != 0) fail<DeviceError>("cuFFT did not start");
  return {cat("cuFFT ", version),
          [library, &gpu](const runtime::FftLayout& layout) -> std::unique_ptr<runtime::FftPlan> {
            int handle = 0;
            if (library.call("cufftCreate", &handle) != 0) return nullptr;
            auto made = std::make_unique<Plan>(library, gpu, layout, handle);
            return made->make() ? std::move(made) : nullptr;
          }};
}

}  // namespace weft::backends::cuda
