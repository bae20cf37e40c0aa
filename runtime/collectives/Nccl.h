// Collectives on a GPU's memory, through NCCL. One thread at a time may use it.
#pragma once

#include "runtime/collectives/Collective.h"

namespace tj::collectives::nccl {

/// Puts the work into the stream. The device's context is current.
void run(const Collective &collective, tj_device device, tj_stream stream);

} // namespace tj::collectives::nccl
