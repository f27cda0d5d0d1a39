#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/group/ir.h"

namespace isorun::compiler::group {
namespace {

std::string domain(const Exprs& axes) {
  return format("({})", join(axes, ", ", [](const Expr& axis) {
                  return format("{} < {}", to_string(axis), to_string(extents_of({&axis, 1})[0]));
                }));
}

std::string lines(const Stores& stores, std::string_view indent) {
  return join(stores, "", [&](const Store& store) {
    return format("{}%{}[{}] <- {}{}\n", indent, store.buffer, to_string(store.address), to_string(store.value),
                  store.condition.is_true() ? "" : " if " + to_string(store.condition));
  });
}

std::string lines(const Stage& stage) {
  const std::string fold = stage.values.empty()
                               ? ""
                               : format("    {} = {} from {} by {}\n", to_string(stage.results),
                                        to_string(stage.values), to_string(stage.init), to_string(stage.combine));
  return format("  stage {}\n{}{}", domain(stage.inner), fold, lines(stage.stores, "    "));
}

std::string lines(const Buffers& buffers) {
  std::string text;
  for (size_t i = 0; i < buffers.size(); ++i) {
    text += format("  %{}: {}[{}]{}\n", i, to_string(buffers[i].type), to_string(buffers[i].elements),
                   buffers[i].constant ? " constant" : "");
  }
  return text;
}

std::string heading(std::string_view name, const auto& group) {
  return format("{} {}\n{}", name, domain(group.axes), lines(group.buffers));
}

std::string print(const Rows& group) {
  return heading("rows", group) + join(group.stages, "", [](const Stage& stage) { return lines(stage); });
}

std::string print(const Contraction& group) {
  return format("{}  {} = sum {} of {} * {}{}\n{}", heading("contraction", group), to_string(group.accumulator),
                domain(group.inner), to_string(group.lhs), to_string(group.rhs), to_string(group.hints),
                lines(group.epilogue, "  "));
}

std::string print(const Attention& group) {
  return heading("attention", group) +
         format("  {} = sum {} of {} * {}{}\n", to_string(group.dot), domain(group.head_axes), to_string(group.query),
                to_string(group.key), group.may_round_to_tf32 ? " tf32" : "") +
         format("  {} = sum {} of softmax({}) * {}\n", to_string(group.output), domain({group.key_axis}),
                to_string(group.score), to_string(group.value)) +
         format("    or {} where the row sum {} is not positive\n", to_string(group.masked_output),
                to_string(group.row_sum)) +
         lines(group.epilogue, "  ");
}

std::string print(const Scan& group) { return heading("scan", group) + lines(group.stage); }

std::string print(const Sort& group) {
  return format("{}  {} = {} along {} by {}{}\n{}", heading("sort", group), to_string(group.results),
                to_string(group.values), domain({group.along}), to_string(group.before),
                group.kept == kMaxExtent ? "" : ", the first " + to_string(group.kept), lines(group.stores, "  "));
}

std::string print(const Scatter& group) {
  return format("{}  steps {} by {}\n{}", heading("scatter", group), domain(group.inner), to_string(group.combine),
                lines({group.update}, "    "));
}

std::string print(const Serial& group) {
  return format("{}  steps {}\n{}", heading("serial", group), domain(group.inner), lines(group.stores, "    "));
}

std::string print_links(const Group& group) {
  return lines(buffers_of(group)) + join(links_of(group), "", [](Group link) {
           buffers_of(link).clear();
           return "link " + to_string(link);
         });
}

std::string print(const Chain& group) { return "chain\n" + print_links(group); }
std::string print(const Cascade& group) { return "cascade\n" + print_links(group); }

}  // namespace

std::string to_string(const Group& group) {
  return std::visit([](const auto& kind) { return print(kind); }, group);
}

}  // namespace isorun::compiler::group
