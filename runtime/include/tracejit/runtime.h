/* The C API of libtracejit_runtime: load a graph file, and run it.
 *
 *   tj_graph *graph;
 *   if (tj_graph_load("model.tj", &graph) != TJ_OK)
 *     puts(tj_last_error());
 *   int64_t shape[] = {2, 784};
 *   tj_tensor x = {data, TJ_F32, 2, shape, NULL, TJ_HOST};
 *   tj_result y;
 *   if (tj_run(graph, &x, 1, &y, 1, NULL) == TJ_OK)
 *     tj_free(y.data);
 *   tj_graph_destroy(graph);
 *
 * No function throws, aborts or prints. A graph never changes once made, so any number of threads may use it at once.
 * A graph file holds machine code: trust it as you would a shared library. */
#ifndef TRACEJIT_RUNTIME_H
#define TRACEJIT_RUNTIME_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TJ_API __attribute__((visibility("default")))
#define TJ_MAX_RANK 16

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum tj_status {
  TJ_OK = 0,
  TJ_ERROR_USAGE,         /* A null pointer, a wrong count or device, or weights that were never bound. */
  TJ_ERROR_DTYPE,         /* An argument has the wrong element type. */
  TJ_ERROR_SHAPE,         /* An argument has the wrong rank or size, or a size is outside its declared range. */
  TJ_ERROR_LAYOUT,        /* An argument has strides or an alignment that the graph cannot take. */
  TJ_ERROR_CONDITION,     /* A condition on sizes, recorded with the graph, does not hold. */
  TJ_ERROR_INDEX,         /* An index in the data is out of range. */
  TJ_ERROR_OVERFLOW,      /* A size does not fit in 64 bits, or an integer in its type. */
  TJ_ERROR_OUT_OF_MEMORY, /* An allocation failed. */
  TJ_ERROR_INTERRUPTED,   /* `should_stop` asked for it. */
  TJ_ERROR_IO,            /* A file could not be read or written; `errno` is set. */
  TJ_ERROR_FOREIGN_FILE,  /* The bytes are not a graph file, or not a timing cache. */
  TJ_ERROR_TRUNCATED,     /* The file ends early. */
  TJ_ERROR_CORRUPT,       /* A checksum, index or range in the file is wrong. */
  TJ_ERROR_VERSION,       /* The file's format or kernel ABI is not this runtime's. */
  TJ_ERROR_UNSUPPORTED,   /* The file's code needs a CPU or GPU feature, or a library, that this machine lacks. */
  TJ_ERROR_ASSERTION,     /* An assertion of the graph's author does not hold. */
  TJ_ERROR_VALUE,         /* The data holds a value that an op does not take, such as a negative count. */
  TJ_ERROR_ZERO_DIVISION, /* An op that refuses to divide by zero was asked to. */
  TJ_ERROR_DEVICE,        /* There is no such GPU or no driver, or the driver has failed. */
  TJ_ERROR_CUSTOM_CALL    /* The function of a custom op has failed. */
} tj_status;

/* What went wrong in the latest failed call on this thread. Valid until the thread's next failure. */
TJ_API const char *tj_last_error(void);

/* ---- Devices ---- */

/* Where memory is: `TJ_HOST`, or `TJ_GPU(n)` for the CUDA device with the ordinal n, in its primary context. */
typedef int32_t tj_device;
#define TJ_HOST 0
#define TJ_GPU(ordinal) ((ordinal) + 1)

/* A `CUstream` or `cudaStream_t` of that context. NULL is the legacy default stream. It may not be capturing. */
typedef void *tj_stream;

/* 0 without a CUDA driver, and `tj_last_error` then says why. */
TJ_API int32_t tj_get_gpu_count(void);
/* Waits for the work in a GPU's stream, and reports its faults. Does nothing for `TJ_HOST`. */
TJ_API tj_status tj_synchronize(tj_device device, tj_stream stream);
/* Makes what is put into `waiter` from now on wait for what is in `stream` now. The caller does not wait. */
TJ_API tj_status tj_stream_wait(tj_device device, tj_stream waiter, tj_stream stream);

/* How many branches a call's CUDA graph may have beside its first, for launches that share no memory that is written.
 * They all start after the work in the call's stream, and end before its later work. For the whole process; at first 0.
 */
#define TJ_MAX_AUXILIARY_STREAMS 15
TJ_API tj_status tj_set_auxiliary_streams(int32_t count);
TJ_API int32_t tj_get_auxiliary_streams(void);

