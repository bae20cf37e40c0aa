// Winograd's convolution with 3 x 3 taps. A square of results takes (side + 2)^2 products for each pair of channels,
// and not 9 side^2. Both operands are polynomials that are evaluated at side + 2 points, in this order: 0, each pair
// +p and -p, and infinity.
#pragma once

#include <vector>

namespace tj {

/// The p of each pair, for a side of 2 or 4. Those for 4 round about a third as much as the usual 1 and 2.
inline std::vector<double> winogradPairs(int side) { return side == 2 ? std::vector{1.0} : std::vector{0.625, 1.5}; }

} // namespace tj
