// A graph file whose structure and code are whole. It need not be one that this machine can run.
#pragma once

#include "runtime/format/Container.h"
#include "runtime/format/Validate.h"

namespace tj::format {

/// Throws a `Failure` that says what is wrong with the file.
class CheckedFile {
public:
  /// Borrows `bytes`, which must be 64-byte aligned. It reads no weight.
  explicit CheckedFile(Bytes bytes);

  /// Reads every weight.
  void verifyWeights() const;
  Bytes bytesOf(const Section &section) const { return container.bytesOf(section); }
  /// Which of its target's profiles a variant is for.
  std::size_t profileOf(std::size_t variant) const;

private:
  void forEachWeight(void (ContainerReader::*check)(const Section &, std::string_view) const) const;

  ContainerReader container;

public:
  const FileT metadata;
  /// One for each variant.
  const std::vector<Usage> usages;
};

} // namespace tj::format
