/* Continues prompts with a file that `model.dump_generate` writes.
 *
 *   cc generate.c $(pkg-config --cflags --libs tracejit) -o generate
 *   echo 464 3139 286 4881 318 | ./generate gpt2.tj 20
 *
 * A prompt is a line of tokens. A line is printed for each of its sequences. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracejit/runtime.h>

enum { kMaxTokens = 4096, kMaxLine = 12 * kMaxTokens };
enum { kSequences, kScores, kLengths, kNumOutputs };

static int fail(const char *message) {
  fprintf(stderr, "generate: %s\n", message);
  return 1;
}

/* Gives how many tokens the line has, or -1 if it has anything else or too many. */
static int parseTokens(const char *line, int32_t *tokens) {
  for (int count = 0; count <= kMaxTokens; ++count) {
    char *end = NULL;
    const long token = strtol(line, &end, 10);
    if (end == line)
      return line[strspn(line, " \t\r\n")] ? -1 : count;
    if (count == kMaxTokens || token < 0 || token > INT32_MAX)
      break;
    tokens[count] = (int32_t)token;
    line = end;
  }
  return -1;
}

static tj_status generate(const tj_graph *graph, int32_t *tokens, int length, int32_t limit, int64_t seed) {
  int32_t mask[kMaxTokens];
  for (int i = 0; i < length; ++i)
    mask[i] = 1;
  const int64_t shape[] = {1, length};
  const tj_tensor inputs[] = {
      {.data = tokens, .dtype = TJ_I32, .rank = 2, .shape = shape},
      {.data = mask, .dtype = TJ_I32, .rank = 2, .shape = shape},
      {.data = &limit, .dtype = TJ_I32},
      {.data = &seed, .dtype = TJ_I64, .rank = 1, .shape = shape}, /* Only a file that samples takes it. */
  };
  tj_result results[kNumOutputs];
  const tj_status status = tj_run(graph, inputs, tj_graph_get_info(graph)->num_inputs, results, kNumOutputs, NULL);
  if (status != TJ_OK)
    return status;
  const int32_t *sequence = results[kSequences].data, *lengths = results[kLengths].data;
  for (int64_t row = 0; row < results[kSequences].shape[0]; ++row, sequence += results[kSequences].shape[1])
    for (int i = 0; i < lengths[row]; ++i)
      printf("%d%c", sequence[i], i + 1 < lengths[row] ? ' ' : '\n');
  for (int i = 0; i < kNumOutputs; ++i)
    tj_free(results[i].data);
  return TJ_OK;
}

static int generateAll(const tj_graph *graph, int32_t limit, int64_t seed) {
  const tj_graph_info *info = tj_graph_get_info(graph);
  if (info->num_inputs > 4 || info->num_outputs != kNumOutputs || strcmp(info->outputs[0].name, "sequences") != 0)
    return fail("the file is not from dump_generate, or has output_scores");
  char line[kMaxLine];
  int32_t tokens[kMaxTokens];
  while (fgets(line, sizeof line, stdin)) {
    const int length = parseTokens(line, tokens);
    if (length < 1)
      return fail("a prompt is a line of 1 to 4096 tokens");
    if (generate(graph, tokens, length, limit, seed) != TJ_OK)
      return fail(tj_last_error());
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc < 3 || argc > 4)
    return fail("usage: generate model.tj MAX_NEW_TOKENS [SEED] < prompts.txt");
  tj_graph *graph = NULL;
  if (tj_graph_load(argv[1], &graph) != TJ_OK)
    return fail(tj_last_error());
  const int status = generateAll(graph, (int32_t)strtol(argv[2], NULL, 10), argc > 3 ? strtoll(argv[3], NULL, 10) : 0);
  tj_graph_destroy(graph);
  return status;
}
