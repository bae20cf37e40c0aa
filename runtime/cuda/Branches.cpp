#include "runtime/cuda/Branches.h"

#include <algorithm>
#include <atomic>
#include <optional>

namespace tj::runtime::cuda {
namespace {

constinit std::atomic<int> auxiliaryCount = 0;

/// How far back in a chain a command looks. It waits for all before that, so the time is linear in the batch.
constexpr std::size_t kLookBack = 16;

using Chain = std::vector<std::size_t>;

bool conflict(std::span<const Batch::Use> earlier, std::span<const Batch::Use> later) {
  for (const Batch::Use &one : earlier)
    for (const Batch::Use &other : later)
      if ((one.isWritten || other.isWritten) && one.begin < other.end && other.begin < one.end)
        return true;
  return earlier.empty() || later.empty();
}

std::optional<std::size_t> latestConflict(const Batch &batch, const Chain &chain, std::size_t command) {
  for (std::size_t place = chain.size(); place-- > 0;)
    if (chain.size() - place > kLookBack || conflict(batch.usesOf(chain[place]), batch.usesOf(command)))
      return chain[place];
  return std::nullopt;
}

} // namespace

void setAuxiliaryStreams(int count) { auxiliaryCount = count; }
int auxiliaryStreams() { return auxiliaryCount; }

Edges edgesOf(const Batch &batch) {
  Edges edges;
  std::vector<Chain> chains(1 + auxiliaryStreams());
  for (std::size_t command = 0; command < batch.commands.size(); ++command) {
    // It follows a command that it waits for anyway, or else the one that has had the longest to finish.
    Chain *home =
        &*std::ranges::min_element(chains, {}, [](const Chain &chain) { return chain.empty() ? 0 : chain.back() + 1; });
    const std::size_t firstEdge = edges.size();
    for (Chain &chain : chains) {
      if (const auto awaited = chains.size() > 1 ? latestConflict(batch, chain, command) : std::nullopt) {
        edges.push_back({*awaited, command});
        home = *awaited == chain.back() ? &chain : home;
      }
    }
    if (!home->empty()) {
      const auto implied = std::ranges::remove_if(edges.begin() + firstEdge, edges.end(), [&](const Edge &edge) {
        return std::ranges::binary_search(*home, edge.from);
      });
      edges.erase(implied.begin(), implied.end());
      edges.push_back({home->back(), command});
    }
    home->push_back(command);
  }
  return edges;
}

} // namespace tj::runtime::cuda
