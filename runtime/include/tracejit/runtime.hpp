// C++17 over runtime.h: owners for its handles, and exceptions for its codes. That header says what each call does.
//
//   const auto graph = tracejit::Graph::load("model.tj");
//   const std::vector<tracejit::Result> results = graph.run({tracejit::Tensor(data, {2, 784})});
//   const float *prob = results[0].data<float>();
#ifndef TRACEJIT_RUNTIME_HPP
#define TRACEJIT_RUNTIME_HPP

#include "tracejit/runtime.h"

#include <complex>
#include <cstdint>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tracejit {

class Error : public std::runtime_error {
public:
  Error(tj_status status, const std::string &message) : std::runtime_error(message), status(status) {}

  tj_status status;
};

inline void check(tj_status status) {
  if (status != TJ_OK)
    throw Error(status, tj_last_error());
}

constexpr tj_dtype dtypeOf(const bool *) { return TJ_BOOL; }
constexpr tj_dtype dtypeOf(const std::int8_t *) { return TJ_I8; }
constexpr tj_dtype dtypeOf(const std::int16_t *) { return TJ_I16; }
constexpr tj_dtype dtypeOf(const std::int32_t *) { return TJ_I32; }
constexpr tj_dtype dtypeOf(const std::int64_t *) { return TJ_I64; }
constexpr tj_dtype dtypeOf(const std::uint8_t *) { return TJ_U8; }
constexpr tj_dtype dtypeOf(const std::uint16_t *) { return TJ_U16; }
constexpr tj_dtype dtypeOf(const std::uint32_t *) { return TJ_U32; }
constexpr tj_dtype dtypeOf(const std::uint64_t *) { return TJ_U64; }
constexpr tj_dtype dtypeOf(const float *) { return TJ_F32; }
constexpr tj_dtype dtypeOf(const double *) { return TJ_F64; }
constexpr tj_dtype dtypeOf(const std::complex<float> *) { return TJ_C64; }
constexpr tj_dtype dtypeOf(const std::complex<double> *) { return TJ_C128; }

using Shape = std::vector<std::int64_t>;

/// A view of the caller's memory, which holds its own sizes.
struct Tensor {
  Tensor(const void *data, tj_dtype dtype, Shape shape, tj_device device = TJ_HOST)
      : data(data), dtype(dtype), shape(std::move(shape)), device(device) {}
  template <typename T>
  Tensor(const T *data, Shape shape, tj_device device = TJ_HOST)
      : Tensor(data, dtypeOf(data), std::move(shape), device) {}

  /// Valid as long as this is.
  tj_tensor view() const {
    if (!strides.empty() && strides.size() != shape.size())
      throw Error(TJ_ERROR_USAGE, "a tensor needs a stride for each axis, or none");
    return {const_cast<void *>(data),
            dtype,
            static_cast<std::int32_t>(shape.size()),
            shape.data(),
            strides.empty() ? nullptr : strides.data(),
            device};
  }

  const void *data;
  tj_dtype dtype;
  Shape shape;
  /// In elements; none for dense row-major.
  Shape strides;
  tj_device device;
};

/// A dense array. It frees its memory, unless that is a buffer of the caller's.
class Result {
public:
  Result(const tj_result &result, bool isOwned) noexcept : result(result), isOwned(isOwned) {}
  Result(Result &&other) noexcept : result(other.result), isOwned(std::exchange(other.isOwned, false)) {}
  Result &operator=(Result &&other) noexcept {
    std::swap(result, other.result);
    std::swap(isOwned, other.isOwned);
    return *this;
  }
  ~Result() {
    if (isOwned)
      tj_device_free(result.device, result.data);
  }

  tj_dtype dtype() const { return static_cast<tj_dtype>(result.dtype); }
  Shape shape() const { return {result.shape, result.shape + result.rank}; }
  tj_device device() const { return result.device; }
  /// The number of elements.
  std::size_t size() const {
    std::size_t count = 1;
    for (std::int32_t axis = 0; axis < result.rank; ++axis)
      count *= static_cast<std::size_t>(result.shape[axis]);
    return count;
  }

  void *data() const { return result.data; }
  template <typename T> T *data() const {
    if (dtypeOf(static_cast<T *>(nullptr)) != dtype())
      throw Error(TJ_ERROR_DTYPE, std::string("the result's type is ") + tj_dtype_name(dtype()));
    return static_cast<T *>(result.data);
  }
  /// As an input of another call.
  Tensor tensor() const { return {result.data, dtype(), shape(), device()}; }

private:
  tj_result result;
  bool isOwned;
};

class Context {
public:
  Context() {
    tj_context *made = nullptr;
    check(tj_context_create(&made));
    handle.reset(made);
  }

