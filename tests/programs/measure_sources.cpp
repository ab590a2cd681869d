// Usage: measure_sources TARGET FILE...
// Compiles each emitted source with the vendor's own compiler. Fails if one is refused or spills.
#include <fstream>
#include <iostream>
#include <sstream>
#include <weft/error.hpp>

#include "runtime/inspect.hpp"

int main(int count, char** words) try {
  constexpr int skipped = 77;
  const weft::runtime::FoundTarget target = weft::runtime::find_target(words[1]);
  bool well = true;
  for (int i = 2; i < count; ++i) {
    std::ostringstream source;
    source << std::ifstream(words[i]).rdbuf();
    weft::ir::Kernel named;
    named.name = words[i];
    const weft::runtime::Resources used = target.measure(named, source.str());
    if (!used.registers) {
      std::cout << target.compiler->identity();
      return skipped;
    }
    std::cout << words[i] << ": " << *used.registers << " registers, " << used.spill_bytes.value_or(-1)
              << " bytes spilled\n";
    well = well && used.spill_bytes == 0;
  }
  return well ? 0 : 1;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
