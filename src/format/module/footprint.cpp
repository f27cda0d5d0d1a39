#include "format/module/footprint.h"

namespace isorun::module {

uint64_t weight_bytes(const Module& module) {
  uint64_t bytes = 0;
  for (const Weight& weight : module.weights) bytes += weight.size;
  return bytes;
}

uint64_t embedded_weight_bytes(const Module& module) {
  uint64_t bytes = 0;
  for (const Weight& weight : module.weights) bytes += weight.source == Weight::Source::Embedded ? weight.size : 0;
  return bytes;
}

uint64_t code_bytes(const Executable& executable) {
  uint64_t bytes = 0;
  for (const Bytes& image : executable.code.images) bytes += image.size();
  return bytes;
}

}  // namespace isorun::module
