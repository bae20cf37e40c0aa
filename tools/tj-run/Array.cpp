#include "tools/tj-run/Array.h"

#include "tools/Text.h"

#include <bit>
#include <sstream>

namespace tj::tools {
namespace {

/// It holds every element of every type exactly.
using Number = std::complex<long double>;

struct Bfloat16 {
  explicit Bfloat16(float value = 0) : bits(std::bit_cast<std::uint32_t>(value) >> 16) {}
  explicit operator long double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
  std::uint16_t bits;
};

/// Calls `action` with a pointer to the elements; to their parts, if they are complex.
template <typename Action> auto withParts(const Array &array, Action action) {
  void *data = array.data.get();
  switch (array.dtype) {
    // clang-format off
  case TJ_BOOL: case TJ_U8:  return action(static_cast<std::uint8_t *>(data));
  case TJ_I8:                return action(static_cast<std::int8_t *>(data));
  case TJ_I16:               return action(static_cast<std::int16_t *>(data));
  case TJ_I32:               return action(static_cast<std::int32_t *>(data));
  case TJ_I64:               return action(static_cast<std::int64_t *>(data));
  case TJ_U16:               return action(static_cast<std::uint16_t *>(data));
  case TJ_U32:               return action(static_cast<std::uint32_t *>(data));
  case TJ_U64:               return action(static_cast<std::uint64_t *>(data));
  case TJ_F16:               return action(static_cast<_Float16 *>(data));
  case TJ_BF16:              return action(static_cast<Bfloat16 *>(data));
  case TJ_F32: case TJ_C64:  return action(static_cast<float *>(data));
  case TJ_F64: case TJ_C128: return action(static_cast<double *>(data));
    // clang-format on
  }
  __builtin_unreachable();
}

bool isComplex(tj_dtype dtype) { return dtype == TJ_C64 || dtype == TJ_C128; }
bool isExact(tj_dtype dtype) { return dtype < TJ_F16; }

Number elementOf(const Array &array, std::size_t index) {
  const Number number = withParts(array, [&](const auto *parts) {
    auto part = [&](std::size_t place) { return static_cast<long double>(parts[place]); };
    return isComplex(array.dtype) ? Number(part(2 * index), part(2 * index + 1)) : Number(part(index));
  });
  return array.dtype == TJ_BOOL ? Number(number.real() != 0 ? 1 : 0) : number;
}

bool isClose(Number actual, Number expected, Tolerances tolerances) {
  auto isNan = [](Number number) { return std::isnan(number.real()) || std::isnan(number.imag()); };
  if (actual == expected || (isNan(actual) && isNan(expected)))
    return true;
  return std::isfinite(std::abs(expected)) &&
         std::abs(actual - expected) <= tolerances.absolute + tolerances.relative * std::abs(expected);
}

} // namespace

std::optional<std::size_t> bytesOf(tj_dtype dtype, const tracejit::Shape &shape) {
  auto bytes = static_cast<std::int64_t>(tj_dtype_size(dtype));
  for (std::int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      return std::nullopt;
  return bytes;
}

Array::Array(tj_dtype dtype, tracejit::Shape sizes)
    : dtype(dtype), shape(std::move(sizes)), bytes(bytesOf(dtype, shape).value_or(SIZE_MAX)), data(tj_alloc(bytes)) {
  if (!data)
    throw std::runtime_error("cannot allocate " + type());
}

Array::Array(const tracejit::Tensor &tensor) : Array(tensor.dtype, tensor.shape) {
  const tracejit::Tensor own = view();
  const tj_tensor to = own.view(), from = tensor.view();
  tracejit::check(tj_copy(&to, &from, nullptr));
}

Array Array::random(tj_dtype dtype, tracejit::Shape shape, std::mt19937_64 &generator) {
  Array array(dtype, std::move(shape));
  std::uniform_real_distribution<float> uniform(-1, 1);
  withParts(array, [&]<typename Part>(Part *parts) {
    for (std::size_t i = 0; i < array.bytes / sizeof(Part); ++i)
      parts[i] = Part(isExact(dtype) ? static_cast<float>(generator() & 1) : uniform(generator));
  });
  return array;
}

std::string Array::type() const { return std::string(tj_dtype_name(dtype)) + "[" + joined(shape) + "]"; }

std::string Array::elementText(std::size_t index) const {
  const Number number = elementOf(*this, index);
  if (dtype == TJ_BOOL)
    return number.real() != 0 ? "true" : "false";
  std::ostringstream text;
  text.precision(isExact(dtype) ? 20 : 6);
  isComplex(dtype) ? text << number : text << number.real();
  return text.str();
}

std::string compare(const Array &actual, const Array &expected, Tolerances tolerances) {
  if (actual.shape != expected.shape)
    return "it is " + actual.type() + ", and " + expected.type() + " was expected";
  if (isExact(actual.dtype))
    tolerances = {0, 0};
  std::size_t wrong = 0, worst = 0;
  long double worstError = -1;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Number got = elementOf(actual, i), wanted = elementOf(expected, i);
    if (isClose(got, wanted, tolerances))
      continue;
    ++wrong;
    const long double error = std::isnan(std::abs(got - wanted)) ? HUGE_VALL : std::abs(got - wanted);
    if (error > worstError)
      std::tie(worst, worstError) = std::pair(i, error);
  }
  if (wrong == 0)
    return "";
  tracejit::Shape place(actual.shape.size());
  for (std::size_t axis = place.size(), rest = worst; axis-- > 0; rest /= actual.shape[axis])
    place[axis] = static_cast<std::int64_t>(rest % actual.shape[axis]);
  return std::to_string(wrong) + " of " + std::to_string(actual.size()) + " elements differ, most at [" +
         joined(place) + "], which is " + actual.elementText(worst) + " and not " + expected.elementText(worst);
}

} // namespace tj::tools
