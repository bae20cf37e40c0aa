#include "passes/cpu/WinogradTransforms.h"

#include "ops/Primitive.h"

#include <cmath>

namespace tj::cpu {

using namespace emit;
using llvm::ArrayRef;

/// The coefficients of the product of (x^2 - p^2) over the pairs other than `skipped`, from x^0 up in steps of x^2.
static std::vector<double> productOfPairs(ArrayRef<double> pairs, double skipped) {
  std::vector<double> product{1};
  for (double pair : pairs) {
    if (pair == skipped)
      continue;
    product.insert(product.begin(), 0);
    for (std::size_t i = 0; i + 1 < product.size(); ++i)
      product[i] -= pair * pair * product[i + 1];
  }
  return product;
}

Vals transformInputs(ArrayRef<Val> taps, ArrayRef<double> pairs) {
  auto combine = [&](double skipped, std::size_t first) {
    const std::vector<double> factors = productOfPairs(pairs, skipped);
    Val sum = taps[first + 2 * (factors.size() - 1)];
    for (std::size_t i = factors.size() - 1; i-- > 0;)
      sum = fma(taps[first + 2 * i], factors[i], sum);
    return sum;
  };
  Vals points{combine(0, 0)};
  for (double pair : pairs) {
    const Val even = combine(pair, 2), odd = combine(pair, 1);
    points.append({fma(odd, pair, even), fma(odd, -pair, even)});
  }
  points.push_back(combine(0, 1));
  return points;
}

Vals transformResults(ArrayRef<Val> points, ArrayRef<double> pairs) {
  Vals results(points.size() - 2);
  results.front() = points.front();
  results.back() = points.back();
  for (auto [i, pair] : llvm::enumerate(pairs)) {
    const Val byParity[] = {points[2 * i + 1] + points[2 * i + 2], points[2 * i + 1] - points[2 * i + 2]};
    for (auto [power, result] : llvm::enumerate(results)) {
      const double factor = std::pow(pair, power);
      result = result.isNull() ? byParity[power % 2] * factor : fma(byParity[power % 2], factor, result);
    }
  }
  return results;
}

Vals transformGradients(ArrayRef<Val> results, ArrayRef<double> pairs) {
  Vals points{results.front()};
  for (double pair : pairs) {
    Val byParity[] = {results.end()[-2], results.end()[-1]};
    for (std::size_t power = results.size() - 2; power-- > 0;)
      byParity[power % 2] = fma(byParity[power % 2], pair * pair, results[power]);
    points.append({fma(byParity[1], pair, byParity[0]), fma(byParity[1], -pair, byParity[0])});
  }
  points.push_back(results.back());
  return points;
}

void SquareTransform::emit(llvm::function_ref<Val(const Val &, int, const Val &)> read, const Ptr &first,
                           std::int64_t pitch) const {
  Builder &b = *halfway.builder;
  const int lanes = b.target().lanes(halfway.dtype);
  const std::int64_t line = channels + kPanelColumns;
  b.forLoop(0, from, 1, [&](const Val &y) {
    b.forLoop(0, channels, kPanelColumns, [&](const Val &channel) {
      Vals row;
      for (int x = 0; x < from; ++x)
        row.push_back(read(y, x, channel));
      for (auto [x, value] : llvm::enumerate(alongAxis(row)))
        store(value, halfway + (y * to * line + channel) + x * line);
    });
  });
  b.forLoop(0, to, 1, [&](const Val &x) {
    b.forLoop(0, channels, kPanelColumns, [&](const Val &channel) {
      Vals column;
      for (std::int64_t y = 0; y < from; ++y)
        column.push_back(load(halfway + (x * line + channel) + y * to * line, {lanes, kPanelColumns / lanes}));
      for (auto [y, value] : llvm::enumerate(alongAxis(column)))
        store(value, first + (x * pitch + channel) + y * to * pitch);
    });
  });
}

} // namespace tj::cpu
