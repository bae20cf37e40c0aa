// Copies on the GPU are kernels, so that they take any strides, and a CUDA graph has one kind of node.
#include "runtime/cuda/Transfer.h"

#include "runtime/base/Pool.h"
#include "runtime/cuda/Memory.h"
#include "runtime/cuda/Modules.h"

#include <bit>

namespace tj::runtime::cuda {
namespace {

constexpr unsigned kCopyThreads = 256;
/// A thread moves 1, 2, 4, 8 or 16 bytes at a time.
constexpr std::size_t kNumWidths = 5;

std::string moduleWith(std::size_t numParameters, const std::string &body) {
  std::string text = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry tj_kernel(";
  for (std::size_t i = 0; i < numParameters; ++i)
    text += concat(i == 0 ? "" : ", ", ".param .u64 p", i);
  text += concat(")\n{\n.reg .b64 %a<", numParameters, ">;\n");
  for (std::size_t i = 0; i < numParameters; ++i)
    text += concat("ld.param.u64 %a", i, ", [p", i, "];\n");
  return text + body + "ret;\n}\n";
}

/// Its parameters are the two addresses, the number of words, and then each loop's count and two strides, the innermost
/// first.
std::string copyModule(std::size_t number) {
  const std::size_t depth = number / kNumWidths, width = number % kNumWidths;
  std::string body = R"(.reg .pred %done;
.reg .b32 %r<5>;
.reg .b64 %i, %step, %rest, %outer, %index, %to, %from, %x, %y;
mov.u32 %r0, %tid.x;
mov.u32 %r1, %ntid.x;
mov.u32 %r2, %ctaid.x;
mov.u32 %r3, %nctaid.x;
cvt.u64.u32 %i, %r0;
mul.wide.u32 %step, %r1, %r2;
add.s64 %i, %i, %step;
mul.wide.u32 %step, %r1, %r3;
NEXT:
setp.ge.s64 %done, %i, %a2;
@%done bra END;
mov.b64 %rest, %i;
mov.b64 %to, %a0;
mov.b64 %from, %a1;
)";
  for (std::size_t count = 3, last = 3 * depth; count <= last; count += 3) {
    body += count == last ? "mov.b64 %index, %rest;\n"
                          : concat("div.u64 %outer, %rest, %a", count, ";\nmul.lo.s64 %index, %outer, %a", count,
                                   ";\nsub.s64 %index, %rest, %index;\nmov.b64 %rest, %outer;\n");
    body += concat("mad.lo.s64 %to, %index, %a", count + 1, ", %to;\nmad.lo.s64 %from, %index, %a", count + 2,
                   ", %from;\n");
  }
  constexpr const char *kTypes[kNumWidths] = {"u8", "u16", "u32", "u64", "v2.u64"};
  constexpr const char *kValues[kNumWidths] = {"%r4", "%r4", "%r4", "%x", "{%x, %y}"};
  body += concat("ld.global.", kTypes[width], " ", kValues[width], ", [%from];\nst.global.", kTypes[width], " [%to], ",
                 kValues[width], ";\nadd.s64 %i, %i, %step;\nbra NEXT;\nEND:\n");
  return moduleWith(3 + 3 * depth, body);
}

/// Module 0 stores a word, as no copy has a depth of 0. They are never unloaded.
CUfunction builtInKernel(const Stream &stream, std::size_t number) {
  static auto &modules = *new Modules(
      [](std::size_t each) { return each == 0 ? moduleWith(2, "st.global.u64 [%a0], %a1;\n") : copyModule(each); });
  return modules.kernel(stream, number);
}

void copyOnGpu(const Stream &stream, const Layout &to, const Layout &from) {
  Batch batch;
  addCopy(stream, batch, nullptr, to, from);
  batch.launchEach(stream);
}

} // namespace

void startUpload(const Stream &stream, void *to, const void *from, std::size_t bytes) {
  if (bytes != 0)
    check(driver().cuMemcpyHtoDAsync(addressOf(to), from, bytes, stream.handle), "copy to the GPU");
}

void startDownload(const Stream &stream, void *to, const void *from, std::size_t bytes) {
  if (bytes != 0)
    check(driver().cuMemcpyDtoHAsync(to, addressOf(from), bytes, stream.handle), "copy from the GPU");
}

void addCopy(const Stream &stream, Batch &batch, const void *origin, const Layout &to, const Layout &from) {
  if (to.bytes == 0)
    return;
  const CopyLoops copy(to, from);
  const std::span loops(copy.loops.data(), copy.depth);
  std::uint64_t offsets = addressOf(to.data) | addressOf(from.data) | copy.runBytes | 1U << (kNumWidths - 1);
  for (const CopyLoops::Loop &loop : loops)
    offsets |= loop.toStride | loop.fromStride;
  const int shift = std::countr_zero(offsets);
  const std::int64_t width = std::int64_t{1} << shift, words = to.bytes / width;
  const bool loopsOverRun = copy.runBytes > width || loops.empty();

  batch.add(origin, builtInKernel(stream, (loops.size() + loopsOverRun) * kNumWidths + shift),
            (words - 1) / kCopyThreads + 1, kCopyThreads);
  batch.pass(to.data);
  batch.pass(from.data);
  batch.pass(words);
  auto passLoop = [&](const CopyLoops::Loop &loop) {
    for (std::int64_t word : {loop.count, loop.toStride, loop.fromStride})
      batch.pass(word);
  };
  if (loopsOverRun)
    passLoop({copy.runBytes / width, width, width});
  for (const CopyLoops::Loop &loop : loops)
    passLoop(loop);
}

void addStore(const Stream &stream, Batch &batch, void *to, std::int64_t word) {
  batch.add(nullptr, builtInKernel(stream, 0), 1, 1);
  batch.pass(to);
  batch.pass(word);
}

void transfer(const Stream &stream, const Layout &to, const Layout &from) {
  if (to.bytes == 0)
    return;
  if (to.device == from.device)
    return copyOnGpu(stream, to, from);

  // The bytes cross the bus densely, through a block on each side that is not dense itself.
  const bool isUpload = from.device == TJ_HOST;
  const Layout &host = isUpload ? from : to, &gpu = isUpload ? to : from;
  const Block hostBlock = host.isDense() ? nullptr : allocateBlock(to.bytes);
  const GpuBlock gpuBlock = gpu.isDense() ? nullptr : allocate(stream, to.bytes);
  const Layout denseHost = hostBlock ? host.denseAt(hostBlock.get(), TJ_HOST) : host;
  const Layout denseGpu = gpuBlock ? gpu.denseAt(gpuBlock.get(), gpu.device) : gpu;
  if (isUpload) {
    if (hostBlock)
      copyOnHost(denseHost, host);
    startUpload(stream, denseGpu.data, denseHost.data, to.bytes);
    stream.synchronize();
    if (gpuBlock)
      copyOnGpu(stream, gpu, denseGpu);
  } else {
    if (gpuBlock)
      copyOnGpu(stream, denseGpu, gpu);
    startDownload(stream, denseHost.data, denseGpu.data, to.bytes);
    stream.synchronize();
    if (hostBlock)
      copyOnHost(host, denseHost);
  }
}

} // namespace tj::runtime::cuda
