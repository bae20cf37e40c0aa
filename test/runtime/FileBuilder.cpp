// Spells out the one file that the runtime's tests start from.
#include "test/runtime/FileBuilder.h"

namespace tj::test {
namespace {

using namespace format;

enum : std::uint8_t { kZero, kOne, kTwo, kFour, kRows, kCount, kBytes };

template <typename T> T &appendTo(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

std::int32_t scale(void *const *buffers, const std::int64_t *, std::int64_t begin, std::int64_t end, void *) {
  for (std::int64_t i = begin; i < end; ++i)
    static_cast<float *>(buffers[0])[i] = static_cast<float *>(buffers[1])[i] * *static_cast<float *>(buffers[2]);
  return 0;
}

std::int32_t twice(void *const *buffers, const std::int64_t *, std::int64_t, std::int64_t, void *) {
  *static_cast<float *>(buffers[0]) = 2 * *static_cast<float *>(buffers[1]);
  return 0;
}

/// Allocates the one result, and launches a kernel on it and `operands`.
std::unique_ptr<ProgramT> oneLaunch(std::uint32_t kernel, const std::vector<Buffer> &operands, Slot bytes, Slot tasks) {
  auto program = std::make_unique<ProgramT>();
  program->slots = {0, 1, 2, 4, 0, 0, 0};
  program->allocationCount = 1;
  appendTo(program->results);
  AllocateT allocate;
  allocate.bytes = bytes;
  appendTo(program->steps).action.Set(allocate);
  LaunchT launch;
  launch.kernel = kernel;
  launch.buffers = {Buffer(Space::Allocation, 0, kZero)};
  launch.buffers.insert(launch.buffers.end(), operands.begin(), operands.end());
  launch.tasks = launch.work = tasks;
  appendTo(program->steps).action.Set(std::move(launch));
  return program;
}

} // namespace

ScaleFile::ScaleFile() {
  TensorT matrix;
  matrix.dtype = TJ_F32;
  matrix.shape = {-1, 2};
  matrix.sizeNames = {"n", "2"};
  (appendTo(file.inputs) = matrix).name = "x";
  (appendTo(file.outputs) = matrix).name = "y";
  TensorT &weight = appendTo(file.sources);
  weight.name = "w";
  weight.dtype = TJ_F32;
  appendTo(file.weights).size = sizeof(float);

  VariantT &only = appendTo(file.variants);
  appendTo(only.derived).size = sizeof(float);
  only.target = only.cpu = "x86-64";
  for (runtime::Kernel kernel : {scale, twice}) {
    only.kernels.push_back(code.size());
    std::ranges::copy(jumpTo(kernel), std::back_inserter(code));
    code.resize(padded(code.size()));
  }
  only.prepare = oneLaunch(1, {Buffer(Space::Weight, 0, kZero)}, kFour, kOne);
  only.main = oneLaunch(0, {Buffer(Space::Argument, 0, kZero), Buffer(Space::Weight, 1, kZero)}, kBytes, kCount);
  SymbolT &rows = appendTo(main().symbols);
  rows.name = "n";
  rows.slot = kRows;
  rows.max = 1'000'000;
  main().bindings = {Binding(BindingKind::Size, 0, 0, 0)};
  main().argumentSizes = {SizeInstruction(SizeOp::Mul, kCount, kRows, kTwo),
                          SizeInstruction(SizeOp::Mul, kBytes, kCount, kFour)};
  appendTo(main().arguments).shape = main().results.front()->shape = {kRows, kTwo};
}

Bytes ScaleFile::bytes() {
  ContainerWriter container;
  for (const auto &each : file.variants)
    each->code = container.addSection(code);
  Bytes all;
  container.write(file, [&](format::Bytes part) { all.insert(all.end(), part.begin(), part.end()); });
  return all;
}

} // namespace tj::test
