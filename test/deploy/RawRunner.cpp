// Runs graph files whose inputs have fixed shapes. FILE.in has their bytes, one after another, and FILE.out gets those
// of the results. It needs only the runtime, so it builds for any machine.
#include "tracejit/runtime.hpp"

#include <fstream>
#include <iostream>

static void runFile(const std::string &path) {
  const auto graph = tracejit::Graph::load(path);
  std::ifstream in(path + ".in", std::ios::binary);
  std::vector<std::vector<char>> contents;
  std::vector<tracejit::Tensor> inputs;
  for (std::size_t i = 0; i < graph.info().num_inputs; ++i) {
    const tj_tensor_info &info = graph.info().inputs[i];
    const tracejit::Shape shape(info.shape, info.shape + info.rank);
    std::size_t bytes = tj_dtype_size(info.dtype);
    for (std::int64_t size : shape)
      bytes *= size;
    if (!in.read(contents.emplace_back(bytes).data(), static_cast<std::streamsize>(bytes)))
      throw std::runtime_error(path + ".in is too short");
    inputs.emplace_back(contents.back().data(), static_cast<tj_dtype>(info.dtype), shape);
  }
  std::ofstream out(path + ".out", std::ios::binary);
  for (const tracejit::Result &result : graph.run(inputs))
    out.write(static_cast<char *>(result.data()),
              static_cast<std::streamsize>(result.size() * tj_dtype_size(result.dtype())));
  std::cout << graph.info().target << '\n';
}

int main(int argc, char **argv) try {
  for (int i = 1; i < argc; ++i)
    runFile(argv[i]);
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
