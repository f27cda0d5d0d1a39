/* Firmware for 32-bit RISC-V that holds a module and its one input, runs it, and prints the output's bytes. The input's
 * file has the elements alone, and the module has fixed sizes. docs/devices/targets.md says how to build and boot it. */

#include <isorun/isorun.h>
#include <stdio.h>
#include <stdlib.h>

#define EMBED(name, file)                                                                                     \
  __asm__(".pushsection .rodata\n.balign 64\n" #name ":\n.incbin \"" file "\"\n" #name "_end:\n.popsection"); \
  extern const char name[], name##_end[]

EMBED(module, "model.isorun");
EMBED(elements, "input.bin");

static void check(isorun_status status) {
  if (status == ISORUN_OK) return;
  printf("firmware: %s\n", isorun_last_error());
  exit(status);
}

int main(void) {
  isorun_model* model = NULL;
  isorun_session* session = NULL;
  check(isorun_model_from_bytes(module, module_end - module, "model.isorun", &model));
  check(isorun_session_create(model, NULL, &session));

  const isorun_port* port = isorun_session_input(session, 0);
  isorun_tensor* input = NULL;
  check(isorun_tensor_wrap(isorun_port_type(port), isorun_port_shape(port), isorun_port_rank(port), elements,
                           elements_end - elements, "cpu", &input));

  const char* names[] = {isorun_port_name(port)};
  const isorun_tensor* inputs[] = {input};
  isorun_tensor* output = NULL;
  check(isorun_session_run(session, names, inputs, 1, &output, 1));

  const unsigned char* bytes = isorun_tensor_data(output);
  for (size_t i = 0; i < isorun_tensor_byte_size(output); ++i) printf("%02x", bytes[i]);
  printf("\n");
  return 0;
}
