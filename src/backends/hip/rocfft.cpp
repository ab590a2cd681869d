// Plans of rocFFT's. The numbers are those of rocfft.h.
//
// It may overwrite the input of a transform that is not in place, so that is first copied to the workspace.
#include "backends/cuda/gpu.hpp"
#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

constexpr int in_place = 0, not_in_place = 1;
constexpr int complex_forward = 0, complex_inverse = 1, real_forward = 2;
constexpr int complex_array = 0, real_array = 2, hermitian_array = 3;

/// Weft's own kernels transform a line of this length in one pass, which is what the copy alone would take.
constexpr std::int64_t longest_short_line = 2048;

using Sizes = std::vector<std::size_t>;

class Plan : public runtime::FftPlan {
 public:
  Plan(VendorLibrary library, const Gpu& gpu, const runtime::FftLayout& layout)
      : library_(std::move(library)), gpu_(gpu), layout_(layout) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Queued work may still read its tables.
  ~Plan() override {
    gpu_.when_idle([&] {
      if (execution_ != nullptr) library_.call("rocfft_execution_info_destroy", execution_);
      if (plan_ != nullptr) library_.call("rocfft_plan_destroy", plan_);
    });
  }

  bool make() {
    // The innermost axis comes first.
    const Shape extents = layout_.extents();
    Sizes lengths(extents.begin(), extents.end());
    std::ranges::reverse(lengths);
    const auto strides = [&](std::int64_t element, std::int64_t width) {
      Sizes all{static_cast<std::size_t>(element)};
      for (std::size_t axis = 1; axis < lengths.size(); ++axis)
        all.push_back(all.back() * (axis == 1 ? static_cast<std::size_t>(width) : lengths[axis - 1]));
      return all;
    };
    const Sizes in = strides(layout_.in.element, layout_.n), out = strides(layout_.out.element, layout_.frequencies());
    const auto size = [](std::int64_t value) { return static_cast<std::size_t>(value); };
    const bool is_real = !is_complex(layout_.input);
    const std::size_t* const no_offsets = nullptr;

    Handle description = nullptr;
    if (library_.call("rocfft_plan_description_create", &description) != 0) return false;
    const bool is_made =
        library_.call("rocfft_plan_description_set_data_layout", description, is_real ? real_array : complex_array,
                      is_real ? hermitian_array : complex_array, no_offsets, no_offsets, in.size(), in.data(),
                      size(layout_.in.line), out.size(), out.data(), size(layout_.out.line)) == 0 &&
        library_.call("rocfft_plan_create", &plan_, layout_.in_place ? in_place : not_in_place,
                      is_real            ? real_forward
                      : layout_.backward ? complex_inverse
                                         : complex_forward,
                      real_type(layout_.input) == f64 ? 1 : 0, lengths.size(), lengths.data(), size(layout_.batch),
                      description) == 0;
    library_.call("rocfft_plan_description_destroy", description);

    std::size_t last = size((layout_.batch - 1) * layout_.in.line);
    for (std::size_t axis = 0; axis < lengths.size(); ++axis) last += (lengths[axis] - 1) * in[axis];
    input_bytes_ = layout_.in_place ? 0 : (last + 1) * size(itemsize(layout_.input));
    return is_made && library_.call("rocfft_plan_get_work_buffer_size", plan_, &own_bytes_) == 0 &&
           library_.call("rocfft_execution_info_create", &execution_) == 0 &&
           library_.call("rocfft_execution_info_set_stream", execution_, gpu_.stream()) == 0;
  }

  std::int64_t workspace_bytes() const override { return copy_offset() + static_cast<std::int64_t>(input_bytes_); }

  void run(void* in, void* out, void* workspace) const override {
    const Current current = gpu_.current();
    void* source = layout_.in_place ? in : static_cast<std::byte*>(workspace) + copy_offset();
    if (!layout_.in_place) gpu_.copy(source, in, input_bytes_);
    Status status =
        own_bytes_ > 0 ? library_.call("rocfft_execution_info_set_work_buffer", execution_, workspace, own_bytes_) : 0;
    if (status == 0)
      status = library_.call("rocfft_execute", plan_, &source, layout_.in_place ? nullptr : &out, execution_);
    if (status == 0) return;
    gpu_.check(gpu_.api.wait_for_stream(gpu_.stream()), "an earlier kernel");  // a lost device refuses everything
    fail<DeviceError>("rocFFT failed in a transform of ", layout_.input, ", with status ", status);
  }

 private:
  std::int64_t copy_offset() const { return round_up(static_cast<std::int64_t>(own_bytes_), 256); }

  VendorLibrary library_;
  const Gpu& gpu_;
  runtime::FftLayout layout_;
  Handle plan_ = nullptr, execution_ = nullptr;
  std::size_t own_bytes_ = 0, input_bytes_ = 0;
};

}  // namespace

FftApi open_rocfft(const VendorLibrary& library, const Gpu& gpu) {
  static const Status started = library.call("rocfft_setup");
  std::array<char, 256> version{};
  if (started != 0 || library.call("rocfft_get_version_string", version.data(), version.size() - 1) != 0)
    fail<DeviceError>("rocFFT did not start");
  return {cat("rocFFT ", version.data()),
          [library, &gpu](const runtime::FftLayout& layout) -> std::unique_ptr<runtime::FftPlan> {
            if (!layout.in_place && layout.extents().size() == 1 && layout.n <= longest_short_line) return nullptr;
            auto made = std::make_unique<Plan>(library, gpu, layout);
            return made->make() ? std::move(made) : nullptr;
          }};
}

}  // namespace weft::backends::cuda
