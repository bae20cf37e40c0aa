// A library that is opened at run time, for good.
#pragma once

#include "runtime/base/Failure.h"

#include <dlfcn.h>

namespace tj::collectives {

class SharedLibrary {
public:
  /// Its symbols become global, as Open MPI's plug-ins need.
  SharedLibrary(const char *name, const char *advice) : name(name), handle(dlopen(name, RTLD_NOW | RTLD_GLOBAL)) {
    if (!handle)
      runtime::fail(TJ_ERROR_UNSUPPORTED, dlerror(), "; ", advice);
  }

  template <typename Pointer = void *> Pointer find(const char *symbol) const {
    // A program that links the library itself has its own copies of the library's variables, which then count.
    void *address = dlsym(handle, symbol) ? dlsym(RTLD_DEFAULT, symbol) : nullptr;
    if (!address)
      runtime::fail(TJ_ERROR_UNSUPPORTED, name, " lacks ", symbol);
    return reinterpret_cast<Pointer>(address);
  }

private:
  const char *name;
  void *handle;
};

} // namespace tj::collectives
