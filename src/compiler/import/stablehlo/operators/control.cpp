#include <algorithm>

#include "compiler/import/stablehlo/registry.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"

namespace isorun::compiler::import::stablehlo {
namespace {

/// Runs region `first` if `takes` holds for it, else one of those after it.
Values choose_region(Context& c, size_t first, FunctionRef<Expr(size_t)> takes) {
  const auto lower = [&] { return c.lowering.lower(c.region(first), {}); };
  if (first + 1 >= c.op.regions.size()) return lower();
  Values last;
  const Tensors results = c.b.branch(
      takes(first), [&] { return flatten(last = lower()); },
      [&] { return flatten(last = choose_region(c, first + 1, takes)); });
  return with_tensors(last, results);
}

Results lower_if(Context& c) {
  if (c.op.regions.size() != 2) user_error("it must have two branches");
  const Expr condition = ops::read_condition(c.b, c.input(0));
  return choose_region(c, 0, [&](size_t) { return condition; });
}

Results lower_case(Context& c) {
  if (c.op.regions.size() > kMaxNesting) user_error("it has more than {} branches", kMaxNesting);
  const Expr index = c.read_ints(0, 1)[0];
  return choose_region(c, 0, [&](size_t region) { return eq(index, region); });
}

/// What a while loop carries is of three kinds. Values that the body hands on unchanged stay outside, so that weights
/// stay constants. Counters are carried by the host, so that the loop does not wait for the device on each trip.
class Loop {
 public:
  explicit Loop(Context& c) : c_(c), roles_(c.operands.size(), Role::Carried) {
    const Region& body = c.region(1);
    if (body.operations.empty() || body.arguments.size() != roles_.size() ||
        body.operations.back().operands.size() != roles_.size()) {
      user_error("its body must take and give {} values", roles_.size());
    }
    for (size_t i = 0; i < roles_.size(); ++i) {
      const ValueNumber argument = body.arguments[i].value;
      const ValueNumber next = body.operations.back().operands[i];
      if (next == argument) {
        roles_[i] = Role::Unchanged;
      } else if (on_host(c.operands[i]).defined() && is_step(body, argument, next)) {
        roles_[i] = Role::Counter;
      }
    }
  }

  Values lower() const {
    const auto proceed = [](const Exprs& sizes) { return ne(sizes.back(), 0); };
    const auto trip = [&](const tensor::LoopState& now) { return pack(c_.lowering.lower(c_.region(1), unpack(now))); };
    return unpack(c_.b.loop(pack(c_.operands), proceed, trip));
  }

 private:
  enum class Role : uint8_t { Carried, Unchanged, Counter };

  /// A scalar integer as a host value of modest size, if it is known.
  Expr on_host(const Value& value) const {
    const Tensor& x = value.tensor;
    if (!x.defined() || x.rank() != 0 || (x.type != DType::I32 && x.type != DType::I64)) return {};
    const std::optional<Exprs> known = c_.b.known_elements(x);
    if (!known) return {};
    const Expr number = cast(DType::Index, known->front());
    return number.is_constant() && !(ge(number, INT32_MIN) & le(number, INT32_MAX)).is_true() ? Expr() : number;
  }

  /// Whether `next` is `argument` plus or minus 1, so that it stays within what the host can count.
  bool is_step(const Region& body, ValueNumber argument, ValueNumber next) const {
    const auto source = [&](ValueNumber value) {
      const auto defines = [&](const Operation& op) { return op.first_result == value && !op.result_types.empty(); };
      const auto found = std::ranges::find_if(body.operations, defines);
      return found == body.operations.end() ? nullptr : &*found;
    };
    const Operation* step = source(next);
    if (step == nullptr || (step->name != "stablehlo.add" && step->name != "stablehlo.subtract") ||
        step->operands.size() != 2 || step->operands[0] != argument) {
      return false;
    }
    const Operation* amount = source(step->operands[1]);
    if (amount != nullptr)
      return amount->name == "stablehlo.constant" && amount->attributes.ints_at("value") == Ints{1};
    const Value* outer = c_.lowering.find(step->operands[1]);
    return step->operands[1] < body.arguments[0].value && outer != nullptr && on_host(*outer) == Expr(1);
  }

