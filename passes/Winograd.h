// Winograd's convolution with 3 x 3 taps. A square of results takes (side + 2)^2 products for each pair of channels,
// and not 9 side^2. Both operands are polynomials that are evaluated at side + 2 points, in this order: 0, each pair
// +p and -p, and infinity.
#pragma once

#include "ops/Window.h"

#include <cmath>

namespace tj {

/// The transforms take channels a panel at a time.
constexpr std::int64_t inWholePanels(std::int64_t channels) {
  return (channels + kPanelColumns - 1) / kPanelColumns * kPanelColumns;
}

/// The p of each pair, for a side of 2 or 4. Those for 4 round about a third as much as the usual 1 and 2.
inline std::vector<double> winogradPairs(int side) { return side == 2 ? std::vector{1.0} : std::vector{0.625, 1.5}; }

/// [side + 2, 3]: the powers of each point, over the product of its distances from the others.
inline std::vector<double> evaluationMatrix(int side) {
  std::vector<double> points{0}, entries;
  for (double pair : winogradPairs(side))
    points.insert(points.end(), {pair, -pair});
  for (double point : points) {
    double distances = 1;
    for (double other : points)
      distances *= other == point ? 1 : point - other;
    for (int power = 0; power < kWinogradTaps; ++power)
      entries.push_back(std::pow(point, power) / distances);
  }
  entries.insert(entries.end(), {0, 0, 1});
  return entries;
}

} // namespace tj
