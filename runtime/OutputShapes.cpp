#include "runtime/OutputShapes.h"

#include "runtime/Arguments.h"
#include "runtime/Sizes.h"

namespace tj::runtime {
namespace {

/// Follows the steps that compute sizes, and notes which slots only a real call could fill.
struct SizeWalk {
  const format::ProgramT &program;
  std::vector<std::int64_t> slots = program.slots;
  std::vector<bool> isUnknown = std::vector<bool>(slots.size());

  /// Steps that are `nested` may run any number of times.
  void follow(const std::vector<std::unique_ptr<format::StepT>> &steps, bool areNested) {
    for (const auto &step : steps) {
      const format::ActionUnion &action = step->action;
      if (const format::EvaluateT *sizes = action.AsEvaluate()) {
        for (const format::SizeInstruction &instruction : sizes->instructions) {
          isUnknown[instruction.result()] = areNested || isUnknown[instruction.lhs()] || isUnknown[instruction.rhs()];
          if (!isUnknown[instruction.result()])
            evaluate({&instruction, 1}, slots.data());
        }
      } else if (const format::RequireT *condition = action.AsRequire()) {
        if (!areNested && !isUnknown[condition->lhs] && !isUnknown[condition->rhs])
          require(*condition, slots.data());
      } else if (const format::BindSymbolT *bind = action.AsBindSymbol()) {
        isUnknown[program.symbols[bind->symbol]->slot] = true;
      } else if (const format::WhileT *loop = action.AsWhile()) {
        follow(loop->condition, true);
        follow(loop->body, true);
      } else if (const format::ForT *counted = action.AsFor()) {
        follow(counted->body, true);
      } else if (const format::IfT *branch = action.AsIf()) {
        follow(branch->ifTrue, true);
        follow(branch->ifFalse, true);
      }
    }
  }
};

} // namespace

void findOutputShapes(const Image &image, const Profile &profile, std::span<const tj_tensor> inputs,
                      std::span<tj_result> outputs) {
  SizeWalk walk{*profile.variant.main};
  bindSizes(image.metadata(), walk.program, inputs, /*takesGpuMemory=*/true, walk.slots.data());
  walk.follow(walk.program.steps, /*areNested=*/false);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = {nullptr, image.info().outputs[i].dtype, image.info().outputs[i].rank, {}, TJ_HOST};
    std::ranges::transform(walk.program.results[i]->shape, outputs[i].shape,
                           [&](std::uint32_t slot) { return walk.isUnknown[slot] ? -1 : walk.slots[slot]; });
  }
}

} // namespace tj::runtime
