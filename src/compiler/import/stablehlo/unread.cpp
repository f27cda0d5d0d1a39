#include "compiler/import/stablehlo/unread.h"

#include "compiler/import/common/errors.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// Words with spaces between.
constexpr std::string_view kHarmless =
    // Hints on speed or precision, and promises about the data. Results are computed in at least F32, and sorts are
    // stable.
    "precision precision_config algorithm result_accuracy indices_are_sorted unique_indices is_stable "
    "known_expanding_dimensions known_nonexpanding_dimensions no_inline "
    // They repeat what the types say.
    "compare_type slice_sizes indices_of_shape_operands "
    // How XLA would lay a result out in memory, which TensorFlow's exports carry.
    "result_layout xla_shape "
    // A composite is its decomposition.
    "name version composite_attributes "
    // How a custom call would be linked.
    "api_version backend_config has_side_effect operand_layouts result_layouts output_operand_aliases";

}  // namespace

void require_all_read(const Operation& op) {
  for (const Attribute& attribute : op.attributes.items) {
    // MLIR lets any tool discard an attribute whose name has a dialect's prefix, such as mhlo.sharding.
    const bool is_discardable = attribute.name.find('.') != std::string::npos;
    if (attribute.is_read || is_discardable || has_word(kHarmless, attribute.name)) continue;
    user_error("attribute {} is unknown to this operator", attribute.name);
  }
}

}  // namespace isorun::compiler::import::stablehlo
