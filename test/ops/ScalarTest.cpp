#include "ops/DType.h"

#include <catch2/catch.hpp>

#include <cmath>

using namespace tj;

TEST_CASE("floats saturate on their way to integers") {
  CHECK(Scalar::fromDouble(DType::I8, 300.0).toInt() == 127);
  CHECK(Scalar::fromDouble(DType::I8, -1e30).toInt() == -128);
  CHECK(Scalar::fromDouble(DType::I8, -2.9).toInt() == -2);
  CHECK(Scalar::fromDouble(DType::U16, -5.0).toInt() == 0);
  CHECK(Scalar::fromDouble(DType::I64, INFINITY).toInt() == INT64_MAX);
  CHECK(Scalar::fromDouble(DType::U64, 1e19).bits == 10000000000000000000ULL);
  CHECK(Scalar::fromDouble(DType::I32, NAN).toInt() == 0);
  CHECK(Scalar::fromDouble(DType::Bool, NAN).bits == 1);
}

TEST_CASE("integers wrap, and round once on their way to floats") {
  CHECK(Scalar::fromInt(DType::U8, 400).toInt() == 144);
  CHECK(Scalar::fromInt(DType::I8, -1).castTo(DType::U32).bits == 0xffffffff);
  // Just above a tie of float32, by less than a double can hold.
  std::int64_t aboveTie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  CHECK(Scalar::fromInt(DType::F32, aboveTie).toDouble() == 0x1.000002p60);
  CHECK(Scalar::fromInt(DType::F16, 2049).toDouble() == 2048);
}
