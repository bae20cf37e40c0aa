// The exception that ops, the compiler and the frontend use for bad input.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace tj {

/// Decides which exception class a Python caller sees.
enum class ErrorKind : std::uint8_t { Value, Type, Index, Overflow, Assertion, Internal };

class __attribute__((visibility("default"))) Error : public std::runtime_error {
public:
  Error(ErrorKind kind, const std::string &message) : std::runtime_error(message), errorKind(kind) {}
  ErrorKind kind() const { return errorKind; }

private:
  ErrorKind errorKind;
};

} // namespace tj
