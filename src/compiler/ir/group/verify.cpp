#include <algorithm>

#include "base/error.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/combiner.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/group/ir.h"

namespace isorun::compiler::group {
namespace {

/// A scope is the Axes and Variables that an expression may use.
class Verifier {
 public:
  explicit Verifier(const Group& group) : group_(group), buffers_(buffers_of(group)) {}

  void run() const {
    for (const Buffer& buffer : buffers_)
      require(buffer.elements.is_host_value(), "a buffer's size is not a host value");
    std::visit([&](const auto& kind) { check(kind); }, group_);
  }

 private:
  void require(bool condition, std::string_view fault) const {
    if (!condition) internal_error("invalid Group IR: {}\n{}", fault, to_string(group_));
  }

  const Buffer& buffer(int64_t id) const {
    require(id >= 0 && id < std::ssize(buffers_), "no such buffer");
    return buffers_[id];
  }

  void uses(const Exprs& exprs, const Exprs& scope) const {
    visit(exprs, [&](const Expr& e) {
      if (e.kind() == ExprKind::Axis || e.kind() == ExprKind::Variable) {
        require(std::ranges::count(scope, e) == 1, "an axis or variable is out of scope, or is defined twice");
      }
      if (e.kind() == ExprKind::Load) {
        require(e.position().size() == 1 && e.type() == buffer(e.id()).type, "a load is not one element of its buffer");
      }
      return !e.is_host_value();
    });
  }

  void stores(const Stores& list, const Exprs& scope, bool converts = false) const {
    for (const Store& store : list) {
      require(!buffer(store.buffer).constant, "a constant buffer is stored to");
      require(converts || store.value.type() == buffer(store.buffer).type, "a store has the wrong type");
      require(store.address.type() == DType::Index && store.condition.type() == DType::Bool, "a store is malformed");
      uses({store.address, store.value, store.condition}, scope);
    }
  }

  void combiner(const Exprs& exprs, const CombinerParameters& parameters, const Exprs& scope) const {
    uses(exprs, joined(joined(scope, parameters.first), parameters.second));
  }

  void fold(const Stage& stage, const Exprs& scope) const {
    for (const Exprs* tuple : {&stage.init, &stage.combine, &stage.results}) {
      require(types_of(*tuple) == types_of(stage.values), "the tuples of a fold differ in length or type");
    }
    uses(stage.values, joined(scope, stage.inner));
    uses(stage.init, scope);
    combiner(stage.combine, combiner_parameters(stage.values), scope);
  }

  void check(const Rows& group) const {
    Exprs scope = group.axes;
    for (const Stage& stage : group.stages) {
      require(stage.inner.empty() || stage.inner == inner_axes(group), "stages differ in their inner axes");
      fold(stage, scope);
      stores(stage.stores, joined(scope, stage.inner));
      scope = joined(scope, stage.results);
    }
    for (const Expr& load : collect(exprs_of(group), ExprKind::Load)) {
      for (const Stage& stage : group.stages)
        require(std::ranges::count(stage.stores, load.id(), &Store::buffer) == 0, "a buffer is both stored and loaded");
    }
  }

  void check(const Contraction& group) const {
    require(group.accumulator.kind() == ExprKind::Variable && !is_storage_only(group.accumulator.type()),
            "the accumulator is no variable to compute in");
    uses({group.lhs, group.rhs}, joined(group.axes, group.inner));
    if (group.hints.weight_scale.defined()) uses({group.hints.weight_scale}, joined(group.axes, group.inner));
    stores(group.epilogue, joined(group.axes, {group.accumulator}));
  }

  void check(const Attention& group) const {
    require(group.score.type() == DType::F32 && !value_axes(group).empty(),
            "attention needs F32 scores, and an axis along its values");
    const Exprs keyed = joined(group.axes, {group.key_axis});
    uses({group.query}, joined(group.axes, group.head_axes));
    uses({group.key}, joined(keyed, group.head_axes));
    uses({group.score}, joined(keyed, {group.dot}));
    uses({group.value}, keyed);
    uses({group.masked_output}, {group.row_sum});
    stores(group.epilogue, joined(group.axes, {group.output}));
  }

  void check(const Scan& group) const {
    require(group.stage.inner.size() == 1, "a scan needs one inner axis");
    fold(group.stage, group.axes);
    stores(group.stage.stores, joined(joined(group.axes, group.stage.inner), group.stage.results));
  }

  void check(const Sort& group) const {
    require(types_of(group.results) == types_of(group.values) && group.before.type() == DType::Bool,
            "a sort is malformed");
    const Exprs scope = joined(group.axes, {group.along});
    uses(group.values, scope);
    combiner({group.before}, combiner_parameters(group.values), group.axes);
    stores(group.stores, joined(scope, group.results));
  }

  void check(const Scatter& group) const {
    const DType type = buffer(group.update.buffer).type;
    require(group.combine.type() == type, "an update has the wrong type");
    combiner({group.combine}, combiner_parameters({type}, {group.update.value.type()}), group.axes);
    stores({group.update}, joined(group.axes, group.inner), true);
  }

  void check(const Serial& group) const { stores(group.stores, joined(group.axes, group.inner)); }

  void check(const Chain& group) const {
    require(group.producer.has_value() == (group.operand >= 0) && (group.result < 0 || !group.readers.empty()),
            "a chain's links do not go with its buffers");
    for (const Group& link : links_of(group)) verify(link);
  }

  void check(const Cascade& group) const {
    require(group.links.size() > 1, "a cascade needs several links");
    for (const Group& link : links_of(group)) verify(link);
  }

  const Group& group_;
  const Buffers& buffers_;
};

}  // namespace

void verify(const Group& group) { Verifier(group).run(); }

}  // namespace isorun::compiler::group
