#include "compiler/import/onnx/registry.h"
#include "compiler/ops/movement.h"

namespace isorun::compiler::import::onnx {
namespace {

enum class PixelFormat : uint8_t { Rgb, Bgr, Gray };

Outputs image_decoder(NodeContext& node) {
  const Tensor& file = node.input(0);
  ops::require_type(file, DType::U8, "the encoded image");
  ops::require_rank(file, 1, "the encoded image");
  const auto format = node.choice<PixelFormat>(
      "pixel_format", {{"RGB", PixelFormat::Rgb}, {"BGR", PixelFormat::Bgr}, {"Grayscale", PixelFormat::Gray}});
  const bool is_gray = format == PixelFormat::Gray;
  const Tensor image = node.builder.host_call("image_decode", {is_gray ? "gray" : "rgb"}, {file},
                                              {{DType::U8, {Expr(), Expr(), is_gray ? 1 : 3}}})[0];
  return format == PixelFormat::Bgr ? ops::reverse(node.builder, image, 2) : image;
}

}  // namespace

void add_image_operators(Registry& registry) { registry.add("ImageDecoder", 20, image_decoder); }

}  // namespace isorun::compiler::import::onnx
