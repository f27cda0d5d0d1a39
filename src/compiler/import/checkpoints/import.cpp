#include "compiler/import/checkpoints/import.h"

#include "compiler/import/checkpoints/decoder.h"
#include "compiler/import/checkpoints/gguf.h"
#include "compiler/import/checkpoints/gguf_file.h"
#include "compiler/import/checkpoints/hugging_face.h"
#include "compiler/import/common/errors.h"
#include "compiler/import/common/input_shapes.h"

namespace isorun::compiler::import {
namespace checkpoints {
namespace {

Checkpoint read_checkpoint(const Bytes& model, const Options& options) {
  Checkpoint checkpoint = is_gguf(model) ? read_gguf(model, options) : read_hugging_face(model, options);
  split_joined_weights(checkpoint);
  return checkpoint;
}

void add_main_entry(tensor::Program& program, const Options& options, Decoder& decoder) {
  tensor::Function function{"main"};
  tensor::Builder b(function);
  const tensor::Shape shape =
      InputShapes(options, b, false).shape_of("input_ids", {{{.name = "batch"}, {.name = "sequence"}}});
  const tensor::Tensor tokens = b.input({"input_ids", {"batch", "sequence"}}, DType::I64, shape);
  b.output({"logits", {"batch", "sequence", ""}}, decoder.all_logits(b, tokens));
  program.functions.push_back(std::move(function));
}

tensor::Program import_model(const Bytes& model, const Options& options) {
  const Checkpoint checkpoint = read_checkpoint(model, options);
  check_options(options, {"input_ids"}, {"batch", "sequence", "context"});
  Weights weights(checkpoint, options);
  tensor::Program program{.metadata = {{"format", checkpoint.format}, {"graph", checkpoint.config.architecture}},
                          .parameters = weights.parameters()};
  Decoder decoder(checkpoint.config, weights, options, program.origins);
  if (options.entries != Entries::Generate) add_main_entry(program, options, decoder);
  if (options.entries != Entries::Main) {
    add_generate_entry(program, options, decoder.traits(),
                       [&](tensor::Builder& b, const DecoderStep& step) { return decoder.step(b, step); });
  }
  weights.require_all_used();
  return program;
}

std::optional<Outline> outline_model(const Bytes& model, const Options& options) {
  const Checkpoint checkpoint = read_checkpoint(model, options);
  const Weights weights(checkpoint, options);
  if (weights.parameters().empty()) return std::nullopt;
  return Outline{weights.hash(), weights.parameters()};
}

}  // namespace
}  // namespace checkpoints

bool is_checkpoint(const Bytes& model) { return checkpoints::is_gguf(model) || checkpoints::is_config_json(model); }

tensor::Program import_checkpoint(const Bytes& model, const Options& options) {
  return naming_the_file(options.path, [&] { return checkpoints::import_model(model, options); });
}

std::optional<Outline> outline_checkpoint(const Bytes& model, const Options& options) {
  return naming_the_file(options.path, [&] { return checkpoints::outline_model(model, options); });
}

}  // namespace isorun::compiler::import