  /// The last size says whether the loop goes on.
  tensor::LoopState pack(const Values& values) const {
    tensor::LoopState state;
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::Counter) state.sizes.push_back(c_.b.read_ints(flatten({values[i]}).at(0))[0]);
      if (roles_[i] == Role::Carried) std::ranges::move(flatten({values[i]}), std::back_inserter(state.tensors));
    }
    const Tensors verdict = flatten(c_.lowering.lower(c_.region(0), values));
    if (verdict.size() != 1) user_error("its condition must give one value");
    state.sizes.push_back(select(ops::read_condition(c_.b, verdict[0]), 1, 0));
    return state;
  }

  Values unpack(const tensor::LoopState& state) const {
    Values values = c_.operands;
    auto size = state.sizes.begin();
    auto next = state.tensors.begin();
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::Counter) values[i] = c_.b.from_elements(values[i].tensor.type, {}, {*size++});
      if (roles_[i] != Role::Carried) continue;
      const auto first = std::exchange(next, next + std::ssize(flatten({values[i]})));
      values[i] = with_tensors({values[i]}, {first, next})[0];
    }
    return values;
  }

  Context& c_;
  std::vector<Role> roles_;
};

Results call(Context& c, std::string_view key) {
  return c.lowering.call(c.lowering.module.function(c.attributes.text_at(key)), c.operands);
}

Results get_tuple_element(Context& c) {
  const int64_t index = c.attributes.integer_at("index");
  if (c.operands.size() != 1 || index < 0 || index >= std::ssize(c.operands[0].items)) {
    user_error("its operand has no element {}", index);
  }
  return Values{c.operands[0].items[index]};
}

Results tuple(Context& c) {
  Value result;
  result.items = c.operands;
  return Values{result};
}

/// JAX's test of the shapes of arguments. "{N}" in its message shows operand N + 1.
Results shape_assertion(Context& c) {
  const std::string pattern = c.attributes.text_at("error_message");
  std::string message;
  Exprs shown;
  for (size_t i = 0; i < pattern.size(); ++i) {
    size_t operand = 1;
    const auto marker = [&] { return isorun::format("{{{}}}", operand - 1); };
    while (pattern[i] == '{' && operand < c.operands.size() && pattern.compare(i, marker().size(), marker()) != 0)
      ++operand;
    if (pattern[i] != '{' || operand >= c.operands.size()) {
      // In the message of a check, "{}" would show a value.
      if (pattern[i] == '}' && i > 0 && pattern[i - 1] == '{') message += ' ';
      message += pattern[i];
      continue;
    }
    message += "{}";
    shown.push_back(c.read_ints(operand, 1)[0]);
    i += marker().size() - 1;
  }
  c.b.check(ops::read_condition(c.b, c.input(0)), message, shown);
  return {};
}

}  // namespace

void add_control_operators(Registry& registry) {
  registry.add("if", lower_if);
  registry.add("case", lower_case);
  registry.add("while", [](Context& c) -> Results { return Loop(c).lower(); });
  registry.add("func.call", [](Context& c) { return call(c, "callee"); });
  registry.add("composite", [](Context& c) { return call(c, "decomposition"); });
  registry.add("tuple", tuple);
  registry.add("get_tuple_element", get_tuple_element);
  registry.add("@shape_assertion", shape_assertion);
  for (const std::string_view name : {"create_token", "after_all"}) {
    registry.add(name, [](Context&) -> Results { return Values(1); });
  }
  // There is one device, so hints on where values live change nothing.
  for (const std::string_view name :
       {"optimization_barrier", "sdy.sharding_constraint", "@Sharding", "@annotate_device_placement"}) {
    registry.add(name, [](Context& c) -> Results { return c.operands; });
  }
  for (const std::string_view name : {"partition_id", "replica_id"}) {
    registry.add(name, [](Context& c) -> Results { return ops::zeros(c.b, c.result_type(), {}); });
  }
}

}  // namespace isorun::compiler::import::stablehlo
