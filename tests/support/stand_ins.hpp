// The stand-in drivers of tests/stand_ins, in a process whose WEFT_TEST_STAND_IN names their library.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stand_ins/counts.hpp"

namespace weft::test {

/// Points this process and its children at the stand-ins, and gives the devices under test. It gives none unless there
/// are stand-ins, and they count or not as asked.
std::vector<std::string> stand_in_specs(bool counting);

void* stand_in_symbol(const std::string& name);

/// What `work` asks of the default device's driver, which is idle before it and is left to finish after it.
stand_in::Counts counts_of(const std::function<void()>& work);

}  // namespace weft::test
