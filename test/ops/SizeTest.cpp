#include "ops/Size.h"
#include "ops/Error.h"

#include <catch2/catch.hpp>

#include <array>
#include <cmath>
#include <random>

using namespace tj;

static Size extent(int index) { return Size(Symbol{Symbol::Kind::Extent, index}); }

TEST_CASE("equal polynomials have one form") {
  Size a = extent(0), b = extent(1);
  CHECK((a + b) * (a - b) == a * a - b * b);
  CHECK((a + 1) * 2 - a - a == 2);
  CHECK(min(a, b) == min(b, a));
  CHECK((a * b).hash() == (b * a).hash());
  CHECK((a * 2).hash() != (b * 2).hash());
  CHECK((a * b * 2 + floorDiv(b, 4) - 1).str() == "2*s0*s1 + floordiv(s1, 4) - 1");
}

TEST_CASE("divisions that are exact vanish") {
  Size a = extent(0), b = extent(1);
  CHECK(floorDiv(a * 12 + 5, 4) == a * 3 + 1);
  CHECK(floorDiv((a - 2) * (b - 2), b - 2) == a - 2);
  CHECK(floorDiv(floorDiv(a, 3), 5) == floorDiv(a, 15));
  CHECK(floorDiv(a, 7) * 7 + mod(a, 7) == a);
  CHECK(!exactDiv(a * 6, 4));
}

TEST_CASE("signs and coefficients are claimed only when certain") {
  Symbol stride{Symbol::Kind::Integer, 1}, index{Symbol::Kind::Loop, 0};
  CHECK(max(extent(0), 0) == extent(0));
  CHECK(max(Size(stride), 0) != Size(stride));
  CHECK(!(extent(0) - 1).isKnownNonNegative());
  CHECK((Size(index) * extent(0) + 3).coefficientOf(index) == extent(0));
  CHECK(!floorDiv(Size(index), 2).coefficientOf(index));
  CHECK(!(Size(index) * Size(index)).coefficientOf(index));
}

TEST_CASE("overflow and division by zero are errors") {
  CHECK_THROWS_AS(Size(std::int64_t{1} << 62) * 4, Error);
  CHECK_THROWS_AS(floorDiv(extent(0), 0), Error);
}

TEST_CASE("random expressions keep their values") {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  for (int round = 0; round < 2000; ++round) {
    std::array<std::int64_t, 3> values{pick(0, 9), pick(0, 9), pick(-9, 9)};
    std::vector<std::pair<Size, std::int64_t>> pool{
        {extent(0), values[0]}, {extent(1), values[1]}, {Size(Symbol{Symbol::Kind::Integer, 2}), values[2]}};
    for (int i = 0; i < 3; ++i) {
      std::int64_t constant = pick(-8, 8);
      pool.emplace_back(constant, constant);
    }
    for (int step = 0; step < 5; ++step) {
      auto [a, x] = pool[pick(0, static_cast<int>(pool.size()) - 1)];
      auto [b, y] = pool[pick(0, static_cast<int>(pool.size()) - 1)];
      std::vector<std::pair<Size, std::int64_t>> choices{
          {a + b, x + y}, {a - b, x - y}, {min(a, b), std::min(x, y)}, {max(a, b), std::max(x, y)}};
      if (std::abs(x) < 1000 && std::abs(y) < 1000)
        choices.emplace_back(a * b, x * y);
      if (y != 0)
        choices.insert(choices.end(), 2, {floorDiv(a, b), std::floor(static_cast<double>(x) / static_cast<double>(y))});
      const auto &[size, expected] = pool.emplace_back(choices[pick(0, static_cast<int>(choices.size()) - 1)]);
      INFO(size.str());
      REQUIRE(size.evaluate([&](Symbol symbol) { return values.at(symbol.index); }) == expected);
      REQUIRE((!size.isKnownNonNegative() || expected >= 0));
    }
  }
}
