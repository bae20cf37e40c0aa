// Memory on the host and on GPUs alike.
#pragma once

#include "runtime/base/Layout.h"

namespace tj::runtime {

/// As `tj_copy`, for two layouts of one type and shape. Throws a `Failure`.
void copyBetweenDevices(const Layout &to, const Layout &from, tj_stream stream);
/// As `tj_device_free`.
void releaseOn(tj_device device, void *data) noexcept;

} // namespace tj::runtime
