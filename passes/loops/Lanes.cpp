#include "passes/loops/Lanes.h"

namespace tj::loops {

using emit::Ptr;
using emit::Val;
using emit::Vals;

static Ptr startOfRun(const Lanes &lanes, int part, const Ptr &first, const Val &stride) {
  Ptr start = first + stride * (part / lanes.run * lanes.spacing);
  start.isAligned = true;
  return start;
}

static Val hasRun(emit::Builder &b, const Lanes &lanes, int part) {
  return lanes.count ? *lanes.count > part : b.constant(DType::Bool, 1);
}

static Val runOf(const Val &value, const Lanes &lanes, int part) {
  return value.numParts() == 1 ? value : Val(value.builder(), value.dtype(), value.parts().slice(part, lanes.run));
}

Val Lanes::offsets(emit::Builder &b, DType dtype) const {
  if (run == 0)
    return b.iota(dtype, width);
  Vals parts;
  for (int part = 0; part < width.parts; ++part)
    parts.push_back(b.constant(dtype, part / run * spacing + part % run));
  return join(parts);
}

Val Lanes::load(const Ptr &first, const Val &stride, const Val &mask) const {
  if (run == 0)
    return mask.isNull() ? loadStrided(first, stride, width, count) : loadWhere(mask, first, stride, width, count);
  emit::Builder &b = *first.builder;
  Vals runs;
  for (int part = 0; part < width.parts; part += run) {
    const Ptr start = startOfRun(*this, part, first, stride);
    auto whole = [&] {
      return Vals{mask.isNull() ? loadStrided(start, stride, {1, run})
                                : loadWhere(runOf(mask, *this, part), start, stride, {1, run})};
    };
    runs.push_back(
        b.ifElse(hasRun(b, *this, part), whole, [&] { return Vals{b.constant(first.dtype, 0, {1, run})}; })[0]);
  }
  return join(runs);
}

void Lanes::store(const Val &value, const Ptr &first, const Val &stride) const {
  if (run == 0)
    return storeStrided(value, first, stride, count);
  emit::Builder &b = *first.builder;
  for (int part = 0; part < width.parts; part += run)
    b.ifThen(hasRun(b, *this, part),
             [&] { storeStrided(runOf(value, *this, part), startOfRun(*this, part, first, stride), stride); });
}

} // namespace tj::loops
