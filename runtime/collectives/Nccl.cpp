#include "runtime/collectives/Nccl.h"

#include "runtime/base/DTypes.h"
#include "runtime/collectives/Mpi.h"
#include "runtime/collectives/NcclApi.h"
#include "runtime/collectives/SharedLibrary.h"

#include <map>

namespace tj::collectives::nccl {
namespace {

class Nccl {
public:
  void check(int code) const {
    if (code != 0)
      runtime::fail(TJ_ERROR_DEVICE, "NCCL: ", library.find<const char *(*)(int)>("ncclGetErrorString")(code));
  }

  /// Its ranks meet through MPI.
  void *communicatorOf(const Collective &collective, tj_device device) {
    void *&communicator = communicators[{collective.ranks, device}];
    if (communicator)
      return communicator;
    UniqueId id = {};
    if (collective.rank == 0)
      check(ncclGetUniqueId(&id));
    mpi::share(collective.ranks, id.bytes);
    check(ncclCommInitRank(&communicator, collective.size(), id, collective.rank));
    return communicator;
  }

  const SharedLibrary library{"libnccl.so.2", "pip has NCCL in nvidia-nccl-cu13, and backend=\"mpi\" does without it"};
#define TJ_FIND(name, ...) int (*const nccl##name)(__VA_ARGS__) = library.find<int (*)(__VA_ARGS__)>("nccl" #name);
  TJ_NCCL_FUNCTIONS(TJ_FIND)
#undef TJ_FIND

private:
  std::map<std::pair<Ranks, tj_device>, void *> communicators;
};

int reducedTypeOf(tj_dtype dtype) {
  constexpr std::pair<tj_dtype, int> kTypes[] = {{TJ_BOOL, kUint8}, {TJ_I8, kInt8},     {TJ_U8, kUint8},
                                                 {TJ_I32, kInt32},  {TJ_U32, kUint32},  {TJ_I64, kInt64},
                                                 {TJ_U64, kUint64}, {TJ_F32, kFloat32}, {TJ_F64, kFloat64}};
  for (auto [ours, theirs] : kTypes)
    if (ours == dtype)
      return theirs;
  runtime::fail(TJ_ERROR_DTYPE, "cannot reduce ", runtime::kDTypes[dtype].name, " on a GPU");
}

/// Gathers, scatters and all-to-alls are sends and receives that progress together.
int exchangeParts(const Nccl &nccl, const Collective &collective, void *group, tj_stream stream) {
  const Kind kind = collective.kind;
  const std::size_t bytes = collective.bytes;
  nccl.check(nccl.ncclGroupStart());
  int failure = 0;
  for (int peer = 0; peer < collective.size() && failure == 0; ++peer) {
    const bool sends = kind == Kind::Gather ? peer == 0 : kind == Kind::AllToAll || collective.rank == 0;
    const bool receives = kind == Kind::Scatter ? peer == 0 : kind == Kind::AllToAll || collective.rank == 0;
    if (sends)
      failure = nccl.ncclSend(collective.input + peer * bytes, bytes, kUint8, peer, group, stream);
    if (receives && failure == 0)
      failure = nccl.ncclRecv(collective.output + peer * bytes, bytes, kUint8, peer, group, stream);
  }
  const int ended = nccl.ncclGroupEnd();
  return failure != 0 ? failure : ended;
}

int enqueue(const Nccl &nccl, const Collective &collective, void *group, tj_stream stream) {
  constexpr int kReductions[] = {kSum, kMax, kMin};
  const int reduction = kReductions[static_cast<int>(collective.reduction)], root = 0, peer = 1 - collective.rank;
  const int type = collective.reduces() ? reducedTypeOf(collective.dtype) : kUint8;
  const std::size_t count = collective.reduces() ? collective.count : collective.bytes;
  const char *in = collective.input;
  char *out = collective.output;
  switch (collective.kind) {
  case Kind::AllReduce:
    return nccl.ncclAllReduce(in, out, count, type, reduction, group, stream);
  case Kind::Reduce:
    return nccl.ncclReduce(in, out, count, type, reduction, root, group, stream);
  case Kind::ReduceScatter:
    return nccl.ncclReduceScatter(in, out, count, type, reduction, group, stream);
  case Kind::Broadcast:
    return nccl.ncclBroadcast(in, out, count, type, root, group, stream);
  case Kind::AllGather:
    return nccl.ncclAllGather(in, out, count, type, group, stream);
  case Kind::Gather:
  case Kind::Scatter:
  case Kind::AllToAll:
    return exchangeParts(nccl, collective, group, stream);
  case Kind::Send:
    return nccl.ncclSend(in, count, type, peer, group, stream);
  case Kind::Receive:
    return nccl.ncclRecv(out, count, type, peer, group, stream);
  case Kind::Barrier:
    break;
  }
  runtime::fail(TJ_ERROR_USAGE, "NCCL has no barrier");
}

} // namespace

void run(const Collective &collective, tj_device device, tj_stream stream) {
  static auto *const nccl = new Nccl;
  nccl->check(enqueue(*nccl, collective, nccl->communicatorOf(collective, device), stream));
}

} // namespace tj::collectives::nccl
