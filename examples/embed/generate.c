/* Continues a prompt of token ids with the runtime alone, and prints each new token as it comes.
 *
 *     isorun compile model.gguf --entry generate -t cpu -o model.isorun
 *     generate model.isorun 32 1 450 14744 338 */

#include <isorun/isorun.h>
#include <stdio.h>
#include <stdlib.h>

static void check(isorun_status status) {
  if (status == ISORUN_OK) return;
  fprintf(stderr, "generate: %s\n", isorun_last_error());
  exit(status);
}

int main(int argc, char** argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: generate MODULE.isorun MAX_TOKENS TOKEN...\n");
    return 2;
  }
  isorun_options* options = NULL;
  isorun_model* model = NULL;
  isorun_generator* generator = NULL;
  check(isorun_options_create(&options));
  check(isorun_options_set_device(options, "auto"));
  check(isorun_model_from_file(argv[1], &model));
  check(isorun_generator_create(model, options, 0, &generator));

  const size_t length = argc - 3;
  int32_t prompt[length];
  for (size_t i = 0; i < length; ++i) prompt[i] = (int32_t)strtol(argv[i + 3], NULL, 10);
  const int32_t* prompts[] = {prompt};
  const isorun_generation generation = {.size = sizeof generation,
                                        .prompt_count = 1,
                                        .prompts = prompts,
                                        .prompt_lengths = &length,
                                        .max_tokens = strtol(argv[2], NULL, 10)};
  check(isorun_generator_start(generator, &generation));

  for (;;) {
    int32_t token = 0;
    int is_over = 0;
    check(isorun_generator_next(generator, &token, 1, &is_over));
    if (is_over) break;
    printf("%d\n", (int)token);
    fflush(stdout);
  }

  isorun_generator_free(generator);
  isorun_model_free(model);
  isorun_options_free(options);
  return 0;
}
