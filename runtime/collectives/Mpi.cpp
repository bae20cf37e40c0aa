// In Open MPI's ABI, every handle is a pointer, and a predefined one is the address of a variable.
#include "runtime/collectives/Mpi.h"

#include "runtime/collectives/SharedLibrary.h"

#include <climits>
#include <cstdlib>
#include <map>
#include <unistd.h>

namespace tj::collectives::mpi {
namespace {

using runtime::fail;
using Handle = void *;

constexpr int kThreadSerialized = 2, kMaxErrorString = 256;

// clang-format off
#define TJ_MPI_FUNCTIONS(X)                                                                                            \
  X(Initialized, int *)                                                                                                \
  X(Init_thread, int *, char ***, int, int *)                                                                          \
  X(Finalized, int *)                                                                                                  \
  X(Finalize)                                                                                                          \
  X(Error_string, int, char *, int *)                                                                                  \
  X(Comm_rank, Handle, int *)                                                                                          \
  X(Comm_size, Handle, int *)                                                                                          \
  X(Comm_group, Handle, Handle *)                                                                                      \
  X(Comm_create_group, Handle, Handle, int, Handle *)                                                                  \
  X(Comm_set_errhandler, Handle, Handle)                                                                               \
  X(Group_incl, Handle, int, const int *, Handle *)                                                                    \
  X(Group_free, Handle *)                                                                                              \
  X(Allreduce, const void *, void *, int, Handle, Handle, Handle)                                                      \
  X(Reduce, const void *, void *, int, Handle, Handle, int, Handle)                                                    \
  X(Reduce_scatter_block, const void *, void *, int, Handle, Handle, Handle)                                           \
  X(Bcast, void *, int, Handle, int, Handle)                                                                           \
  X(Allgather, const void *, int, Handle, void *, int, Handle, Handle)                                                 \
  X(Gather, const void *, int, Handle, void *, int, Handle, int, Handle)                                               \
  X(Scatter, const void *, int, Handle, void *, int, Handle, int, Handle)                                              \
  X(Alltoall, const void *, int, Handle, void *, int, Handle, Handle)                                                  \
  X(Send, const void *, int, Handle, int, int, Handle)                                                                 \
  X(Recv, void *, int, Handle, int, int, Handle, void *)                                                               \
  X(Barrier, Handle)
// clang-format on

class OpenMpi {
public:
  static OpenMpi &get() {
    static auto *const instance = new OpenMpi;
    if (getpid() != instance->process)
      fail(TJ_ERROR_USAGE, "MPI does not survive fork, so the child of a rank is no rank");
    return *instance;
  }

  void check(int code) const {
    if (code == 0)
      return;
    char text[kMaxErrorString] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    fail(TJ_ERROR_CUSTOM_CALL, text, "; do all ranks make the same calls, with the same shapes?");
  }

  /// Only the group's own ranks take part in making it.
  Handle communicatorOf(const Ranks &ranks) {
    Handle &communicator = communicators[ranks];
    if (communicator)
      return communicator;
    Handle everyone = nullptr, group = nullptr;
    check(MPI_Comm_group(world, &everyone));
    check(MPI_Group_incl(everyone, static_cast<int>(ranks.size()), ranks.data(), &group));
    check(MPI_Comm_create_group(world, group, tagOf(ranks), &communicator));
    check(MPI_Comm_set_errhandler(communicator, library.find("ompi_mpi_errors_return")));
    check(MPI_Group_free(&group));
    check(MPI_Group_free(&everyone));
    return communicator;
  }

  const SharedLibrary library{"libmpi.so.40", "collectives need Open MPI, which Debian has in openmpi-bin"};
#define TJ_FIND(name, ...) int (*const MPI_##name)(__VA_ARGS__) = library.find<int (*)(__VA_ARGS__)>("MPI_" #name);
  TJ_MPI_FUNCTIONS(TJ_FIND)
#undef TJ_FIND

