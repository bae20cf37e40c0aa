#include "runtime/GpuDevice.h"

#include "runtime/cuda/Tactics.h"
#include "runtime/cuda/Transfer.h"

#include <algorithm>

namespace tj::runtime::cuda {

using format::ProductPhase;

/// A call waits for the GPU after this many launches that can fail, if it has not for another reason.
static constexpr std::size_t kMaxUnchecked = 1024;
static constexpr std::int64_t kMaxBlockThreads = 1024;

GpuDevice::GpuDevice(const Call &call, const Stream &stream)
    : call(call), stream(stream), code(call.profile.gpuCode()) {
  if (stream.gpu.capability < code.minCapability)
    fail(TJ_ERROR_UNSUPPORTED, "the graph file was compiled for sm_", code.minCapability, ", and ",
         nameOf(stream.gpu.device), " is sm_", stream.gpu.capability);
  retired.reserve(call.program.allocationCount + call.program.results.size());
}

GpuDevice::~GpuDevice() {
  if (isHostInUse)
    driver().cuStreamSynchronize(stream.handle);
}

void GpuDevice::placeArguments(void **addresses, std::span<const std::uint32_t> irregular) {
  auto isIrregular = [&](std::size_t index) { return std::ranges::binary_search(irregular, index); };
  // The caller's other threads may change the tensors' sizes once `on_long_call` has let them run.
  std::vector<std::pair<std::size_t, Layout>> misplaced;
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    if (call.inputs[i].device == TJ_HOST || isIrregular(i))
      misplaced.emplace_back(i, Layout(call.inputs[i]));
  if (call.options.on_long_call) // The driver may block in any call.
    call.options.on_long_call(call.options.user);

  for (const auto &[index, given] : misplaced) {
    addresses[index] = given.bytes == 0 ? nullptr : stage(given, isIrregular(index));
    if (call.image.metadata().inputs[index]->isWritten) {
      Layout &copy = writeBacks.emplace_back(WriteBack{given, given}).gpu;
      copy.data = static_cast<char *>(addresses[index]);
      copy.device = stream.gpu.device;
    }
  }
}

void *GpuDevice::stage(const Layout &given, bool makesDense) {
  auto newBlock = [&](std::size_t bytes) {
    return static_cast<char *>(staged.emplace_back(cuda::allocate(stream, bytes)).get());
  };
  if (makesDense) {
    const Layout dense = given.denseAt(newBlock(given.bytes), stream.gpu.device);
    if (given.device == TJ_HOST)
      transfer(stream, dense, given);
    else
      addCopy(stream, batch, nullptr, dense, given);
    return dense.data;
  }
  // The plan has bound the strides, so the copy keeps them.
  const std::span<char> extent = given.extent();
  std::int64_t word = 0;
  char *block = newBlock(std::max(extent.size(), sizeof word));
  if (extent.size() <= sizeof word) {
    std::memcpy(&word, extent.data(), extent.size());
    addStore(stream, batch, block, word);
  } else {
    isHostInUse = true;
    startUpload(stream, block, extent.data(), extent.size());
  }
  return block + (given.data - extent.data());
}

void *GpuDevice::reserve(Reserved &space, std::size_t bytes) {
  if (!space.block || space.bytes < bytes) {
    retired.push_back(std::move(space.block));
    space = {cuda::allocate(stream, bytes), bytes};
  }
  return space.block.get();
}

void GpuDevice::launch(const format::LaunchT &step, const Job &job, const std::int64_t *slots) {
  if (job.grain < 1 || job.grain > kMaxBlockThreads)
    fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: a block has ", job.grain, " threads");
  beforeWriting(step.buffers);
  if (!call.options.on_launch)
    return enqueue(step, job, slots);

  code.modules.kernel(stream, step.kernel); // Loading it is no part of its time.
  submit();
  const std::uint64_t now = monotonicNanoseconds();
  const Event start(stream, CU_EVENT_DEFAULT);
  enqueue(step, job, slots);
  submit();
  call.reportLaunch(step, now, Event(stream, CU_EVENT_DEFAULT).nanosecondsSince(start));
}

void GpuDevice::enqueue(const format::LaunchT &step, const Job &job, const std::int64_t *slots) {
  if (!step.product || !multiplyByLibrary(step, job, slots))
    addKernel(step, job, slots, job.scratchBytes == 0 ? nullptr : reserve(scratch, job.scratchBytes),
              ProductPhase::Whole);
}

void GpuDevice::addKernel(const format::LaunchT &step, const Job &job, const std::int64_t *slots, void *working,
                          ProductPhase phase) {
  CUfunction kernel = code.modules.kernel(stream, step.kernel);
  void *status = step.canFail ? nextStatus(step) : nullptr;
  batch.add(&step, kernel, job.tasks, job.grain);
  batch.pass(status);
  batch.pass(working);
  for (void *buffer : std::span(job.buffers, step.buffers.size()))
    batch.pass(buffer);
  for (std::int64_t size : std::span(job.sizes, step.sizes.size()))
    batch.pass(size);
  if (step.product)
    batch.pass(static_cast<std::int64_t>(phase));
  for (std::size_t i = 0; i < step.uses.size(); ++i)
    batch.use(job.buffers[i], slots[step.uses[i].bytes()], step.uses[i].isWritten());
  if (working && !step.uses.empty())
    batch.use(working, 1, /*isWritten=*/true);
}

bool GpuDevice::multiplyByLibrary(const format::LaunchT &step, const Job &job, const std::int64_t *slots) {
  const format::ProductT &described = *step.product;
  const auto dtype = static_cast<tj_dtype>(described.dtype);
  auto elementAt = [&](std::uint32_t buffer, std::uint32_t offset) {
    return static_cast<char *>(job.buffers[buffer]) + slots[offset] * widthOf(dtype);
  };
  auto locate = [&](const format::Matrices &operand) {
    return Matrices{elementAt(operand.buffer(), operand.offset()), slots[operand.batchStride()],
                    slots[operand.rowStride()], slots[operand.columnStride()]};
  };
  Product product{.operandType = dtype,
                  .resultType = dtype,
                  .batch = slots[described.batch],
                  .m = slots[described.m],
                  .n = slots[described.n],
                  .k = slots[described.k],
                  .lhs = locate(described.lhs),
                  .rhs = locate(described.rhs)};
  for (const format::WindowAxis &axis : described.windows)
    product.axes.push_back({slots[axis.extent()], slots[axis.places()], slots[axis.size()], slots[axis.stride()],
                            slots[axis.dilation()], slots[axis.before()]});
  if (const format::AttentionT *own = described.attention.get())
    product.attention = {
        locate(own->keys),         slots[own->depth],           slots[own->heads], slots[own->queryHeadStride],
        slots[own->keyHeadStride], slots[own->valueHeadStride], own->scale};
  if (described.hasBias)
    product.bias = elementAt(described.biasBuffer, described.biasOffset);
  if (product.isMatmul() && !described.isPlain)
    product.resultType = sumTypeOf(dtype);
  auto computeSums = [&](void *sums) {
    addKernel(step, job, slots, sums, ProductPhase::SumsOnly);
    submit();
  };
  if (!mayUseLibrary(product) || !prefersLibrary(stream, product, !described.isPlain, computeSums))
    return false;
  void *result = described.isPlain ? elementAt(described.resultBuffer, described.resultOffset)
                                   : reserve(scratch, product.count() * widthOf(product.resultType));
  submit();
  if (!libraryFor(product).compute(stream, product, result))
    return false;
  if (!described.isPlain)
    addKernel(step, job, slots, result, ProductPhase::EpilogueOnly);
  return true;
}

void *GpuDevice::nextStatus(const format::LaunchT &step) {
  if (!statuses) {
    statuses = cuda::allocate(stream, kMaxUnchecked * sizeof(std::int32_t));
    check(driver().cuMemsetD32Async(addressOf(statuses.get()), 0, kMaxUnchecked, stream.handle), "clear the statuses");
  }
  if (unchecked.size() == kMaxUnchecked)
    wait();
  unchecked.push_back(&step);
  return static_cast<std::int32_t *>(statuses.get()) + unchecked.size() - 1;
}

void GpuDevice::copy(const format::CopyT &step, void *to, void *from, std::size_t bytes) {
  beforeWriting({&step.destination, 1});
  addCopy(stream, batch, &step, {to, bytes, stream.gpu.device}, {from, bytes, stream.gpu.device});
}

/// A failure must leave an input as it was at that point, so nothing may write one while a failure could be unseen.
void GpuDevice::beforeWriting(std::span<const format::Buffer> buffers) {
  auto isWrittenInput = [&](const format::Buffer &buffer) {
    return buffer.space() == format::Space::Argument && call.image.metadata().inputs[buffer.index()]->isWritten;
  };
  if (!unchecked.empty() && std::ranges::any_of(buffers, isWrittenInput))
    wait();
}

[[gnu::cold]] void GpuDevice::invoke(const Callee &callee, std::span<tj_tensor> operands) {
  if (callee.step.isOnGpu) {
    unchecked.empty() ? submit() : wait(); // The function may not see what a kernel that failed has left.
    return callee.invoke(operands, stream.gpu.device, stream.handle);
  }
  wait();
  std::vector<Block> copies(operands.size());
  std::vector<void *> homes(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::size_t bytes = Layout(operands[i]).bytes;
    copies[i] = allocateBlock(bytes);
    homes[i] = std::exchange(operands[i].data, copies[i].get());
    if (i < callee.step.numInputs)
      transfer(stream, {copies[i].get(), bytes, TJ_HOST}, {homes[i], bytes, stream.gpu.device});
  }
  callee.invoke(operands, TJ_HOST, nullptr);
  for (std::size_t i = callee.step.numInputs; i < operands.size(); ++i) {
    const std::size_t bytes = Layout(operands[i]).bytes;
    transfer(stream, {homes[i], bytes, stream.gpu.device}, {copies[i].get(), bytes, TJ_HOST});
  }
}

void GpuDevice::read(void *to, const void *from, std::size_t bytes) {
  submit();
  startDownload(stream, to, from, bytes);
  wait();
}

void GpuDevice::submit() {
  code.replays.launch(stream, std::exchange(batch, {}));
  retired.clear();
}

void GpuDevice::wait() {
  submit();
  const std::vector<const format::LaunchT *> launches = std::exchange(unchecked, {});
  std::vector<std::int32_t> words(launches.size());
  startDownload(stream, words.data(), statuses.get(), words.size() * sizeof(std::int32_t));
  stream.synchronize();
  isHostInUse = false;
  for (std::size_t i = 0; i < words.size(); ++i)
    if (words[i] != 0)
      failIndex(*launches[i]);
}

void GpuDevice::writeBack() {
  for (const auto &[host, gpu] : std::exchange(writeBacks, {}))
    transfer(stream, host, gpu);
}

void GpuDevice::finish() {
  submit();
  try {
    if (!unchecked.empty())
      wait();
  } catch (const Failure &failure) {
    if (failure.status == TJ_ERROR_INDEX)
      writeBack();
    throw;
  }
  writeBack();
}

void GpuDevice::deliver() {
  const std::span outputs(call.outputs, call.program.results.size());
  if (call.options.device != TJ_HOST) {
    for (tj_result &output : outputs)
      output.device = stream.gpu.device;
    return;
  }
  for (const tj_result &output : outputs)
    release(output.data);
  std::vector<Block> copies;
  std::vector<std::size_t> outputBytes;
  for (const tj_result &output : outputs) {
    const Layout layout(
        {nullptr, call.image.info().outputs[copies.size()].dtype, output.rank, output.shape, nullptr, TJ_HOST});
    copies.push_back(allocateBlock(layout.bytes));
    outputBytes.push_back(layout.bytes);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    startDownload(stream, copies[i].get(), outputs[i].data, outputBytes[i]);
  wait();
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i].data = copies[i].release();
}

} // namespace tj::runtime::cuda
