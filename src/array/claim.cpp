#include "array/claim.hpp"

#include "array/node.hpp"

namespace weft::array {

void Claim::take_over(Storage& storage) const {
  SmallVector<Storage*, 16> unvisited;
  const auto reach = [&](Storage& each) {
    if (each.seat.exchange(share_.seat(), std::memory_order_relaxed) != share_.seat()) unvisited.push_back(&each);
  };
  reach(storage);
  while (!unvisited.empty()) {
    const Storage& next = *unvisited.back();
    unvisited.pop_back();
    for (const Operand* reader = next.readers; reader != nullptr; reader = reader->next) reach(*reader->owner);
    if (!next.pending) continue;
    for (const Operand& operand : next.pending->operands()) {
      if (operand.array.has_value()) reach(*operand.view().storage);
    }
  }
}

}  // namespace weft::array
