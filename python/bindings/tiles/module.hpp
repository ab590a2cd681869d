// The parts of weft._tiles.
#pragma once

#include <weft/tiles.hpp>

#include "../convert.hpp"

namespace weft::python {

/// Calls `wait` without the GIL. Ctrl-C meanwhile cancels the tasks, and is raised once `wait` has returned.
void wait_for_tasks(const std::function<void()>& wait);

void bind_tiled_arrays(nb::module_& module);

}  // namespace weft::python
