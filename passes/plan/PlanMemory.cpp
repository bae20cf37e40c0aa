// Places a program's temporaries in one arena, in the order of their steps. Results, and buffers that are swapped or
// whose size depends on data, stay outside. Static sizes take the tightest free gap; a symbolic size takes a slot that
// is known to fit it.
#include "dialects/plan/Plan.h"
#include "passes/Passes.h"

#include <map>
#include <set>

using namespace mlir;

namespace tj {
namespace {

constexpr std::int64_t kAlignment = 64;

class StaticRegion {
public:
  std::int64_t size() const { return end; }

  std::int64_t take(std::int64_t bytes) {
    auto best = gaps.end();
    for (auto gap = gaps.begin(); gap != gaps.end(); ++gap)
      if (gap->second >= bytes && (best == gaps.end() || gap->second < best->second))
        best = gap;
    if (best == gaps.end() && !gaps.empty() && gaps.rbegin()->first + gaps.rbegin()->second == end)
      --best; // The last gap can grow.
    if (best == gaps.end())
      return std::exchange(end, (Size(end) + bytes).constant());
    auto [offset, length] = *best;
    gaps.erase(best);
    if (length > bytes)
      gaps[offset + bytes] = length - bytes;
    end = std::max(end, (Size(offset) + bytes).constant());
    return offset;
  }

  void release(std::int64_t offset, std::int64_t bytes) {
    if (bytes == 0)
      return;
    if (auto after = gaps.find(offset + bytes); after != gaps.end()) {
      bytes += after->second;
      gaps.erase(after);
    }
    auto next = gaps.lower_bound(offset);
    if (next != gaps.begin() && std::prev(next)->first + std::prev(next)->second == offset)
      std::prev(next)->second += bytes;
    else
      gaps[offset] = bytes;
  }

private:
  std::map<std::int64_t, std::int64_t> gaps; ///< From offset to length.
  std::int64_t end = 0;
};

class ArenaPlanner {
public:
  explicit ArenaPlanner(bool reuses) : reuses(reuses) {}
  void run(plan::ProgramOp program);

private:
  struct Tenant {
    plan::AllocOp alloc;
    Size bytes;
    /// The offset in the static region, or the number of a slot.
    std::int64_t place;
  };

  void planBlock(Block &block);
  std::optional<Tenant> admit(plan::AllocOp alloc);

  bool reuses;
  std::set<Symbol> fromData;
  StaticRegion region;
  std::vector<Size> slotSizes;
  std::set<std::int64_t> freeSlots;
  std::vector<Tenant> tenants;
};

std::optional<ArenaPlanner::Tenant> ArenaPlanner::admit(plan::AllocOp alloc) {
  Size bytes = ceilDiv(plan::contentsOf(alloc).byteSize(), kAlignment) * kAlignment;
  bool isKnownAtEntry = true;
  bytes.forEachSymbol([&](Symbol symbol) { isKnownAtEntry &= !fromData.contains(symbol); });
  if (!isKnownAtEntry || llvm::any_of(alloc->getUsers(), llvm::IsaPred<plan::ResultOp, plan::SwapOp>))
    return std::nullopt;
  if (bytes.isConstant())
    return Tenant{alloc, bytes, region.take(bytes.constant())};

  auto slot = llvm::find_if(freeSlots, [&](std::int64_t other) { return slotSizes[other] == bytes; });
  if (slot == freeSlots.end())
    slot =
        llvm::find_if(freeSlots, [&](std::int64_t other) { return (slotSizes[other] - bytes).isKnownNonNegative(); });
  if (slot != freeSlots.end())
    return Tenant{alloc, bytes, freeSlots.extract(slot).value()};
  slotSizes.push_back(bytes);
  return Tenant{alloc, bytes, static_cast<std::int64_t>(slotSizes.size()) - 1};
}

void ArenaPlanner::planBlock(Block &block) {
  DenseMap<Operation *, SmallVector<Tenant, 2>> leavingAfter;
  for (Operation &step : block) {
    if (isa<plan::WhileOp, plan::ForOp, plan::IfOp>(step))
      for (Region &nested : step.getRegions())
        planBlock(nested.front());
    auto alloc = dyn_cast<plan::AllocOp>(step);
    if (std::optional<Tenant> tenant = alloc ? admit(alloc) : std::nullopt) {
      // A use inside a loop lasts until the loop ends.
      Operation *last = alloc;
      for (Operation *user : alloc->getUsers())
        if (Operation *use = block.findAncestorOpInBlock(*user); last->isBeforeInBlock(use))
          last = use;
      tenants.push_back(*tenant);
      if (reuses)
        leavingAfter[last].push_back(*tenant);
    }
    for (const Tenant &tenant : leavingAfter.lookup(&step)) {
      if (tenant.bytes.isConstant())
        region.release(tenant.place, tenant.bytes.constant());
      else
        freeSlots.insert(tenant.place);
    }
  }
}

void ArenaPlanner::run(plan::ProgramOp program) {
  auto add = [&](const Size &size) { size.forEachSymbol([&](Symbol symbol) { fromData.insert(symbol); }); };
  program.walk([&](Operation *step) {
    if (auto bind = dyn_cast<plan::BindSizeOp>(step))
      add(bind.getSymbol());
    else if (auto loop = dyn_cast<plan::ForOp>(step))
      add(loop.getCounter());
    else if (auto set = dyn_cast<plan::SetSizesOp>(step))
      llvm::for_each(set.getSymbols(), add);
  });
  planBlock(*program.getBody());
  std::vector<Size> slotOffsets{region.size()};
  for (const Size &bytes : slotSizes)
    slotOffsets.push_back(slotOffsets.back() + bytes);
  for (Tenant &tenant : tenants)
    tenant.alloc.setOffset(tenant.bytes.isConstant() ? tenant.place : slotOffsets[tenant.place]);
  program.setArena(slotOffsets.back());
}

} // namespace

void planMemory(ModuleOp module, const PassOptions &options) {
  for (auto program : module.getOps<plan::ProgramOp>())
    if (!program.getArenaAttr())
      ArenaPlanner(/*reuses=*/options.level >= 2).run(program);
}

} // namespace tj
