// Copies to, from and on a GPU. Everything here throws a `Failure`.
#pragma once

#include "runtime/base/Layout.h"
#include "runtime/cuda/Batch.h"

namespace tj::runtime::cuda {

/// The host's memory is in use until the stream has been waited for.
void startUpload(const Stream &stream, void *to, const void *from, std::size_t bytes);
void startDownload(const Stream &stream, void *to, const void *from, std::size_t bytes);

/// Adds a kernel that copies between two arrays on the GPU, unless they are empty.
void addCopy(const Stream &stream, Batch &batch, const void *origin, const Layout &to, const Layout &from);
/// Adds a kernel that writes 8 bytes. They travel as its parameter, so nobody need wait for them to be read.
void addStore(const Stream &stream, Batch &batch, void *to, std::int64_t word);

/// Between any layouts, each on the stream's GPU or on the host. It waits only if one is on the host.
void transfer(const Stream &stream, const Layout &to, const Layout &from);

} // namespace tj::runtime::cuda
