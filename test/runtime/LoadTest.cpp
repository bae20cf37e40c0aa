// Files that must be refused, each with its cause.
#include "test/TemporaryFolder.h"
#include "test/runtime/FileBuilder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tj::test {
namespace {

using namespace format;
using Catch::Contains;

tj_status statusOf(const Bytes &bytes) {
  tj_graph *graph = nullptr;
  tj_status status = tj_graph_load_memory(bytes.data(), bytes.size(), &graph);
  tj_graph_destroy(graph);
  return status;
}

Bytes savedFile() {
  float weight = 5;
  return save(bind(load(ScaleFile().bytes()), {{&weight, TJ_F32, 0, nullptr, nullptr, TJ_HOST}}));
}

TEST_CASE("a file cut at any point is truncated") {
  for (Bytes bytes = savedFile(); !bytes.empty();) {
    bytes.pop_back();
    REQUIRE(statusOf(bytes) == TJ_ERROR_TRUNCATED);
  }
  CHECK_THAT(tj_last_error(), Contains("truncated"));
}

TEST_CASE("no byte of a file can change unnoticed") {
  Bytes bytes = savedFile();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    CAPTURE(i);
    tj_status expected = i < offsetof(Header, fileSize) ? TJ_ERROR_VERSION : TJ_ERROR_CORRUPT;
    bytes[i] ^= 4;
    REQUIRE(statusOf(bytes) == (i < kMagic.size() ? TJ_ERROR_FOREIGN_FILE : expected));
    bytes[i] ^= 4;
  }
  CHECK(statusOf(bytes) == TJ_OK);
  bytes.push_back(0);
  CHECK(statusOf(bytes) == TJ_ERROR_CORRUPT);
}

TEST_CASE("a newer file says so") {
  Bytes bytes = savedFile();
  CHECK(tj_is_graph_file(bytes.data(), bytes.size()));
  ++bytes[GENERATE(offsetof(Header, formatVersion), offsetof(Header, abiVersion))];
  CHECK(statusOf(bytes) == TJ_ERROR_VERSION);
  CHECK_THAT(tj_last_error(), Contains("newer than this runtime"));
}

TEST_CASE("a path that is no file is named") {
  TemporaryFolder folder;
  std::string path = folder.path / GENERATE("", "missing.tj");
  tj_graph *graph = nullptr;
  CHECK(tj_graph_load(path.c_str(), &graph) == TJ_ERROR_IO);
  CHECK_THAT(tj_last_error(), Contains(path));
}

TEST_CASE("the first variant that this CPU can run is picked") {
  ScaleFile file;
  file.variant().target = file.variant().cpu = "armv9";
  CHECK(statusOf(file.bytes()) == TJ_ERROR_UNSUPPORTED);
  CHECK_THAT(tj_last_error(), Contains("lacks the instruction set 'armv9'"));
  file.file.variants.push_back(std::move(ScaleFile().file.variants.front()));
  CHECK(std::string(tj_graph_get_info(load(file.bytes()).get())->target) == "x86-64");
}

TEST_CASE("metadata with right checksums is still checked") {
  struct Case {
    const char *message;
    void (*damage)(ScaleFile &);
  };
  const Case test = GENERATE(values<Case>({
      {"slot 7 of 7", [](ScaleFile &f) { f.launch().scratch = 7; }},
      {"slot 99", [](ScaleFile &f) { f.main().argumentSizes[0] = {SizeOp::Add, 99, 0, 0}; }},
      {"size operation", [](ScaleFile &f) { f.main().argumentSizes[0] = {static_cast<SizeOp>(9), 0, 0, 0}; }},
      {"kernel 2 of 2", [](ScaleFile &f) { f.launch().kernel = 2; }},
      {"outside the code", [](ScaleFile &f) { f.variant().kernels[0] = 4096; }},
      {"argument 1 of 1", [](ScaleFile &f) { f.launch().buffers[1] = {Space::Argument, 1, 0}; }},
      {"weight 2 of 2", [](ScaleFile &f) { f.launch().buffers[1] = {Space::Weight, 2, 0}; }},
      {"before it is reserved", [](ScaleFile &f) { f.launch().buffers[1] = {Space::Arena, 0, 0}; }},
      {"before it is allocated", [](ScaleFile &f) { std::ranges::reverse(f.main().steps); }},
      {"weight has no value", [](ScaleFile &f) { f.variant().prepare.reset(); }},
      {"axis 2 of 2", [](ScaleFile &f) { f.main().bindings[0] = {BindingKind::Size, 0, 0, 2}; }},
      {"wrong rank", [](ScaleFile &f) { f.main().results[0]->shape.resize(40); }},
      {"element type", [](ScaleFile &f) { f.file.inputs[0]->dtype = 200; }},
      {"not that of its shape", [](ScaleFile &f) { f.file.weights[0]->size = 8; }},
      {"outside the file", [](ScaleFile &f) { f.variant().derived[0]->data = std::make_unique<Section>(-64, 4, 0); }},
      {"no code", [](ScaleFile &f) { f.file.variants.clear(); }},
  }));
  ScaleFile file;
  test.damage(file);
  CHECK(statusOf(file.bytes()) == TJ_ERROR_CORRUPT);
  CHECK_THAT(tj_last_error(), Contains(test.message));
}

