// The parts of weft._core.
#pragma once

#include "convert.hpp"

namespace weft::python {

void bind_array(nb::class_<Array>& type);
void bind_exchange(nb::module_& module, nb::class_<Array>& type);
void bind_elementwise(nb::module_& module, nb::class_<Array>& type);
void bind_creation(nb::module_& module);
void bind_random(nb::module_& module);
void bind_manipulation(nb::module_& module);
void bind_reductions(nb::module_& module);
void bind_files(nb::module_& module);
void bind_linalg(nb::module_ module);
void bind_fft(nb::module_ module);
void bind_trees(nb::module_ module);
void bind_transforms(nb::module_ module);
void bind_values(nb::module_& module);
void bind_kernels(nb::module_ module);
void bind_ode(nb::module_ module);
void bind_optimize(nb::module_ module);
void bind_models(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_training(nb::module_& module);

/// The slots of the buffer protocol.
const PyType_Slot* buffer_slots();

}  // namespace weft::python
