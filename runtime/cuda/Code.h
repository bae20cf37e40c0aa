// What the driver has made of one file.
#pragma once

#include "runtime/cuda/Batch.h"
#include "runtime/cuda/Modules.h"

namespace tj::runtime::cuda {

struct Code {
  Code(int minCapability, Modules::Source source) : minCapability(minCapability), modules(std::move(source)) {}

  /// 80 for sm_80.
  int minCapability;
  Modules modules;
  /// They refer to the modules, so they are destroyed first.
  Replays replays;
};

} // namespace tj::runtime::cuda