TEST_CASE("a custom call is checked before its library is opened") {
  struct Case {
    const char *message;
    void (*damage)(CustomCallT &);
  };
  const Case test = GENERATE(values<Case>({
      {"names no function", [](CustomCallT &call) { call.library.clear(); }},
      {"wrong number", [](CustomCallT &call) { call.number = 1; }},
      {"lacks an input", [](CustomCallT &call) { call.numInputs = 2; }},
      {"argument 1 of 1", [](CustomCallT &call) { call.operands[0]->buffer = {Space::Argument, 1, 0}; }},
      {"element type", [](CustomCallT &call) { call.operands[0]->dtype = 200; }},
      {"too many axes", [](CustomCallT &call) { call.operands[0]->shape.resize(17); }},
      {"slot 99", [](CustomCallT &call) { call.operands[0]->shape = {99}; }},
      {"function for a GPU", [](CustomCallT &call) { call.isOnGpu = true; }},
  }));
  CustomCallT call;
  call.library = "libabsent.so";
  call.symbol = "function";
  call.operands.push_back(std::make_unique<OperandT>());
  ScaleFile file;
  ActionUnion &action = file.main().steps.emplace_back(std::make_unique<StepT>())->action;
  action.Set(std::move(call));
  CHECK(statusOf(file.bytes()) == TJ_ERROR_UNSUPPORTED);
  test.damage(*action.AsCustomCall());
  CHECK(statusOf(file.bytes()) == TJ_ERROR_CORRUPT);
  CHECK_THAT(tj_last_error(), Contains(test.message));
}

TEST_CASE("metadata that is changed under right checksums is refused or read safely") {
  const Bytes original = savedFile();
  Header header;
  std::memcpy(&header, original.data(), sizeof header);
  auto statusWith = [&](std::size_t place, int step) {
    Bytes bytes = original;
    bytes[place] += step;
    header.metadataChecksum = XXH3_64bits(&bytes[sizeof header], header.metadataSize);
    header.checksum = XXH3_64bits(&header, offsetof(Header, checksum));
    std::memcpy(bytes.data(), &header, sizeof header);
    return statusOf(bytes);
  };
  for (std::size_t place = sizeof header; place < sizeof header + header.metadataSize; ++place) {
    for (int step : {-8, -4, -1, 1, 4, 8, 128}) {
      tj_status status = statusWith(place, step);
      REQUIRE((status == TJ_OK || status == TJ_ERROR_CORRUPT || status == TJ_ERROR_UNSUPPORTED));
    }
  }

  // The shape [-1, 2] moves so that its 2 is taken for its length, and its elements lie half a place off.
  const Tensor &input = *GetFile(&original[sizeof header])->inputs()->Get(0);
  const std::uint8_t *offset = reinterpret_cast<const flatbuffers::Table &>(input).GetAddressOf(Tensor::VT_SHAPE);
  CHECK(statusWith(offset - original.data(), 12) == TJ_ERROR_CORRUPT);
  CHECK_THAT(tj_last_error(), Contains("malformed"));
}

} // namespace
} // namespace tj::test
