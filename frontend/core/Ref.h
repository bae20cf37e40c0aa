// Intrusive reference counts. They are not atomic: the interpreter's lock guards all of the frontend.
#pragma once

#include <utility>

namespace tj::frontend {

class RefCounted {
public:
  RefCounted() = default;
  RefCounted(const RefCounted &) = delete;
  RefCounted &operator=(const RefCounted &) = delete;
  virtual ~RefCounted() = default;

  void retain() { ++references; }
  void release() {
    if (--references == 0)
      delete this;
  }
  int useCount() const { return references; }

private:
  int references = 0;
};

template <typename T> class Ref {
public:
  Ref() = default;
  Ref(T *object) : pointer(object) { // NOLINT(google-explicit-constructor)
    if (pointer)
      pointer->retain();
  }
  Ref(const Ref &other) : Ref(other.pointer) {}
  Ref(Ref &&other) noexcept : pointer(std::exchange(other.pointer, nullptr)) {}
  Ref &operator=(Ref other) noexcept {
    std::swap(pointer, other.pointer);
    return *this;
  }
  ~Ref() {
    if (pointer)
      pointer->release();
  }

  T *get() const { return pointer; }
  T *operator->() const { return pointer; }
  T &operator*() const { return *pointer; }
  explicit operator bool() const { return pointer != nullptr; }
  bool operator==(const Ref &) const = default;

private:
  T *pointer = nullptr;
};

} // namespace tj::frontend
