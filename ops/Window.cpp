#include "ops/Window.h"

#include <algorithm>

namespace tj {

Attrs attrsWith(std::span<const Window> windows, Shape result) {
  Attrs attrs{.type = {.shape = std::move(result)}};
  for (const Window &window : windows) {
    attrs.axes.insert(attrs.axes.end(), {window.size, window.stride, window.dilation});
    attrs.sizes.push_back(window.before);
  }
  return attrs;
}

std::vector<Window> windowsOf(const Attrs &attrs) {
  std::vector<Window> windows(attrs.sizes.size());
  for (std::size_t i = 0; i < windows.size(); ++i)
    windows[i] = {attrs.axes[3 * i], attrs.axes[3 * i + 1], attrs.axes[3 * i + 2], attrs.sizes[i]};
  return windows;
}

std::int64_t countTaps(std::span<const Window> windows) {
  Size taps = 1;
  for (const Window &window : windows)
    taps = taps * window.size;
  return taps.constant();
}

bool suitsWinograd(DType dtype, std::span<const Window> windows, const Size &inputs, const Size &outputs) {
  auto suits = [](const Window &window) { return window == Window{.size = kWinogradTaps, .before = window.before}; };
  return dtype == DType::F32 && windows.size() == 2 && std::ranges::all_of(windows, suits) &&
         exactDiv(inputs, kPanelColumns) && exactDiv(outputs, kPanelColumns);
}

} // namespace tj