/* ---- Tensors ---- */

/* A bool is one byte, and any but 0 reads as true. */
typedef enum tj_dtype {
  TJ_BOOL = 0,
  TJ_I8,
  TJ_I16,
  TJ_I32,
  TJ_I64,
  TJ_U8,
  TJ_U16,
  TJ_U32,
  TJ_U64,
  TJ_F16,
  TJ_F32,
  TJ_F64,
  TJ_C64, /* A pair of f32: the real part, then the imaginary one. */
  TJ_C128,
  TJ_BF16 /* The upper half of an f32. */
} tj_dtype;

/* "bool", "i8", "f32" and so on; NULL for a number that is no type. */
TJ_API const char *tj_dtype_name(int32_t dtype);
/* Bytes per element; 0 for a number that is no type. */
TJ_API size_t tj_dtype_size(int32_t dtype);

/* A view of the caller's memory. */
typedef struct tj_tensor {
  void *data;    /* The element at index (0, 0, ...). May be NULL if there are no elements. */
  int32_t dtype; /* A `tj_dtype`. */
  int32_t rank;
  const int64_t *shape;   /* `rank` sizes. */
  const int64_t *strides; /* `rank` strides in elements, of either sign; NULL for dense row-major. */
  tj_device device;       /* Of `data`. */
} tj_tensor;

/* Copies the elements between two tensors of one type and shape, in any layouts and on any devices. They may not
 * overlap. On a GPU it is ordered in `stream`, which must be NULL between two GPUs; the host's side is done on return.
 */
TJ_API tj_status tj_copy(const tj_tensor *to, const tj_tensor *from, tj_stream stream);

/* A dense row-major array that the caller owns. */
typedef struct tj_result {
  void *data; /* Never NULL, even when empty. Release it with `tj_free`, or on a GPU with `tj_device_free`. */
  int32_t dtype;
  int32_t rank;
  int64_t shape[TJ_MAX_RANK];
  tj_device device;
} tj_result;

/* ---- Memory ---- */

/* Uninitialized, 64-byte aligned memory from the pool that results come from; NULL if there is none. Freed blocks are
 * reused, so a steady stream of calls takes no page faults. */
TJ_API void *tj_alloc(size_t bytes);
/* Releases a result's data or a block from `tj_alloc`: on any thread, also after its graph is gone. Takes NULL. */
TJ_API void tj_free(void *data);

typedef struct tj_pool_stats {
  size_t live_bytes;           /* Handed out and not yet freed. */
  size_t retained_bytes;       /* Freed, and kept for reuse. */
  uint64_t system_allocations; /* How often the pool has had to ask the system for memory. */
} tj_pool_stats;

TJ_API tj_pool_stats tj_pool_get_stats(void);
/* Returns the retained blocks to the system, those of GPUs too. */
TJ_API void tj_pool_trim(void);

/* The same on any device. A GPU's block is 256-byte aligned and belongs to `stream`: it may be freed while work in that
 * stream still uses it, but other streams must have finished with it, or `stream` must wait for them. */
TJ_API tj_status tj_device_alloc(tj_device device, size_t bytes, tj_stream stream, void **data);
TJ_API void tj_device_free(tj_device device, void *data);
TJ_API tj_pool_stats tj_device_get_stats(tj_device device);

/* Takes the place of a pool. Any thread may call it, with a GPU's context current. */
typedef struct tj_allocator {
  /* Gives memory for work in `stream`, 64-byte aligned on the host and 256 on a GPU; or NULL. `bytes` is never 0. */
  void *(*allocate)(void *user, tj_device device, size_t bytes, tj_stream stream);
  /* Work in the stream that the block was allocated for may still be using it. */
  void (*release)(void *user, tj_device device, void *data, tj_stream stream);
  void *user;
} tj_allocator;

/* These copy `allocator`; NULL restores the pools. A block always goes back to where it came from, and a thread may
 * keep a little working memory until it ends. The host's serves results, arenas, scratch and copied weights, but not
 * the small tables that describe a graph. */
TJ_API tj_status tj_set_host_allocator(const tj_allocator *allocator);
TJ_API tj_status tj_set_gpu_allocator(const tj_allocator *allocator);

/* ---- Graphs ---- */

typedef struct tj_graph tj_graph;

