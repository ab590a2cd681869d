#include "support/lanes.hpp"

#include <algorithm>
#include <atomic>

#include "runtime/launch.hpp"

namespace weft::test {

void run_lanes(const std::function<Value(const Values&)>& f, std::size_t count, const std::vector<HostColumn>& inputs,
               void* output, DType output_type, Device device) {
  static std::atomic<std::uint64_t> calls{0};
  runtime::DeviceState& state = runtime::state_of(device);
  const runtime::Lock lock = state.lock();
  const auto items = static_cast<std::int64_t>(count);
  runtime::Launch launch(state, "lanes");
  launch.depends_on(++calls);
  std::vector<runtime::Buffer> buffers;
  std::vector<runtime::BufferSlot> slots;
  for (const HostColumn& input : inputs) {
    const runtime::Buffer& buffer = buffers.emplace_back(state, items * itemsize(input.type), "lanes");
    buffer.write(0, input.data, buffer.bytes());
    slots.push_back(launch.buffer(buffer.block(), input.type));
  }
  const runtime::Buffer result(state, items * itemsize(output_type), "lanes");
  const runtime::BufferSlot out = launch.buffer(result.block(), output_type);
  launch.run({{items, 1, 1}, {std::min<std::int64_t>(16, state.target.max_group), 1, 1}}, [&] {
    const Value i = trace::position(ir::Op::global_id);
    Values elements;
    for (const runtime::BufferSlot& slot : slots) elements.push_back((*slot).load(i));
    (*out).store(i, f(elements));
  });
  result.read(output, 0, result.bytes());
}

}  // namespace weft::test
