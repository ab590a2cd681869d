// The calls of Metal that Weft makes, as a table of C functions. layer.mm implements it, in a plug-in.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::backends::metal {

/// An Objective-C object. One that a function returns is the caller's, to `release`.
using Object = void*;

struct Facts {
  char name[128];
  char system[128];
  int apple_family;  // the highest N of MTLGPUFamilyAppleN, or 0
  bool metal3;
  bool unified_memory;
  bool low_power;
  std::uint64_t working_set_bytes;
  std::uint64_t max_buffer_bytes;
  std::uint64_t max_group;
  std::uint64_t local_bytes;
};

struct Message {
  char text[8192];
};

struct Dispatch {
  Object pipeline;
  const Object* buffers;
  std::size_t buffer_count;
  const void* numbers;  // bound after the buffers
  std::size_t number_bytes;
  std::int64_t groups[3];
  std::int64_t group[3];
};

/// MTLCommandBufferErrorOutOfMemory.
inline constexpr int out_of_memory = 8;

struct Layer {
  std::size_t (*device_count)();
  Object (*device)(std::size_t index, Facts* facts);
  void (*release)(Object object);

  /// These three give null if they fail.
  Object (*new_queue)(Object device);
  Object (*new_buffer)(Object device, std::size_t bytes, bool shared);
  Object (*new_pipeline)(Object device, const char* source, const char* entry, Message* error);

  void* (*contents)(Object shared_buffer);
  std::size_t (*max_group)(Object pipeline);

  /// A command buffer keeps alive what it uses, and has at most one open encoder, which runs its dispatches in order.
  Object (*new_commands)(Object queue);
  Object (*new_encoder)(Object commands);
  void (*dispatch)(Object encoder, const Dispatch* what);
  void (*end_encoder)(Object encoder);
  /// The offsets and the size are multiples of 4.
  void (*copy)(Object commands, Object to, std::size_t to_offset, Object from, std::size_t from_offset,
               std::size_t bytes);
  void (*commit)(Object commands);
  bool (*is_finished)(Object commands);
  /// 0, or an MTLCommandBufferError.
  int (*wait)(Object commands, Message* error);
};

}  // namespace weft::backends::metal

extern "C" const weft::backends::metal::Layer* weft_metal_layer_1();