/* Start it as all zeros, and give a path or bytes. */
typedef struct tj_load_options {
  /* The file is mapped. It may then be removed or replaced by a rename, but not changed in place. */
  const char *path;
  const void *bytes;
  size_t size;
  /* Which of the file's code to run, such as "avx2" or "cuda". By default, the best that this machine can. */
  const char *target;
  /* The bytes are not copied. They must be 64-byte aligned, and outlive the graph and those made from it. */
  int32_t borrows_bytes;
  /* Reads all weights for their checksums, which is otherwise done only in a file of up to 16 MB. */
  int32_t verifies_weights;
  void *reserved[4];
} tj_load_options;

/* Verifies the file's structure and code. Code for a GPU needs no driver until it is run. */
TJ_API tj_status tj_graph_open(const tj_load_options *options, tj_graph **graph);
/* Short for the same with only a path, or only bytes. */
TJ_API tj_status tj_graph_load(const char *path, tj_graph **graph);
TJ_API tj_status tj_graph_load_memory(const void *bytes, size_t size, tj_graph **graph);
/* No call on this graph may be in progress. Its results, and graphs made from it, stay valid. Takes NULL. */
TJ_API void tj_graph_destroy(tj_graph *graph);
/* Nonzero if the bytes begin as a graph file does. 8 are enough. */
TJ_API int tj_is_graph_file(const void *bytes, size_t size);

typedef struct tj_tensor_info {
  const char *name; /* May be empty. */
  int32_t dtype;
  int32_t rank;
  const int64_t *shape;          /* -1 for a size that is known only in a call. */
  const char *const *size_names; /* Each size as text: "784", "batch" or "2*n + 1". */
  int32_t is_written;            /* An input that a call changes in place. */
  int32_t is_borrowed;           /* A weight that calls read. The others are read only while they are bound. */
} tj_tensor_info;

/* A place in the plan where a kernel is called. */
typedef struct tj_launch_info {
  const char *label;    /* The ops that it computes, such as "matmul, add, tanh". */
  const char *location; /* Such as "model.py:12"; may be empty. */
  size_t kernel;        /* Launches of the same code have the same number. */
} tj_launch_info;

/* The values that a dynamic size may take, and the one that the code is tuned for. */
typedef struct tj_range {
  const char *name;
  int64_t min;
  int64_t opt;
  int64_t max;
} tj_range;

typedef struct tj_profile_info {
  const tj_range *ranges; /* One for each dynamic size of the inputs. */
  size_t num_ranges;
} tj_profile_info;

/* A later release may add fields at its end. */
typedef struct tj_graph_info {
  const tj_tensor_info *inputs; /* The arguments of `tj_run`. */
  size_t num_inputs;
  const tj_tensor_info *outputs; /* The results of `tj_run`. */
  size_t num_outputs;
  const tj_tensor_info
      *weights; /* Those that can be bound or refitted. A saved file has none, unless it is refittable. */
  size_t num_weights;
  size_t num_kernels;  /* Distinct pieces of code that a call may run. */
  size_t num_launches; /* Launches in the plans of all profiles; one inside a loop counts once. */
  const char *target;  /* Of the code that was picked, such as "avx2", "avx512-vnni" or "cuda". */
  const char *listing; /* The graph's operators and the user's metadata, as JSON; may be empty. */
  const tj_launch_info *launches;
  const tj_profile_info *profiles; /* A call takes the first whose ranges hold its sizes. There is at least one. */
  size_t num_profiles;
  int32_t is_refittable;
} tj_graph_info;

/* Valid as long as the graph. */
TJ_API const tj_graph_info *tj_graph_get_info(const tj_graph *graph);
/* The bytes of temporaries that a call plans for. If they depend on sizes: in the latest call, or 0 before any. */
TJ_API size_t tj_graph_arena_bytes(const tj_graph *graph);

/* Makes a new graph that shares the code of `graph` and has these weights, and computes all that depends only on them
 * (packing, folding). A file straight from the compiler has no weights, and runs only once bound. When a weight
 * changes, bind again, from either graph, and destroy the old one. Weights are dense. Those with `is_borrowed` must
 * outlive `*bound`.
 *
 * A graph for a GPU puts that work off until its first call there, when it also copies the host's weights over. Weights
 * that are on a GPU are used in place, and the graph then runs on that one. */
TJ_API tj_status tj_graph_bind(const tj_graph *graph, const tj_tensor *weights, size_t num_weights, tj_graph **bound);

