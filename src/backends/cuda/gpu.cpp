#include "backends/cuda/gpu.hpp"

#include "base/text.hpp"

namespace weft::backends::cuda {
namespace {

constexpr unsigned non_blocking_stream = 1, untimed_event = 2;

class EventFence : public runtime::Fence {
 public:
  EventFence(const Gpu& gpu, Handle stream) : gpu_(gpu), event_(gpu.make_event()) {
    gpu.check(gpu.api.record(event_.get(), stream), "recording an event");
  }
  EventFence(const EventFence&) = delete;
  EventFence& operator=(const EventFence&) = delete;
  ~EventFence() override {
    Handle event = event_.release();
    if (forks_ == fork_count()) gpu_.if_alive([&] { static_cast<void>(gpu_.api.destroy_event(event)); });
  }

  /// The child of a fork has no part in its parent's copies.
  void wait() const override {
    if (forks_ != fork_count()) return;
    const Current current = gpu_.current();
    gpu_.check(gpu_.api.wait_for_event(event_.get()), "a kernel or a copy");
  }

 private:
  const Gpu& gpu_;
  Owner event_;
  int forks_ = fork_count();
};

}  // namespace

Gpu::Gpu(const Vendor& maker, int device) : vendor(maker), api(maker.api), unit{device} {
  std::array<char, 256> letters{};
  vendor.check(api.device_name(letters.data(), letters.size() - 1, device), "reading the device's name");
  name = letters.data();
  vendor.check(vendor.open(unit), "opening the device");
  const Current selected = current();
  stream_ = make_stream();
}

void Gpu::check(Status status, std::string_view call) const {
  if (status != 0) vendor.check(status, cat(call, " on device ", unit.device, " (", name, ')'));
}

Owner Gpu::make_stream() const {
  Handle stream = nullptr;
  check(api.create_stream(&stream, non_blocking_stream), "making a stream");
  return {stream, api.destroy_stream};
}

Owner Gpu::make_event() const {
  Handle event = nullptr;
  check(api.create_event(&event, untimed_event), "making an event");
  return {event, api.destroy_event};
}

runtime::FencePtr Gpu::fence_on(Handle stream) const { return std::make_shared<EventFence>(*this, stream); }

void Gpu::copy(Handle to, Handle from, std::size_t bytes) const {
  check(vendor.copy_peer(to, unit, from, unit, bytes, stream()), "a copy within the device");
}

void Gpu::if_alive(FunctionRef<void()> work) const noexcept {
  Unit outer;
  if (vendor.enter(unit, outer) != 0) return;
  work();
  vendor.leave(outer);
}

void Gpu::when_idle(FunctionRef<void()> work) const noexcept {
  if_alive([&] {
    if (api.wait_for_stream(stream()) == 0) work();
  });
}

}  // namespace weft::backends::cuda
