// Lets `quantization` replace the products of a recording.
#pragma once

#include "frontend/python/Objects.h"

namespace tj::frontend {

/// The function that is offered each product of this recording, or null. It is set from inside a traced body and
/// serves no other recorder, so no cached graph can miss it.
py::handle productHook(const Recorder &recorder);
/// Offers it two Tensors, and what multiplies them if that is no matmul. Gives their product, or None.
py::object offerProduct(const Recorder &recorder, py::handle a, py::handle b, py::handle multiply);

} // namespace tj::frontend