typedef struct tj_named_tensor {
  const char *name;
  tj_tensor tensor; /* In any layout. One on a GPU must be ready in the default stream. */
} tj_named_tensor;

/* Makes a new graph like `graph`, which must be refittable, with copies of these weights in place of those of the same
 * names. All that was folded or packed from them is computed again. `graph` stays as it is, also on failure. */
TJ_API tj_status tj_graph_refit(const tj_graph *graph, const tj_named_tensor *weights, size_t num_weights,
                                tj_graph **refitted);

/* Gives the type and shape that each result would have for such inputs, whose data may be NULL. A size that depends on
 * data is -1. No result is allocated. It fails as `tj_run` would for inputs of the wrong type or shape. */
TJ_API tj_status tj_graph_output_shapes(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs,
                                        tj_result *outputs, size_t num_outputs);

/* Writes a file that holds the graph and its weights. A failure leaves what was at `path` as it was. */
TJ_API tj_status tj_graph_save(const tj_graph *graph, const char *path);
/* Takes the next `size` bytes. Returns 0 on success; anything else stops the save with `TJ_ERROR_IO`. */
typedef int (*tj_write_fn)(void *user, const void *bytes, size_t size);
/* Passes the same bytes to `write`, in order. */
TJ_API tj_status tj_graph_write(const tj_graph *graph, tj_write_fn write, void *user);

/* ---- Random numbers ---- */

/* Each random op of a call takes the next key of a generator, and computes its numbers from that key alone. Start one
 * as `{seed, 0}`. */
typedef struct tj_generator {
  uint64_t seed;
  uint64_t draws; /* How many keys it has given. */
} tj_generator;

/* Restarts the process's generator, which any thread may use. Its first seed comes from the system. */
TJ_API void tj_set_seed(uint64_t seed);
/* The next key of `generator`, or of the process's for NULL. `tj_run` calls this itself. */
TJ_API uint64_t tj_draw_key(tj_generator *generator);

/* ---- Calls ---- */

/* Working memory (the arena and the table of sizes) for one call at a time, of any graph. It grows as needed. */
typedef struct tj_context tj_context;

TJ_API tj_status tj_context_create(tj_context **context);
/* Waits for its asynchronous calls, so none of their callbacks may call it. Takes NULL. */
TJ_API void tj_context_destroy(tj_context *context);

/* Room for a result, on the device that the results go to. */
typedef struct tj_buffer {
  void *data;
  size_t bytes;
} tj_buffer;

/* Start it as all zeros. The callbacks run on the calling thread, between kernels. */
typedef struct tj_run_options {
  /* By default each thread has its own. */
  tj_context *context;
  /* Called at most once, before the work that takes the call past about 10 microseconds: the place to let go of an
   * interpreter's lock. A cheap call never reaches it. */
  void (*on_long_call)(void *user);
  /* Asked about every 50 ms while a loop runs. Nonzero ends the call with `TJ_ERROR_INTERRUPTED`. */
  int (*should_stop)(void *user);
  /* To profile: called after each kernel, with its place in the graph's `launches`, its start on CLOCK_MONOTONIC and
   * its time, both in nanoseconds. A GPU then waits for each kernel, and times it by its own clock. */
  void (*on_launch)(void *user, size_t launch, uint64_t start, uint64_t duration);
  void *user;
  /* One for each output. A result whose buffer is not NULL is left there, and is not to be freed; the call fails if it
   * does not fit. Buffers may not overlap each other. One costs a copy if it overlaps an input, or is less aligned than
   * the device's own blocks. After a failure they hold anything. */
  const tj_buffer *buffers;
  /* For this call alone. By default random ops draw from the process's generator. */
  tj_generator *generator;
  /* A GPU to run on and to leave the results on, even if no input is there. */
  tj_device device;
  /* For this call alone, in place of `tj_get_num_threads`. */
  int32_t num_threads;
  /* Orders all of the call's work on a GPU. */
  tj_stream stream;
  void *reserved[4];
} tj_run_options;

/* Runs the graph. `options` may be NULL. On failure there are no results to release. If data is the cause, an input
 * with `is_written` holds what was written to it before the op that failed.
 *
 * Arguments are read in place, and need only their element's alignment. The exception is an input that was compiled as
 * dense and is not written: given in any other layout, it is first copied. Strides are ignored on axes of size 1 and
 * in empty arrays. No argument may overlap one that is written.
 *
 * A graph for a GPU takes tensors on one GPU and on the host, in any mix; the host's are copied over, and back if they
 * are written. If an input or `options` names the GPU, the results stay there, and the call may return before its work
 * in the stream is done. Otherwise it runs on the first GPU, and the results come to the host. */
