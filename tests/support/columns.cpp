#include "support/columns.hpp"

#include <atomic>

namespace weft::test {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the columns are overwritten and returned
Columns run_on_columns(const Device& device, const runtime::Extent& extent, Columns columns,
                       const std::function<void()>& body) {
  static std::atomic<std::uint64_t> calls{0};
  runtime::DeviceState& state = runtime::state_of(device);
  const runtime::Lock lock = state.lock();
  runtime::Launch launch(state, "columns");
  launch.depends_on(++calls);
  std::vector<runtime::Buffer> buffers;
  for (const Column& column : columns) {
    const runtime::Buffer& buffer = buffers.emplace_back(state, std::ssize(column) * itemsize(u64), "columns");
    buffer.write(0, column.data(), buffer.bytes());
    launch.buffer(buffer.block(), u64);
  }
  launch.run(extent, body);
  for (std::size_t k = 0; k < columns.size(); ++k) buffers[k].read(columns[k].data(), 0, buffers[k].bytes());
  return columns;
}

Columns map_columns(const Device& device, const Columns& inputs, std::size_t outputs,
                    const std::function<Values(const Values&)>& f) {
  const std::int64_t rows = std::ssize(inputs[0]);
  Column joined;
  for (const Column& input : inputs) joined.insert(joined.end(), input.begin(), input.end());
  const runtime::Extent extent{.items = {rows, 1, 1}, .group = {16, 1, 1}, .any_group = true};
  const Columns after = run_on_columns(device, extent, {joined, Column(outputs * inputs[0].size())}, [&] {
    const Value row = trace::position(ir::Op::global_id), stride = trace::position(ir::Op::global_size);
    Values elements;
    for (std::size_t k = 0; k < inputs.size(); ++k)
      elements.push_back(trace::Memory::buffer(0, u64).load(row + stride * k));
    const Values results = f(elements);
    for (std::size_t k = 0; k < outputs; ++k) trace::Memory::buffer(1, u64).store(row + stride * k, results.at(k));
  });
  Columns results;
  for (auto first = after[1].begin(); first != after[1].end(); first += rows) results.emplace_back(first, first + rows);
  return results;
}

}  // namespace weft::test
