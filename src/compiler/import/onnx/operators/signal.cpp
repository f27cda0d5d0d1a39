#include "compiler/import/onnx/registry.h"
#include "compiler/ops/fourier.h"
#include "compiler/ops/reshape.h"
#include "compiler/ops/spectral.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs dft(NodeContext& node) {
  const Tensor& x = node.input(0);
  ops::require_min_rank(x, 2, "the input");
  const Expr given = node.opset() < 20 ? Expr(node.integer("axis", 1)) : node.has_input(2) ? node.read_int(2) : -2;
  const Expr axis = ops::normalize_axes(node.builder, {given}, x.rank())[0];
  ops::Transform how{ops::pick(x.shape, axis), node.flag("inverse"), node.flag("onesided")};
  if (how.inverse && how.one_sided) how.length = (how.length - 1) * 2;
  if (node.has_input(1)) how.length = node.read_int(1);
  return ops::fourier(node.builder, x, axis, how);
}

Outputs stft(NodeContext& node) {
  // Exporters leave out the last dimension of a real signal.
  const Tensor x = node.input(0).rank() == 2 ? ops::unsqueeze(node.builder, node.input(0), {2}) : node.input(0);
  ops::require_rank(x, 3, "the signal");
  const Expr length = node.has_input(3) ? node.read_int(3) : node.has_input(2) ? node.input(2).elements() : x.shape[1];
  return ops::short_time_fourier(node.builder, x, node.read_int(1), node.optional_input(2),
                                 {.length = length, .one_sided = node.flag("onesided", true)});
}

Tensor window(const NodeContext& node, const std::vector<double>& terms) {
  return ops::cosine_window(node.builder, node.type("output_datatype", DType::F32), node.read_int(0), terms,
                            node.flag("periodic", true));
}

Outputs hann_window(NodeContext& node) { return window(node, {0.5, -0.5}); }

Outputs hamming_window(NodeContext& node) {
  if (node.opset() < 29) return window(node, {25.0 / 46, -21.0 / 46});
  return window(node, {node.real("alpha", 0.54f), -node.real("beta", 0.46f)});
}

Outputs blackman_window(NodeContext& node) { return window(node, {0.42, -0.5, 0.08}); }

Outputs mel_weight_matrix(NodeContext& node) {
  const Expr bands = node.read_int(0);
  const Expr length = node.read_int(1);
  const Exprs hertz{node.scalar(2), node.scalar(3), node.scalar(4)};
  return ops::mel_weights(node.builder, node.type("output_datatype", DType::F32), bands, length, hertz[0], hertz[1],
                          hertz[2]);
}

}  // namespace

void add_signal_operators(Registry& registry) {
  registry.add("DFT", 17, dft);
  registry.add("STFT", 17, stft);
  registry.add("HannWindow", 17, hann_window);
  registry.add("HammingWindow", 17, hamming_window);
  registry.add("BlackmanWindow", 17, blackman_window);
  registry.add("MelWeightMatrix", 17, mel_weight_matrix);
}

}  // namespace isorun::compiler::import::onnx
