// Our own vector math for f32 and f64. docs/numerics.md has the accuracy of each function.
#pragma once

#include "passes/emit/Builder.h"

namespace tj::emit::math {

// Exponential.cpp
Val exp(const Val &x);
/// Quicker, for a softmax. It gives 0 for nearly all that would be subnormal.
Val expOfNonPositive(const Val &x);
Val expm1(const Val &x);
Val log(const Val &x);
Val log1p(const Val &x);
Val pow(const Val &x, const Val &y);
Val tanh(const Val &x);
Val erf(const Val &x);

// Trigonometry.cpp
Val sin(const Val &x);
Val cos(const Val &x);
Val atan2(const Val &y, const Val &x);

// Rounding.cpp. These are exact.
Val floor(const Val &x);
Val ceil(const Val &x);
Val trunc(const Val &x);
Val roundEven(const Val &x);
Val fmod(const Val &x, const Val &y);

} // namespace tj::emit::math