  tj_context *get() const { return handle.get(); }

private:
  std::unique_ptr<tj_context, void (*)(tj_context *)> handle{nullptr, tj_context_destroy};
};

/// Copies share one graph, which never changes.
class Graph {
public:
  static Graph open(const tj_load_options &options) { return make(tj_graph_open, &options); }
  static Graph load(const std::string &path) { return make(tj_graph_load, path.c_str()); }
  static Graph load(const void *bytes, std::size_t size) { return make(tj_graph_load_memory, bytes, size); }

  const tj_graph *get() const { return handle.get(); }
  const tj_graph_info &info() const { return *tj_graph_get_info(get()); }

  std::vector<Result> run(const std::vector<Tensor> &inputs, const tj_run_options &options = {}) const {
    Outputs outputs(info(), options);
    check(tj_run(get(), viewsOf(inputs).data(), inputs.size(), outputs.raw.data(), outputs.raw.size(), &options));
    return outputs.adopt();
  }

  /// The inputs' data must stay until the future is ready. `options` may have no callbacks, as its `user` is replaced.
  std::future<std::vector<Result>> runAsync(Context &context, const std::vector<Tensor> &inputs,
                                            tj_run_options options = {}) const {
    if (options.on_long_call || options.should_stop || options.on_launch)
      throw Error(TJ_ERROR_USAGE, "runAsync takes no callbacks");
    auto pending = std::make_unique<Pending>(Pending{handle, {info(), options}, {}});
    std::future<std::vector<Result>> future = pending->promise.get_future();
    options.context = context.get();
    options.user = pending.get();
    std::vector<tj_result> &raw = pending->outputs.raw;
    check(tj_run_async(get(), viewsOf(inputs).data(), inputs.size(), raw.data(), raw.size(), &options, finish));
    static_cast<void>(pending.release()); // NOLINT(bugprone-unused-return-value): `finish` owns it now.
    return future;
  }

  std::vector<Shape> outputShapes(const std::vector<Tensor> &inputs) const {
    std::vector<tj_result> outputs(info().num_outputs);
    check(tj_graph_output_shapes(get(), viewsOf(inputs).data(), inputs.size(), outputs.data(), outputs.size()));
    std::vector<Shape> shapes;
    shapes.reserve(outputs.size());
    for (const tj_result &output : outputs)
      shapes.push_back(Result(output, false).shape());
    return shapes;
  }

  Graph refit(const std::vector<std::pair<std::string, Tensor>> &weights) const {
    std::vector<tj_named_tensor> named;
    named.reserve(weights.size());
    for (const auto &[name, tensor] : weights)
      named.push_back({name.c_str(), tensor.view()});
    return make(tj_graph_refit, get(), named.data(), named.size());
  }

  void save(const std::string &path) const { check(tj_graph_save(get(), path.c_str())); }

private:
  /// It takes its memory before the call, so that no result can be lost for lack of some.
  struct Outputs {
    Outputs(const tj_graph_info &info, const tj_run_options &options) : raw(info.num_outputs) {
      results.reserve(raw.size());
      for (std::size_t i = 0; i < raw.size(); ++i)
        isOwned.push_back(!options.buffers || !options.buffers[i].data);
    }
    std::vector<Result> adopt() {
      for (std::size_t i = 0; i < raw.size(); ++i)
        results.emplace_back(raw[i], isOwned[i]);
      return std::move(results);
    }

    std::vector<tj_result> raw;
    std::vector<bool> isOwned;
    std::vector<Result> results;
  };

  struct Pending {
    std::shared_ptr<tj_graph> graph;
    Outputs outputs;
    std::promise<std::vector<Result>> promise;
  };

  static void finish(void *user, tj_status status) {
    const std::unique_ptr<Pending> pending(static_cast<Pending *>(user));
    try {
      check(status);
      pending->promise.set_value(pending->outputs.adopt());
    } catch (...) {
      pending->promise.set_exception(std::current_exception());
    }
  }

  template <typename Create, typename... Arguments> static Graph make(Create create, Arguments... arguments) {
    tj_graph *made = nullptr;
    check(create(arguments..., &made));
    return Graph(made);
  }

  static std::vector<tj_tensor> viewsOf(const std::vector<Tensor> &tensors) {
    std::vector<tj_tensor> views;
    views.reserve(tensors.size());
    for (const Tensor &tensor : tensors)
      views.push_back(tensor.view());
    return views;
  }

  explicit Graph(tj_graph *graph) : handle(graph, tj_graph_destroy) {}

  std::shared_ptr<tj_graph> handle;
};

} // namespace tracejit

#endif
