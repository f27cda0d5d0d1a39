#include "compiler/ops/determinant.h"

#include "compiler/import/onnx/registry.h"

namespace isorun::compiler::import::onnx {
namespace {

Outputs det(NodeContext& node) { return ops::determinant(node.builder, node.input(0)); }

}  // namespace

void add_determinant_operators(Registry& registry) { registry.add("Det", 11, det); }

}  // namespace isorun::compiler::import::onnx
