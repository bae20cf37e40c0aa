#include "frontend/core/History.h"

namespace tj::frontend {

static constexpr std::size_t kMaxPrograms = 128;
static constexpr std::size_t kMaxSightings = 1 << 17;
static constexpr std::size_t kMaxNotes = 64;

std::pair<History::Sighting &, bool> History::sightingAt(std::uint64_t place) {
  if (sightings.size() > kMaxSightings)
    sightings.clear();
  auto [entry, isNew] = sightings.try_emplace(place);
  return {entry->second, isNew};
}

bool History::keepsChanging(std::uint64_t place, std::uint64_t bits) {
  auto [sighting, isNew] = sightingAt(place);
  sighting.hasChanged |= !isNew && sighting.bits != bits;
  sighting.bits = bits;
  return sighting.hasChanged;
}

std::pair<Ref<Cell>, bool> History::snapshot(std::uint64_t place, const Buffer &array, bool isReused) {
  auto [sighting, isNew] = sightingAt(place);
  if (sighting.array && sighting.array->buffer.hasContentsOf(array))
    return {sighting.array, true};
  Ref<Cell> copy = new Cell(array.denseCopy());
  sighting.hasChanged = !isNew;
  sighting.array = isNew && !isReused ? copy : nullptr;
  return {copy, static_cast<bool>(sighting.array)};
}

Ref<Program> History::find(const Hash &key) {
  auto entry = programs.find(key);
  if (entry == programs.end())
    return nullptr;
  entry->second->lastUse = ++clock;
  return entry->second;
}

void History::insert(const Hash &key, Ref<Program> program) {
  if (programs.size() >= kMaxPrograms)
    programs.erase(std::ranges::min_element(programs, {}, [](const auto &entry) { return entry.second->lastUse; }));
  program->lastUse = ++clock;
  programs[key] = std::move(program);
  ++compiles;
}

void History::note(std::string line) {
  if (lines.size() < kMaxNotes && std::ranges::find(lines, line) == lines.end())
    lines.push_back(std::move(line));
}

} // namespace tj::frontend
