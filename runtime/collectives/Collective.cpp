#include "runtime/collectives/Collective.h"

#include "runtime/base/DTypes.h"
#include "runtime/base/Failure.h"

#include <algorithm>
#include <span>

namespace tj::collectives {

using runtime::fail;

namespace {

/// How many parts a rank's tensor has: none, one, or one for each rank.
enum Parts : std::uint8_t { kNone, kOne, kEach };

struct Form {
  std::string_view name;
  Parts input, output, rootInput, rootOutput;
};

/// By `Kind`.
constexpr Form kForms[] = {
    {"all_reduce", kOne, kOne, kOne, kOne},       {"reduce", kOne, kNone, kOne, kOne},
    {"reduce_scatter", kEach, kOne, kEach, kOne}, {"broadcast", kNone, kOne, kOne, kOne},
    {"all_gather", kOne, kEach, kOne, kEach},     {"gather", kOne, kNone, kOne, kEach},
    {"scatter", kNone, kOne, kEach, kOne},        {"all_to_all", kEach, kEach, kEach, kEach},
    {"send", kOne, kNone, kOne, kNone},           {"receive", kNone, kOne, kNone, kOne},
    {"barrier", kNone, kNone, kNone, kNone},
};

const tj_attribute &attributeOf(const tj_call &call, const char *name) {
  const tj_attribute *found = tj_find_attribute(&call, name);
  if (!found)
    fail(TJ_ERROR_USAGE, "it lacks the attribute '", name, "'");
  return *found;
}

std::size_t bytesOf(const tj_tensor &tensor) {
  std::size_t bytes = runtime::kDTypes[tensor.dtype].bytes;
  for (std::int64_t size : std::span(tensor.shape, tensor.rank))
    bytes *= size;
  return bytes;
}

} // namespace

Collective::Collective(const tj_call &call, int rankInJob, int jobSize) : name(attributeOf(call, "kind").text) {
  const Form *form = std::ranges::find(kForms, name, &Form::name);
  if (form == std::end(kForms))
    fail(TJ_ERROR_USAGE, "there is no collective '", name, "'");
  kind = static_cast<Kind>(form - kForms);
  const std::string_view combiner = attributeOf(call, "reduction").text;
  reduction = combiner == "max" ? Reduction::Max : combiner == "min" ? Reduction::Min : Reduction::Sum;

  const tj_attribute &members = attributeOf(call, "ranks");
  for (std::int64_t member : std::span(members.ints, members.ints ? members.count : 0)) {
    if (member < 0 || member >= jobSize)
      fail(TJ_ERROR_USAGE, name, ": the group has rank ", member, ", and the job's size is ", jobSize);
    ranks.push_back(static_cast<int>(member));
  }
  rank = static_cast<int>(std::ranges::find(ranks, rankInJob) - ranks.begin());
  if (rank == size())
    fail(TJ_ERROR_USAGE, name, ": this rank is not in the group");

  // A file that was dumped on one rank may be run on another.
  const Parts in = rank == 0 ? form->rootInput : form->input, out = rank == 0 ? form->rootOutput : form->output;
  if (call.num_inputs != (in != kNone) || call.num_outputs != (out != kNone))
    fail(TJ_ERROR_USAGE, name, ": the graph was recorded on a rank with another role");
  if (kind == Kind::Barrier)
    return;
  const tj_tensor &model = in != kNone ? *call.inputs : *call.outputs;
  bytes = bytesOf(model) / ((in != kNone ? in : out) == kEach ? size() : 1);
  auto dataOf = [&](const tj_tensor *tensor, Parts parts) {
    if (parts != kNone && (tensor->dtype != model.dtype || bytesOf(*tensor) != bytes * (parts == kEach ? size() : 1)))
      fail(TJ_ERROR_SHAPE, name, ": the tensors do not suit a group of ", size());
    return parts == kNone ? nullptr : static_cast<char *>(tensor->data);
  };
  input = dataOf(call.inputs, in);
  output = dataOf(call.outputs, out);
  dtype = model.dtype == TJ_C64 ? TJ_F32 : model.dtype == TJ_C128 ? TJ_F64 : static_cast<tj_dtype>(model.dtype);
  count = bytes / runtime::kDTypes[dtype].bytes;
}

} // namespace tj::collectives
