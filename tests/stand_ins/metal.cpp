// Stands in for Weft's Metal plug-in, with an Apple silicon GPU and an older one of an Intel Mac.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <utility>

#include "backends/metal/layer.hpp"
#include "simulator.hpp"

namespace stand_in {
namespace {

using namespace weft::backends::metal;

constexpr std::uint64_t memory_bytes = 1 << 30;
constexpr std::array<Facts, 2> gpus{
    {{"Stand-in for apple7", "none", 7, true, true, false, memory_bytes, memory_bytes / 2, 1024, 32 << 10},
     {"Stand-in for mac2", "none", 0, false, false, false, memory_bytes, memory_bytes / 2, 1024, 32 << 10}}};

/// An Object is a counted reference to one of these.
struct Thing {
  virtual ~Thing() = default;
  int gpu = 0;
};

using Reference = std::shared_ptr<Thing>;

template <class T>
std::shared_ptr<T> as(Object object) {
  std::shared_ptr<T> thing = std::dynamic_pointer_cast<T>(*static_cast<Reference*>(object));
  require(thing != nullptr, "an object has the class that the call takes");
  return thing;
}

Object keep(Reference thing, int gpu) {
  thing->gpu = gpu;
  return new Reference(std::move(thing));
}

struct Buffer : Thing {
  Buffer(std::size_t bytes, bool is_shared) : pages(bytes), shared(is_shared) {}
  Pages pages;
  bool shared;
};

struct Pipeline : Thing {
  std::shared_ptr<const Kernel> kernel;
  std::size_t max_group = 0;
};

struct Commands;

struct Queue : Thing {
  std::deque<std::shared_ptr<Commands>> committed;
  bool is_ignored = false;  // since the watchdog has ended one of its command buffers
};

struct Commands : Thing {
  std::shared_ptr<Queue> queue;
  std::vector<std::function<void()>> work;
  bool encoding = false, committed = false, finished = false;
  int error = 0;
};

struct Encoder : Thing {
  ~Encoder() override { require(commands == nullptr, "an encoder is ended before it is released"); }
  std::shared_ptr<Commands> commands;
};

std::shared_ptr<Commands> open_commands(Object object) {
  std::shared_ptr<Commands> commands = as<Commands>(object);
  require(!commands->committed && !commands->encoding, "a command buffer is uncommitted, and its encoder has ended");
  return commands;
}

Object new_buffer(Object device, std::size_t bytes, bool shared) {
  const int gpu = as<Thing>(device)->gpu;
  require(bytes > 0 && bytes <= gpus[gpu].max_buffer_bytes, "a buffer's length is within the device's limit");
  return fault("allocate", gpu) ? nullptr : keep(std::make_shared<Buffer>(bytes, shared), gpu);
}

Object new_pipeline(Object device, const char* text, const char* entry, Message* error) {
  const auto lock = enter();
  const int gpu = as<Thing>(device)->gpu;
  const std::string source = text;
  const auto has = [&](const char* words) { return source.find(words) != std::string::npos; };
  require(!has("long long"), "Metal has no long long");
  require(gpus[gpu].metal3 || (!has("typedef long") && !has("typedef ulong")), "this family has no 64-bit integers");
  std::string log = "an injected fault";
  const std::string flags = gpus[gpu].metal3 ? "-DSTAND_IN_SIMD -DSTAND_IN_METAL3" : "";
  const auto image = fault("compile", gpu) ? std::nullopt : compile(source, Language::metal, flags, log);
  std::snprintf(error->text, sizeof error->text, "%s", log.c_str());
  if (!image) return nullptr;
  const auto pipeline = std::make_shared<Pipeline>();
  pipeline->kernel = Kernel::load(image->c_str(), true);
  const Kernel::Facts& facts = pipeline->kernel->facts;
  require(std::strcmp(facts.name, entry) == 0, "the library has the function");
  require(facts.buffers < 31 && facts.local_bytes <= gpus[gpu].local_bytes, "a kernel's arguments and memory fit");
  require(facts.private_bytes <= 8 << 10, "a kernel's private arrays fit the smallest stack");
  pipeline->max_group = fault("crowd", gpu) ? std::min(facts.max_group, 128UL) : facts.max_group;
  return keep(pipeline, gpu);
}

void dispatch(Object encoder, const Dispatch* what) {
  const std::shared_ptr<Commands> commands = as<Encoder>(encoder)->commands;
  require(commands != nullptr, "an encoder is not used after its end");
  const std::shared_ptr<Pipeline> pipeline = as<Pipeline>(what->pipeline);
  const Extents groups = std::to_array(what->groups), group = std::to_array(what->group);
  const Kernel::Facts& facts = pipeline->kernel->facts;
  require(what->buffer_count == facts.buffers && what->number_bytes == facts.number_bytes, "each argument is bound");
  require(what->number_bytes < 4096, "setBytes takes less than 4 KiB");
  require(std::ranges::min(groups) >= 1 && std::ranges::min(group) >= 1, "a dispatch is not empty");
  std::vector<std::shared_ptr<Buffer>> held;
  std::vector<void*> buffers;
  for (std::size_t i = 0; i < what->buffer_count; ++i) {
    buffers.push_back(held.emplace_back(as<Buffer>(what->buffers[i]))->pages.data());
    require(held.back()->gpu == commands->gpu && pipeline->gpu == commands->gpu, "a dispatch stays on one device");
  }
  constexpr int removed = 11;
  if (fault("lose", commands->gpu)) commands->error = removed;
  if (fault("launch", commands->gpu)) commands->error = out_of_memory;
  // As on the hardware, too large a group silently does not run.
  if (static_cast<std::size_t>(group[0] * group[1] * group[2]) > pipeline->max_group) return;
  const auto* const start = static_cast<const std::byte*>(what->numbers);
  commands->work.emplace_back([=, held = held, numbers = std::vector(start, start + what->number_bytes)] {
    pipeline->kernel->run(groups, group, 32, buffers, numbers);
  });
}

void copy(Object object, Object to, std::size_t to_offset, Object from, std::size_t from_offset, std::size_t bytes) {
  const std::shared_ptr<Buffer> target = as<Buffer>(to), source = as<Buffer>(from);
  require(bytes >> 32 == 0, "a blit is under 4 GiB");
  require((to_offset | from_offset | bytes) % 4 == 0, "a blit's offsets and size are multiples of 4");
  require(to_offset + bytes <= target->pages.size() && from_offset + bytes <= source->pages.size(),
          "a blit is in range");
  open_commands(object)->work.emplace_back(
      [=] { std::memcpy(target->pages.data() + to_offset, source->pages.data() + from_offset, bytes); });
}

int wait(Object object, Message* error) {
  const auto lock = enter();
  const std::shared_ptr<Commands> commands = as<Commands>(object);
  require(commands->committed, "only a committed command buffer is waited for");
  for (auto& queued = commands->queue->committed; !commands->finished; queued.pop_front()) {
    Commands& next = *queued.front();
    constexpr int timeout = 2, ignored = 4;
    if (commands->queue->is_ignored) next.error = ignored;
    if (fault("watchdog", next.gpu)) {
      next.error = timeout;
      commands->queue->is_ignored = true;
    }
    for (std::size_t i = 0; i < next.work.size() && next.error == 0; ++i) next.work[i]();
    next.work.clear();
    next.finished = true;
  }
  std::snprintf(error->text, sizeof error->text, "an injected fault");
  return commands->error;
}

constexpr Layer layer{
    .device_count = [] { return fault("start") || fault("old") ? 0 : gpus.size(); },
    .device =
        [](std::size_t index, Facts* facts) {
          *facts = gpus.at(index);
          return keep(std::make_shared<Thing>(), static_cast<int>(index));
        },
    .release = [](Object object) { delete static_cast<Reference*>(object); },
    .new_queue = [](Object device) { return keep(std::make_shared<Queue>(), as<Thing>(device)->gpu); },
    .new_buffer = new_buffer,
    .new_pipeline = new_pipeline,
    .contents = [](Object buffer) -> void* {
      require(as<Buffer>(buffer)->shared, "the host does not touch private storage");
      return as<Buffer>(buffer)->pages.data();
    },
    .max_group = [](Object pipeline) { return as<Pipeline>(pipeline)->max_group; },
    .new_commands =
        [](Object queue) {
          const auto commands = std::make_shared<Commands>();
          commands->queue = as<Queue>(queue);
          require(commands->queue->committed.size() < 64, "a queue has at most 64 unfinished command buffers");
          return keep(commands, commands->queue->gpu);
        },
    .new_encoder =
        [](Object commands) {
          const auto encoder = std::make_shared<Encoder>();
          encoder->commands = open_commands(commands);
          encoder->commands->encoding = true;
          return keep(encoder, encoder->commands->gpu);
        },
    .dispatch = dispatch,
    .end_encoder = [](Object encoder) { std::exchange(as<Encoder>(encoder)->commands, nullptr)->encoding = false; },
    .copy = copy,
    .commit =
        [](Object object) {
          const std::shared_ptr<Commands> commands = open_commands(object);
          commands->committed = true;
          ++counts().submissions;
          commands->queue->committed.push_back(commands);
        },
    .is_finished = [](Object commands) { return as<Commands>(commands)->finished; },
    .wait = wait,
};

}  // namespace
}  // namespace stand_in

const weft::backends::metal::Layer* weft_metal_layer_1() { return &stand_in::layer; }
