// Where the keys of random draws come from.
#pragma once

#include "frontend/core/Buffer.h"

namespace tj::frontend {

struct Generator : RefCounted {
  /// The next key, as a 0-d u64.
  Buffer draw() { return Buffer::holding({DType::U64, tj_draw_key(state ? &*state : nullptr)}); }

  /// Nothing for the process's generator, which loaded files use too.
  std::optional<tj_generator> state;
};

} // namespace tj::frontend
