#include "runtime/recording.hpp"

#include <algorithm>
#include <map>
#include <thread>
#include <weft/process.hpp>

#include "base/float_mode.hpp"
#include "base/own_stack.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "runtime/compile.hpp"
#include "runtime/compiler_call.hpp"
#include "runtime/counters.hpp"
#include "runtime/faults.hpp"

namespace weft::runtime {
namespace {

constinit thread_local Recording* being_made = nullptr;

constinit std::atomic<std::uint64_t> recordings_made = 0;

constexpr std::uint32_t fault_place = 0;

/// A buffer this small is kept from its first user to its last, since asking for it again would cost more than it does.
constexpr std::int64_t most_shared_bytes = 64 << 10;

/// A sequence holds all its buffers at once. It ends where that would cost more than this, or than such a part of the
/// device's memory; kernels over so many bytes take far longer than their launches.
constexpr std::int64_t most_held_bytes = 256 << 20, held_part = 32;

/// Calls `work` with each number below `count`, on up to as many threads as `cpu` has, and passes on an exception.
void side_by_side(std::size_t count, FunctionRef<void(std::size_t)> work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto take_turns = [&] {
    const DefaultFloatMode mode;
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        work(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  std::vector<std::thread> helpers;
  const std::size_t threads = is_exiting() ? 1 : std::min(count, static_cast<std::size_t>(cpu_threads()));
  try {
    while (helpers.size() + 1 < threads) helpers.push_back(os::start_thread(take_turns));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
  }
  take_turns();
  for (std::thread& helper : helpers) helper.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace

Recording::Recording(DeviceState& device, FunctionRef<Ends()> dry_run) : device_(device), serial_(++recordings_made) {
  struct Scope {
    Scope(Hardware& used, Recording* recording) : hardware(used) {
      ++hardware.dry_runs;
      being_made = recording;
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      --hardware.dry_runs;
      being_made = nullptr;
    }
    Hardware& hardware;
  };
  allocate(0, "");
  const Lock lock = device.lock();
  const Scope scope(device.hardware, this);
  const Ends ends = dry_run();
  for (const Block& each : ends.inputs) inputs_.push_back(place_of(each));
  for (const Block& each : ends.outputs) outputs_.push_back(place_of(each));
  numbers_ = {};
  share_places();
  plan_lifetimes();
  join_sequences();
}

Recording* Recording::current(const DeviceState& device) {
  if (being_made != nullptr && &being_made->device_ != &device) throw Refused();
  return being_made;
}

Block Recording::allocate(std::int64_t bytes, std::string_view operation) {
  Place& place = places_.emplace_back(Place{bytes, operation});
  numbers_[&place] = static_cast<std::uint32_t>(places_.size() - 1);
  return {&place, static_cast<std::size_t>(bytes)};
}

Block Recording::fault_record() { return {&places_[fault_place], 0}; }

std::uint32_t Recording::place_of(const Block& block) const {
  const auto found = numbers_.find(block.handle);
  if (found == numbers_.end()) throw Refused();
  return found->second;
}

Recording::Command& Recording::add(Command::Form form, std::span<const Block> blocks, const Event& event) {
  Command command{.form = form, .key = event.variant, .name = event.name, .detail = std::string(event.detail)};
  command.region = region_within(outer_region_);
  for (const Block& block : blocks) command.places.push_back(place_of(block));
  return commands_.emplace_back(std::move(command));
}

void Recording::throw_fault() { add(Command::Form::throw_fault, {}, {}); }

void Recording::write(const Block& block, std::int64_t offset, const void* host, std::int64_t bytes) {
  Command& command = add(Command::Form::write, {&block, 1}, {});
  command.offset = offset;
  command.bytes.assign(static_cast<const std::byte*>(host), static_cast<const std::byte*>(host) + bytes);
}

// Only the library knows what it takes, so it is tried on memory that nobody reads.
bool Recording::multiply(const Gemm& product, const Event& event) {
  Gemm trial = product;
  std::vector blocks{product.a.block, product.b.block, product.c.block};
  if (product.bias) blocks.push_back(product.bias->block);
  CachingAllocator& allocator = device_.hardware.allocator;
  const Block scratch =
      allocator.take(std::max({blocks[0].bytes, blocks[1].bytes, product.bias ? blocks[3].bytes : 0}) + 1);
  const Block result = allocator.take(blocks[2].bytes + 1);
  trial.a.block = trial.b.block = scratch;
  if (trial.bias) trial.bias->block = scratch;
  trial.c.block = result;
  const bool has_memory = scratch.handle != nullptr && result.handle != nullptr;
  const bool is_taken = has_memory && device_.driver().gemm(trial);
  for (const Block& each : {scratch, result}) {
    if (each.handle != nullptr) allocator.give_back(each);
  }
  if (!has_memory) throw Refused();
  if (is_taken) add(Command::Form::product, blocks, event).product = product;
  return is_taken;
}

void Recording::launch(const Event& event, const Extent& extent, FunctionRef<ir::Kernel()> kernel,
                       std::span<const Block> buffers, std::span<const Bits> numbers) {
  Command& command = add(Command::Form::launch, buffers, event);
  command.extent = extent;
  command.bytes.assign(std::as_bytes(numbers).begin(), std::as_bytes(numbers).end());
  if (const Executable* const found = device_.executables.find(command.key)) {
    command.executable = *found;
  } else if (!uncompiled_.contains(command.key)) {
    const Mutex::Away away(device_.hardware.mutex);
    on_own_stack([&] { uncompiled_.emplace(command.key, kernel()); });
  }
}

/// Gives each small temporary the place of one of its size that is no longer needed, and numbers the places anew.
void Recording::share_places() {
  std::vector<std::size_t> last_use(places_.size());
  for (std::size_t i = 0; i < commands_.size(); ++i) {
    for (const std::uint32_t place : commands_[i].places) last_use[place] = i;
  }
  std::deque<Place> kept;
  std::vector<std::optional<std::uint32_t>> renamed(places_.size());
  const auto keep = [&](std::uint32_t place) {
    kept.push_back(places_[place]);
    return *(renamed[place] = static_cast<std::uint32_t>(kept.size() - 1));
  };
  keep(fault_place);
  for (std::vector<std::uint32_t>* ends : {&inputs_, &outputs_}) {
    for (std::uint32_t& place : *ends) place = keep(place);
  }
  const std::size_t first_temporary = kept.size();
  std::map<std::int64_t, std::vector<std::uint32_t>> idle;
  for (std::size_t i = 0; i < commands_.size(); ++i) {
    std::vector<std::uint32_t> ended;
    for (std::uint32_t& place : commands_[i].places) {
      std::vector<std::uint32_t>& spare = idle[places_[place].bytes];
      if (!renamed[place] && !spare.empty()) {
        renamed[place] = spare.back();
        spare.pop_back();
      }
      const std::uint32_t now = renamed[place] ? *renamed[place] : keep(place);
      if (last_use[place] == i && now >= first_temporary && std::ranges::count(ended, now) == 0) ended.push_back(now);
      place = now;
    }
    for (const std::uint32_t place : ended) {
      if (kept[place].bytes <= most_shared_bytes) idle[kept[place].bytes].push_back(place);
    }
  }
  places_ = std::move(kept);
}

void Recording::plan_lifetimes() {
  const std::size_t first_own = 1 + inputs_.size();
  std::vector<bool> is_taken(places_.size()), is_freed(places_.size());
  for (const std::uint32_t place : outputs_) is_freed[place] = true;
  for (Command& command : commands_) {
    for (const std::uint32_t place : command.places) {
      if (place >= first_own && !is_taken[place]) command.taken.push_back(place);
      is_taken[place] = true;
    }
  }
  for (auto command = commands_.rbegin(); command != commands_.rend(); ++command) {
    for (const std::uint32_t place : command->places) {
      if (place >= first_own && !is_freed[place]) command->freed.push_back(place);
      is_freed[place] = true;
    }
  }
}

/// Gives the first command of each sequence the taking and the freeing of all.
void Recording::join_sequences() {
  const Driver::Sequences allowed = is_profiling() ? Driver::Sequences::none : device_.driver().sequences();
  const auto may_join = [&](const Command& command) {
    return command.form == Command::Form::launch
               ? allowed != Driver::Sequences::none
               : command.form == Command::Form::product && allowed == Driver::Sequences::launches_and_products;
  };
  const auto freed_bytes = [&](const Command& command) {
    std::int64_t bytes = 0;
    for (const std::uint32_t place : command.freed) bytes += places_[place].bytes;
    return bytes;
  };
  const std::int64_t most = std::min(most_held_bytes, device_.memory_bytes / held_part);
  for (std::size_t i = 0; i < commands_.size(); i += commands_[i].joined) {
    Command& first = commands_[i];
    if (!may_join(first)) continue;
    for (std::int64_t held = freed_bytes(first); held <= most && i + first.joined < commands_.size(); ++first.joined) {
      const Command& next = commands_[i + first.joined];
      if (!may_join(next)) break;
      held += freed_bytes(next);
      first.taken.insert(first.taken.end(), next.taken.begin(), next.taken.end());
      first.freed.insert(first.freed.end(), next.freed.begin(), next.freed.end());
    }
  }
  // The allocator gives the latest freed block first. So this order gives each place the block that it had last time,
  // and the driver meets a sequence that it has kept.
  for (Command& command : commands_) std::ranges::sort(command.taken);
  for (Command& command : commands_) std::ranges::sort(command.freed, std::greater());
}

void Recording::complete(std::span<Recording* const> recordings) {
  struct Job {
    Recording* recording;
    const Command* command;
    Executable made = {};
  };
  std::vector<Job> jobs;
  for (Recording* each : recordings) {
    for (const auto& [key, kernel] : each->uncompiled_)
      jobs.push_back({each, &*std::ranges::find(each->commands_, key, &Command::key)});
  }
  side_by_side(jobs.size(), [&](std::size_t i) {
    DeviceState& device = jobs[i].recording->device_;
    const Command& command = *jobs[i].command;
    const auto traced = [&] { return jobs[i].recording->uncompiled_.at(command.key); };
    const Lock lock = device.lock();
    profiled(device, {Event::compile, command.name, command.key, 0, command.detail, command.region},
             [&] { jobs[i].made = compile(device, command.key, traced, command.extent.geometry()); });
  });
  for (Recording* each : recordings) {
    each->uncompiled_.clear();
    for (Command& command : each->commands_) {
      if (command.form != Command::Form::launch) continue;
      const auto is_its = [&](const Job& job) { return job.recording == each && job.command->key == command.key; };
      if (!command.executable.program) command.executable = std::ranges::find_if(jobs, is_its)->made;
      command.arguments = arguments_for(command.executable, command.extent);
      command.arguments.numbers = command.bytes;
    }
  }
}

void Recording::run(const Command& command, std::span<const Block> blocks) const {
  SmallVector<Block, 64> used;
  for (const std::uint32_t place : command.places)
    used.push_back(place == fault_place ? runtime::fault_record(device_) : blocks[place]);
  const Event event{Event::launch, command.name, command.key, 0, command.detail, command.region};
  switch (command.form) {
    case Command::Form::launch: {
      Arguments arguments = command.arguments;
      return send(device_, command.executable, arguments, used, event);
    }
    case Command::Form::product: {
      Gemm product = command.product;
      std::tie(product.a.block, product.b.block, product.c.block) = std::tie(used[0], used[1], used[2]);
      if (product.bias) product.bias->block = used[3];
      if (profiled_attempt(device_, event, [&] { return device_.driver().gemm(product); })) return;
      fail<DeviceError>("matmul: the vendor's library on ", device_.spec(), " refuses a product that it took before");
    }
    case Command::Form::write:
      return copy_in(device_, used[0], command.offset, command.bytes.data(), std::ssize(command.bytes));
    case Command::Form::throw_fault:
      return throw_known_faults(device_);
  }
}

void Recording::run_sequence(std::span<const Command> commands, std::span<const Block> blocks) const {
  std::vector<std::uint64_t> key{serial_, static_cast<std::uint64_t>(commands.data() - commands_.data())};
  for (const Command& command : commands) {
    for (const std::uint32_t place : command.places) {
      const Block block = place == fault_place ? runtime::fault_record(device_) : blocks[place];
      key.push_back(reinterpret_cast<std::uintptr_t>(block.handle));
    }
  }
  device_.driver().run_sequence(hash_bytes(key.data(), key.size() * sizeof key[0]), [&] {
    for (const Command& command : commands) run(command, blocks);
  });
}

std::vector<Buffer> Recording::replay(std::span<const Block> inputs) const {
  SmallVector<Block, 64> blocks(places_.size());
  std::vector<Buffer> buffers(places_.size() - 1 - inputs.size());  // of the outputs, and then the temporaries
  const auto buffer_at = [&](std::uint32_t place) -> Buffer& { return buffers[place - 1 - inputs.size()]; };
  const auto take = [&](std::uint32_t place) {
    const Place& wanted = places_[place];
    blocks[place] = (buffer_at(place) = Buffer(device_, wanted.bytes, wanted.operation)).block();
  };
  std::ranges::copy(inputs, blocks.begin() + 1);
  const DefaultFloatMode mode;
  for (std::size_t i = 0; i < commands_.size(); i += commands_[i].joined) {
    const Command& first = commands_[i];
    const std::span<const Command> sequence(&first, first.joined);
    for (const std::uint32_t place : first.taken) take(place);
    if (sequence.size() == 1) {
      run(first, {blocks.data(), blocks.size()});
    } else {
      run_sequence(sequence, {blocks.data(), blocks.size()});
    }
    for (const Command& command : sequence) {
      if (command.form == Command::Form::launch || command.form == Command::Form::product)
        count_launch(command.executable.emulated);
    }
    for (const std::uint32_t place : first.freed) buffer_at(place) = {};
  }
  for (const std::uint32_t place : outputs_) {
    if (!buffer_at(place)) take(place);
  }
  buffers.resize(outputs_.size());
  return buffers;
}

}  // namespace weft::runtime
