/* Runs a compiled module with the runtime alone. The module takes one row of floats and gives floats.
 *
 *     isorun compile model.onnx -o model.isorun
 *     embed model.isorun 1.5 2 */

#include <isorun/isorun.h>
#include <stdio.h>
#include <stdlib.h>

static void check(isorun_status status) {
  if (status == ISORUN_OK) return;
  fprintf(stderr, "embed: %s\n", isorun_last_error());
  exit(status);
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: embed MODULE.isorun NUMBER...\n");
    return 2;
  }
  isorun_model* model = NULL;
  isorun_session* session = NULL;
  check(isorun_model_from_file(argv[1], &model));
  check(isorun_session_create(model, NULL, &session));
  if (isorun_session_input_count(session) != 1 || isorun_session_output_count(session) != 1 ||
      isorun_port_type(isorun_session_output(session, 0)) != ISORUN_F32) {
    fprintf(stderr, "embed: the module must have one input and one f32 output\n");
    return 2;
  }

  const int count = argc - 2;
  float row[count];
  for (int i = 0; i < count; ++i) row[i] = strtof(argv[i + 2], NULL);
  const int64_t shape[] = {1, count};
  isorun_tensor* input = NULL;
  check(isorun_tensor_wrap(ISORUN_F32, shape, 2, row, sizeof row, "cpu", &input));

  const char* names[] = {isorun_port_name(isorun_session_input(session, 0))};
  const isorun_tensor* inputs[] = {input};
  isorun_tensor* output = NULL;
  check(isorun_session_run(session, names, inputs, 1, &output, 1));

  const float* results = isorun_tensor_data(output);
  for (size_t i = 0; i < isorun_tensor_byte_size(output) / sizeof(float); ++i) printf("%g\n", results[i]);

  isorun_tensor_free(output);
  isorun_tensor_free(input);
  isorun_session_free(session);
  isorun_model_free(model);
  return 0;
}