  /// By `tj_dtype`. 16-bit floats can only be moved.
  const std::vector<Handle> types = findAll({"uint8_t", "int8_t", "int16_t", "int32_t", "int64_t", "uint8_t",
                                             "uint16_t", "uint32_t", "uint64_t", "uint16_t", "float", "double"});
  /// By `Reduction`.
  const std::vector<Handle> reductions = findAll({"op_sum", "op_max", "op_min"});
  Job job = {};

private:
  OpenMpi() {
    int isInitialized = 0, provided = 0;
    check(MPI_Initialized(&isInitialized));
    if (!isInitialized) {
      check(MPI_Init_thread(nullptr, nullptr, kThreadSerialized, &provided));
      on_exit(leave, this);
    }
    check(MPI_Comm_rank(world, &job.rank));
    check(MPI_Comm_size(world, &job.size));
  }

  /// Finalizing waits for all ranks, which may be waiting for this one. A rank that fails just goes, and `mpirun` then
  /// ends the others.
  static void leave(int status, void *instance) {
    const auto &self = *static_cast<OpenMpi *>(instance);
    if (int isDone = 0; status == 0 && getpid() == self.process && self.MPI_Finalized(&isDone) == 0 && !isDone)
      self.MPI_Finalize();
  }

  /// A rank may hear from the members of its next group while it is still making this one.
  static int tagOf(const Ranks &ranks) {
    constexpr unsigned kTagsOfAnyMpi = 32768;
    unsigned hash = 0;
    for (int rank : ranks)
      hash = hash * 131 + rank + 1;
    return static_cast<int>(hash % kTagsOfAnyMpi);
  }

  std::vector<Handle> findAll(std::initializer_list<const char *> names) const {
    std::vector<Handle> handles;
    for (const char *name : names)
      handles.push_back(library.find(runtime::concat("ompi_mpi_", name).c_str()));
    return handles;
  }

  Handle world = library.find("ompi_mpi_comm_world");
  pid_t process = getpid();
  std::map<Ranks, Handle> communicators;
};

int exchange(OpenMpi &mpi, const Collective &collective) {
  const tj_dtype dtype = collective.dtype == TJ_BF16 ? TJ_F16 : collective.dtype;
  if (collective.reduces() && dtype == TJ_F16)
    fail(TJ_ERROR_DTYPE, "MPI cannot reduce 16-bit floats");
  if (collective.count * (collective.kind == Kind::ReduceScatter ? collective.size() : 1) > INT_MAX)
    fail(TJ_ERROR_OVERFLOW, "MPI takes at most ", INT_MAX, " elements at once");
  const int count = static_cast<int>(collective.count), root = 0, peer = 1 - collective.rank, tag = 0;
  Handle type = mpi.types[dtype], reduction = mpi.reductions[static_cast<int>(collective.reduction)];
  Handle group = mpi.communicatorOf(collective.ranks);
  const char *in = collective.input;
  char *out = collective.output;
  switch (collective.kind) {
  case Kind::AllReduce:
    return mpi.MPI_Allreduce(in, out, count, type, reduction, group);
  case Kind::Reduce:
    return mpi.MPI_Reduce(in, out, count, type, reduction, root, group);
  case Kind::ReduceScatter:
    return mpi.MPI_Reduce_scatter_block(in, out, count, type, reduction, group);
  case Kind::Broadcast:
    if (in)
      std::memcpy(out, in, collective.bytes);
    return mpi.MPI_Bcast(out, count, type, root, group);
  case Kind::AllGather:
    return mpi.MPI_Allgather(in, count, type, out, count, type, group);
  case Kind::Gather:
    return mpi.MPI_Gather(in, count, type, out, count, type, root, group);
  case Kind::Scatter:
    return mpi.MPI_Scatter(in, count, type, out, count, type, root, group);
  case Kind::AllToAll:
    return mpi.MPI_Alltoall(in, count, type, out, count, type, group);
  case Kind::Send:
    return mpi.MPI_Send(in, count, type, peer, tag, group);
  case Kind::Receive:
    return mpi.MPI_Recv(out, count, type, peer, tag, group, /*MPI_STATUS_IGNORE*/ nullptr);
  case Kind::Barrier:
    return mpi.MPI_Barrier(group);
  }
  return 0;
}

} // namespace

Job join() { return OpenMpi::get().job; }

void run(const Collective &collective) { OpenMpi::get().check(exchange(OpenMpi::get(), collective)); }

void share(const Ranks &ranks, std::span<char> bytes) {
  OpenMpi &mpi = OpenMpi::get();
  mpi.check(
      mpi.MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), mpi.types[TJ_U8], 0, mpi.communicatorOf(ranks)));
}

} // namespace tj::collectives::mpi
