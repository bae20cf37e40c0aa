// Sliding windows, as convolution and pooling keep them in their `Attrs`.
#pragma once

#include "ops/Primitive.h"

namespace tj {

/// Along one axis. Tap t of place p is element `p * stride + t * dilation - before`, if the axis has that.
struct Window {
  std::int64_t size = 1, stride = 1, dilation = 1;
  Size before = 0;

  bool operator==(const Window &) const = default;
};

inline bool isConvolution(Op op) { return op == Op::Conv || op == Op::WinogradConv || op == Op::ConvGradient; }
inline bool hasWindows(Op op) { return isConvolution(op) || op == Op::WindowSum || op == Op::WindowMax; }

/// Each window has three of `axes` and one of `sizes`.
Attrs attrsWith(std::span<const Window> windows, Shape result);
std::vector<Window> windowsOf(const Attrs &attrs);
/// The taps of all axes together.
std::int64_t countTaps(std::span<const Window> windows);

/// Along each axis of a convolution that Winograd's way can do.
constexpr int kWinogradTaps = 3;
/// For one group.
bool suitsWinograd(DType dtype, std::span<const Window> windows, const Size &inputs, const Size &outputs);

} // namespace tj
