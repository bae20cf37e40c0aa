/* Classifies handwritten digits with the file that examples/digits.py writes.
 *
 *   cc classify.c $(pkg-config --cflags --libs tracejit) -o classify
 *   ./classify digits.tj < images.txt
 *
 * An image is 64 numbers from 0 to 16, row by row. A digit is printed for each. */
#include <stdio.h>
#include <tracejit/runtime.h>

enum { kSide = 8, kPixels = kSide * kSide, kMaxBatch = 32 };

/* Gives how many numbers there were, up to `count`. */
static int readNumbers(float *numbers, int count) {
  int found = 0;
  /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion,cert-err34-c) */
  while (found < count && scanf("%f", &numbers[found]) == 1)
    ++found;
  return found;
}

static tj_status classify(const tj_graph *graph, float *images, int count) {
  const int64_t shape[] = {count, kSide, kSide};
  const tj_tensor input = {.data = images, .dtype = TJ_F32, .rank = 3, .shape = shape};
  /* Without a buffer, the runtime would give memory of its own, for `tj_free`. */
  _Alignas(64) int32_t digits[kMaxBatch];
  const tj_buffer buffer = {digits, sizeof digits};
  const tj_run_options options = {.buffers = &buffer};
  tj_result result;
  const tj_status status = tj_run(graph, &input, 1, &result, 1, &options);
  for (int i = 0; status == TJ_OK && i < count; ++i)
    printf("%d\n", digits[i]);
  return status;
}

static int fail(const char *message) {
  fprintf(stderr, "classify: %s\n", message);
  return 1;
}

static int classifyAll(const tj_graph *graph) {
  const tj_graph_info *info = tj_graph_get_info(graph);
  if (info->num_outputs != 1 || info->outputs[0].dtype != TJ_I32 || info->outputs[0].rank != 1)
    return fail("the graph does not give one i32 for each image");
  float images[kMaxBatch * kPixels];
  int found = 0;
  do {
    found = readNumbers(images, kMaxBatch * kPixels);
    if (found >= kPixels && classify(graph, images, found / kPixels) != TJ_OK)
      return fail(tj_last_error());
  } while (found == kMaxBatch * kPixels);
  return found % kPixels == 0 && feof(stdin) ? 0 : fail("an image is 64 numbers");
}

int main(int argc, char **argv) {
  if (argc != 2)
    return fail("usage: classify digits.tj < images.txt");
  tj_graph *graph = NULL;
  if (tj_graph_load(argv[1], &graph) != TJ_OK)
    return fail(tj_last_error());
  const int status = classifyAll(graph);
  tj_graph_destroy(graph);
  return status;
}
