#pragma once

#include <cstring>

#include "backends/reference/interpreter.hpp"
#include "base/system.hpp"
#include "runtime/backend.hpp"

namespace weft::backends {

/// A driver whose memory is the host's, and whose launches have finished when they return.
class HostDriver : public runtime::Driver {
 public:
  std::int64_t memory_bytes() const override { return os::physical_memory(); }
  bool is_host() const override { return true; }

  void* allocate(std::size_t bytes) override { return os::allocate(bytes); }
  void release(const runtime::Block& block) noexcept override { os::release(block.handle, block.bytes); }

  void copy_in(const runtime::Block& block, std::size_t offset, const void* host, std::size_t bytes) override {
    std::memcpy(static_cast<std::byte*>(block.handle) + offset, host, bytes);
  }
  void copy_out(void* host, const runtime::Block& block, std::size_t offset, std::size_t bytes) override {
    std::memcpy(host, static_cast<const std::byte*>(block.handle) + offset, bytes);
  }

  void wait() override {}

  std::unique_ptr<runtime::Program> interpret(const ir::Kernel& kernel) override {
    return std::make_unique<Interpreter>(kernel);
  }
};

/// A back end with one device, which is never preferred to a GPU.
template <std::unique_ptr<runtime::Driver> (*Open)()>
class HostBackend : public runtime::Backend {
 public:
  static std::unique_ptr<runtime::Backend> create() { return std::make_unique<HostBackend>(); }

  std::vector<runtime::FoundDevice> find_devices() override { return {runtime::FoundDevice{}}; }
  std::unique_ptr<runtime::Driver> open(std::size_t /*index*/) override { return Open(); }
};

}  // namespace weft::backends
