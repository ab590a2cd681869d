#include "backends/source/signature.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace weft::backends::source {

Signature::Signature(const ir::Kernel& kernel, bool shuffles_need_a_row)
    : group(kernel.group),
      entry("weft_" + identifier(kernel.name)),
      number_bytes(header_bytes + (ir::number_bytes(kernel) + 7) / 8 * 8) {
  constexpr std::int64_t deepest = 64, most_declared = 48 << 10;
  const auto shuffles = [](const ir::Inst& inst) { return inst.op == ir::Op::shuffle; };
  if (group[2] > deepest || (shuffles_need_a_row && ir::any_inst(kernel, shuffles)))
    group = {kernel.group_items(), 1, 1};
  for (const ir::Memory& memory : kernel.memories)
    pool_bytes += memory.space == ir::Space::local ? round_up(memory.bytes, ir::Tile::alignment) : 0;
  if (pool_bytes <= most_declared) pool_bytes = 0;
  std::vector<bool> used(kernel.memories.size());
  for (const ir::Inst& inst : kernel.main.body) {
    if (accesses_memory(inst)) used[inst.memory] = true;
  }
  for (std::uint32_t memory = 0; memory < used.size(); ++memory) {
    if (!used[memory] || kernel.memories[memory].space != ir::Space::global) continue;
    memories.push_back(memory);
    slots.push_back(kernel.memories[memory].slot);
  }
}

void Signature::for_each_piece(const runtime::Arguments& arguments, const Groups& most,
                               FunctionRef<void(const Groups&, std::span<std::byte>)> launch) const {
  SmallVector<std::int64_t, 64> words(number_bytes / sizeof(std::int64_t));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(words.data(), words.size()));
  std::copy_n(arguments.numbers.begin(), number_bytes - header_bytes, bytes.begin() + header_bytes);
  const Groups& all = arguments.groups;
  for (words[2] = 0; words[2] < all[2]; words[2] += most[2]) {
    for (words[1] = 0; words[1] < all[1]; words[1] += most[1]) {
      for (words[0] = 0; words[0] < all[0]; words[0] += most[0]) {
        const auto count = [&](std::size_t axis) { return std::min(most[axis], all[axis] - words[axis]); };
        launch({count(0), count(1), count(2)}, bytes);
      }
    }
  }
}

}  // namespace weft::backends::source