TJ_API tj_status tj_run(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs, tj_result *outputs,
                        size_t num_outputs, const tj_run_options *options);

/* Gets the options' `user`. On failure, `tj_last_error` has the message. */
typedef void (*tj_done_fn)(void *user, tj_status status);

/* Returns at once. The options' context, which there must be, has a thread that makes its calls in order, and calls
 * `done`, unless that is NULL, after each. Until then the graph, the inputs' data, the buffers' data, the generator and
 * `outputs` must stay, and the context may serve no `tj_run`. All else is copied. A child of `fork` may not use a
 * context that its parent has used in this way. */
TJ_API tj_status tj_run_async(const tj_graph *graph, const tj_tensor *inputs, size_t num_inputs, tj_result *outputs,
                              size_t num_outputs, const tj_run_options *options, tj_done_fn done);
/* Waits for the context's calls and their callbacks. Reports the first that has failed since the last wait. */
TJ_API tj_status tj_context_wait(tj_context *context);

/* ---- Custom ops ---- */

/* An attribute has `count` integers or `count` floats, or else it is text. A bool or a `tj_dtype` is an integer. */
typedef struct tj_attribute {
  const char *name;
  size_t count;
  const int64_t *ints;  /* NULL if it has none. */
  const double *floats; /* NULL if it has none. */
  const char *text;     /* UTF-8; empty for numbers. */
} tj_attribute;

#define TJ_MAX_ERROR 512

/* Nothing in it outlives the call. The tensors are dense and on `device`, and no output overlaps another tensor. */
typedef struct tj_call {
  const tj_tensor *inputs; /* They may not be written. */
  size_t num_inputs;
  const tj_tensor *outputs; /* Allocated, for the function to fill. */
  size_t num_outputs;
  const tj_attribute *attributes;
  size_t num_attributes;
  tj_device device; /* `TJ_HOST`, but for an op's GPU function. That device's context is then current. */
  tj_stream stream; /* A GPU function puts its work here, and need not wait for it. */
  char *error;      /* Room for `TJ_MAX_ERROR` bytes. */
} tj_call;

/* What a shared library exports for a custom op; it need not link to the runtime. It runs on the thread that called
 * `tj_run`, so perhaps on several at once. It returns 0, or writes a message to `error` and returns anything else,
 * which ends the run with `TJ_ERROR_CUSTOM_CALL`. It may not throw. */
typedef int (*tj_custom_fn)(const tj_call *call);

/* NULL if the op has none of that name. */
static inline const tj_attribute *tj_find_attribute(const tj_call *call, const char *name) {
  for (size_t i = 0; i < call->num_attributes; ++i)
    if (strcmp(call->attributes[i].name, name) == 0)
      return &call->attributes[i];
  return NULL;
}

/* ---- Tactics ---- */

/* Who may compute a matmul or a convolution on a GPU. A library is used only for a kind of product on which it has
 * matched the graph's own kernel, which therefore runs in any case where no library is allowed, found or right. If both
 * are allowed, they are timed when a kind first comes, and the faster one is used. */
typedef enum tj_tactic_source { TJ_TACTIC_GENERATED = 1, TJ_TACTIC_CUBLASLT = 2, TJ_TACTIC_CUDNN = 4 } tj_tactic_source;

/* A mask of at least one source, for the whole process. At first it has all. */
TJ_API tj_status tj_set_tactic_sources(uint32_t sources);
TJ_API uint32_t tj_get_tactic_sources(void);

/* The process keeps those times by GPU model, library version and kind of product. A failed save leaves what was at
 * `path` as it was. Loading merges a file's times with those that are known, and adds none if it fails. */
TJ_API tj_status tj_timing_cache_save(const char *path);
TJ_API tj_status tj_timing_cache_load(const char *path);
TJ_API void tj_timing_cache_clear(void);

/* ---- Threads ---- */

/* The most threads that a kernel uses, the caller included. At first: `TRACEJIT_NUM_THREADS` if set, else the cores
 * that the process may use, its quota included. Results do not depend on it. */
TJ_API int32_t tj_get_num_threads(void);
/* 0 restores the first value. */
TJ_API tj_status tj_set_num_threads(int32_t count);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */
#endif
