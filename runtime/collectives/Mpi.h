// The job, and collectives on the host's memory, through Open MPI. One thread at a time may use it.
#pragma once

#include "runtime/collectives/Collective.h"

#include <span>

namespace tj::collectives::mpi {

struct Job {
  int rank, size;
};

/// The first call waits for all ranks. A process that no `mpirun` started is a job of its own.
Job join();
void run(const Collective &collective);
/// Gives every rank of the group its root's bytes.
void share(const Ranks &ranks, std::span<char> bytes);

} // namespace tj::collectives::mpi
