#include "runtime/cuda/Library.h"

#include <dlfcn.h>

namespace tj::runtime::cuda {

void *findFunction(void *library, const char *libraryName, const char *function) {
  void *address = dlsym(library, function);
  if (!address)
    fail(TJ_ERROR_DEVICE, libraryName, " lacks ", function);
  return address;
}

} // namespace tj::runtime::cuda
