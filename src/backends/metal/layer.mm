// Metal's Objective-C calls, with no decisions of their own. Compiled with ARC, for macOS 11 and later.
#include "backends/metal/layer.hpp"

#import <Foundation/Foundation.h>
#import <Metal/Metal.h>

#include <cstdio>

namespace weft::backends::metal {
namespace {

template <class T>
T as(Object object) {
  return (__bridge T)object;
}

Object keep(id object) { return (__bridge_retained void*)object; }

template <std::size_t Size>
void write(char (&to)[Size], NSString* text) {
  std::snprintf(to, Size, "%s", text != nil ? text.UTF8String : "no reason was given");
}

MTLSize size_of(const std::int64_t (&extents)[3]) {
  return MTLSizeMake(NSUInteger(extents[0]), NSUInteger(extents[1]), NSUInteger(extents[2]));
}

/// A Mac with no display, or a virtual one, may list none and still have a default.
NSArray<id<MTLDevice>>* all_devices() {
  NSArray<id<MTLDevice>>* listed = MTLCopyAllDevices();
  id<MTLDevice> only = listed.count == 0 ? MTLCreateSystemDefaultDevice() : nil;
  return only != nil ? [NSArray arrayWithObject:only] : listed;
}

std::size_t device_count() {
  @autoreleasepool {
    return all_devices().count;
  }
}

Object device(std::size_t index, Facts* facts) {
  @autoreleasepool {
    NSArray<id<MTLDevice>>* all = all_devices();
    if (index >= all.count) return nullptr;
    id<MTLDevice> gpu = all[index];
    *facts = {};
    write(facts->name, gpu.name);
    write(facts->system, NSProcessInfo.processInfo.operatingSystemVersionString);
    while (facts->apple_family < 20 && [gpu supportsFamily:MTLGPUFamily(MTLGPUFamilyApple1 + facts->apple_family)]) {
      ++facts->apple_family;
    }
    if (@available(macOS 13.0, *)) facts->metal3 = [gpu supportsFamily:MTLGPUFamilyMetal3];
    facts->unified_memory = gpu.hasUnifiedMemory;
    facts->low_power = gpu.lowPower;
    facts->working_set_bytes = gpu.recommendedMaxWorkingSetSize;
    facts->max_buffer_bytes = gpu.maxBufferLength;
    facts->max_group = gpu.maxThreadsPerThreadgroup.width;
    facts->local_bytes = gpu.maxThreadgroupMemoryLength;
    return keep(gpu);
  }
}

void release(Object object) {
  @autoreleasepool {
    static_cast<void>((__bridge_transfer id)object);
  }
}

Object new_queue(Object device) {
  @autoreleasepool {
    return keep([as<id<MTLDevice>>(device) newCommandQueue]);
  }
}

Object new_buffer(Object device, std::size_t bytes, bool shared) {
  @autoreleasepool {
    const MTLResourceOptions storage = shared ? MTLResourceStorageModeShared : MTLResourceStorageModePrivate;
    return keep([as<id<MTLDevice>>(device) newBufferWithLength:bytes options:storage]);
  }
}

MTLCompileOptions* exact_options() {
  MTLCompileOptions* options = [MTLCompileOptions new];
  options.languageVersion = MTLLanguageVersion2_3;
  if (@available(macOS 13.0, *)) options.languageVersion = MTLLanguageVersion3_0;
#if defined(__MAC_15_0)
  if (@available(macOS 15.0, *)) {
    options.mathMode = MTLMathModeSafe;
    options.mathFloatingPointFunctions = MTLMathFloatingPointFunctionsPrecise;
    return options;
  }
#endif
  options.fastMathEnabled = NO;
  return options;
}

Object new_pipeline(Object device, const char* source, const char* entry, Message* message) {
  @autoreleasepool {
    id<MTLDevice> gpu = as<id<MTLDevice>>(device);
    NSError* error = nil;
    id<MTLLibrary> library = [gpu newLibraryWithSource:@(source) options:exact_options() error:&error];
    id<MTLFunction> function = [library newFunctionWithName:@(entry)];
    id<MTLComputePipelineState> pipeline = nil;
    if (function != nil) pipeline = [gpu newComputePipelineStateWithFunction:function error:&error];
    if (pipeline == nil) write(message->text, error.localizedDescription);
    return keep(pipeline);
  }
}

void* contents(Object buffer) {
  @autoreleasepool {
    return [as<id<MTLBuffer>>(buffer) contents];
  }
}

std::size_t max_group(Object pipeline) {
  return as<id<MTLComputePipelineState>>(pipeline).maxTotalThreadsPerThreadgroup;
}

Object new_commands(Object queue) {
  @autoreleasepool {
    return keep([as<id<MTLCommandQueue>>(queue) commandBuffer]);
  }
}

Object new_encoder(Object commands) {
  @autoreleasepool {
    return keep([as<id<MTLCommandBuffer>>(commands) computeCommandEncoder]);
  }
}

void dispatch(Object object, const Dispatch* what) {
  @autoreleasepool {
    id<MTLComputeCommandEncoder> encoder = as<id<MTLComputeCommandEncoder>>(object);
    [encoder setComputePipelineState:as<id<MTLComputePipelineState>>(what->pipeline)];
    for (std::size_t i = 0; i < what->buffer_count; ++i) {
      [encoder setBuffer:as<id<MTLBuffer>>(what->buffers[i]) offset:0 atIndex:i];
    }
    [encoder setBytes:what->numbers length:what->number_bytes atIndex:what->buffer_count];
    [encoder dispatchThreadgroups:size_of(what->groups) threadsPerThreadgroup:size_of(what->group)];
  }
}

void end_encoder(Object encoder) {
  @autoreleasepool {
    [as<id<MTLComputeCommandEncoder>>(encoder) endEncoding];
  }
}

void copy(Object commands, Object to, std::size_t to_offset, Object from, std::size_t from_offset, std::size_t bytes) {
  @autoreleasepool {
    id<MTLBlitCommandEncoder> encoder = [as<id<MTLCommandBuffer>>(commands) blitCommandEncoder];
    [encoder copyFromBuffer:as<id<MTLBuffer>>(from)
               sourceOffset:from_offset
                   toBuffer:as<id<MTLBuffer>>(to)
          destinationOffset:to_offset
                       size:bytes];
    [encoder endEncoding];
  }
}

void commit(Object commands) {
  @autoreleasepool {
    [as<id<MTLCommandBuffer>>(commands) commit];
  }
}

bool is_finished(Object commands) {
  return as<id<MTLCommandBuffer>>(commands).status >= MTLCommandBufferStatusCompleted;
}

int wait(Object object, Message* message) {
  @autoreleasepool {
    id<MTLCommandBuffer> commands = as<id<MTLCommandBuffer>>(object);
    [commands waitUntilCompleted];
    if (commands.status != MTLCommandBufferStatusError) return 0;
    write(message->text, commands.error.localizedDescription);
    return commands.error.code != 0 ? int(commands.error.code) : 1;
  }
}

constexpr Layer layer{device_count, device,    release,      new_queue,   new_buffer, new_pipeline,
                      contents,     max_group, new_commands, new_encoder, dispatch,   end_encoder,
                      copy,         commit,    is_finished,  wait};

}  // namespace
}  // namespace weft::backends::metal

const weft::backends::metal::Layer* weft_metal_layer_1() { return &weft::backends::metal::layer; }
