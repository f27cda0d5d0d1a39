#include "compiler/schedule/gpu/weight_runs.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/expr/affine.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

Exprs lanes_apart(Writer& writer, const Expr& vector) {
  const Value value = writer.value(vector);
  Exprs lanes;
  for (int lane = 0; lane < writer.ir().type(value).lanes; ++lane)
    lanes.push_back(writer.wrap(writer.ir().extract(value, lane)));
  return lanes;
}

class DenseRuns final : public WeightRuns {
 public:
  explicit DenseRuns(MatrixOperand operand) : operand_(std::move(operand)) {}

  int length() const override { return operand_.width; }
  int64_t runs() const override { return estimate(operand_.k.extent()) / length(); }
  Expr columns() const override { return operand_.mn.extent(); }

  Exprs loads(const Expr& column, const Expr& run) const override {
    return {substitute(operand_.value, {{operand_.mn, column}, {operand_.k, run * length() + lane_axis(length())}})};
  }

  std::vector<Scaled> as_floats(Writer& writer, const Run& run) const override {
    return {{0, lanes_apart(writer, cast(DType::F32, run.held.begin()->second)), constant(DType::F32, 1)}};
  }

  Values as_pairs(Writer& writer, const Run& run, DType /*type*/) const override {
    const Value all = writer.value(run.held.begin()->second);
    Values pairs;
    for (int place = 0; place < length(); place += 2) pairs.push_back(writer.ir().extract(all, place, 2));
    return pairs;
  }

 private:
  MatrixOperand operand_;
};

class PackedRuns final : public WeightRuns {
 public:
  explicit PackedRuns(const PackedWeights& weights) : weights_(weights) {}

  int length() const override { return weights_.run(); }
  int64_t runs() const override { return weights_.runs(); }
  Expr columns() const override { return round_up(weights_.source().columns(), kGpuWeightLayout.panel); }
  Expr first_column() const override { return weights_.first_column(); }

  Exprs loads(const Expr& column, const Expr& run) const override {
    Exprs all;
    for (const PackedWeights::Plane& plane : weights_.planes()) all.push_back(plane_load(plane, column, run));
    for (int place = 0; place < length(); place += weights_.steady_places()) {
      const auto [zero, scale, offset] = weights_.parameters(column, run * length() + place);
      all.insert(all.end(), {zero, scale, offset.defined() ? offset : zero});
    }
    return collect(all, ExprKind::Load);
  }

  std::vector<Scaled> as_floats(Writer& writer, const Run& run) const override {
    const std::vector<Exprs> words = words_of(writer, run);
    std::vector<Scaled> parts;
    for (int first = 0; first < length(); first += weights_.steady_places())
      parts.push_back(weights_.as_floats(words, first, parameters(run, first)));
    return parts;
  }

  Values as_pairs(Writer& writer, const Run& run, DType type) const override {
    const BlockedWeights& format = weights_.format();
    if (type == DType::F16 && format.levels.empty() && format.has_whole_zero) return as_halves(writer, run);
    Values pairs;
    for (const Scaled& part : as_floats(writer, run)) {
      for (size_t i = 0; i < part.values.size(); i += 2) {
        const Values two = writer.values({part.values[i] * part.scale, part.values[i + 1] * part.scale});
        pairs.push_back(writer.ir().cast(type, writer.ir().build(two)));
      }
    }
    return pairs;
  }

 private:
  Expr plane_load(const PackedWeights::Plane& plane, const Expr& column, const Expr& run) const {
    const Expr address = weights_.word_address(plane, column, run, lane_axis(plane.words));
    return load(plane.buffer, DType::U32, {&address, 1});
  }

  std::vector<Exprs> words_of(Writer& writer, const Run& run) const {
    std::vector<Exprs> words;
    for (const PackedWeights::Plane& plane : weights_.planes())
      words.push_back(lanes_apart(writer, run.held.at(plane_load(plane, run.column, run.number))));
    return words;
  }

  PackedWeights::Parameters parameters(const Run& run, int place) const {
    PackedWeights::Parameters found = weights_.parameters(run.column, run.number * length() + place);
    for (Expr* each : {&found.zero, &found.scale, &found.offset}) {
      if (each->defined()) *each = substitute(*each, run.held);
    }
    return found;
  }

  /// Two codes at once. Set into the fraction of 1,024, a code adds itself to that, times the power of two of its
  /// shift.
  Values as_halves(Writer& writer, const Run& run) const {
    constexpr double kBase = 1024;
    const auto twice = [](const Expr& real) {
      return cast(DType::U32, bitcast(DType::U16, cast(DType::F16, real))) * 0x10001;
    };
    const auto number = [](double value) { return constant(DType::F32, value); };
    const auto mul_add_halves = [&](Value halves, const Expr& factor, const Expr& addend) {
      return writer.ir().append({.op = kernel::Op::Native,
                                 .attribute = kernel::NativeFunction{kernel::NativeFunction::Kind::HalvesMulAdd},
                                 .operands = {halves, writer.value(twice(factor)), writer.value(twice(addend))}},
                                {{DType::F16, 2}})[0];
    };
    const std::vector<Exprs> words = words_of(writer, run);
    Values pairs;
    for (int first = 0; first < length(); first += weights_.steady_places()) {
      const auto [zero, scale, offset] = parameters(run, first);
      for (int place = first; place < first + weights_.steady_places(); place += 2) {
        const int shift = weights_.shift_of(place) % 8;
        const double unit = std::ldexp(1, -shift);
        const Value raised = writer.value(weights_.codes(words, place, 2, shift) | twice(number(kBase)));
        const Value centered = mul_add_halves(raised, number(unit), number(-kBase * unit) - zero);
        pairs.push_back(mul_add_halves(centered, scale, offset.defined() ? offset : number(0)));
      }
    }
    return pairs;
  }

  const PackedWeights& weights_;
};

}  // namespace

std::unique_ptr<WeightRuns> dense_runs(const MatrixOperand& operand) { return std::make_unique<DenseRuns>(operand); }
std::unique_ptr<WeightRuns> packed_runs(const PackedWeights& weights) { return std::make_unique<PackedRuns>(weights); }

Exprs multiply_runs(Writer& writer, const WeightRuns& weights, const std::array<WeightRuns::Run, 2>& runs, DType type,
                    bool has_two_blocks, const Exprs& sums, FunctionRef<Value(int block, int place)> inputs) {
  kernel::Builder& ir = writer.ir();
  const MatrixInstruction unit = find_matrix_instruction(writer.target(), MatrixUnit::Warp, type, type).value();
  const std::array pairs = {weights.as_pairs(writer, runs[0], type), weights.as_pairs(writer, runs[1], type)};
  Values results = writer.values(sums);
  for (int place = 0; place < weights.length(); place += 8) {
    for (int block = 0; block < (has_two_blocks ? 2 : 1); ++block) {
      const Value eight = inputs(block, place);
      for (const int step : {0, 4}) {
        const int pair = (place + step) / 2;
        const Value fragment = ir.build({pairs[0][pair], pairs[1][pair], pairs[0][pair + 1], pairs[1][pair + 1]});
        Value& sum = results[has_two_blocks ? block : step / 4];
        sum = ir.multiply(unit, fragment, ir.extract(eight, step, 4), sum);
      }
    }
  }
  return writer.wrap(results);
}

void finish_stream(Writer& writer, const StreamPrologue& prologue, const StreamEpilogue& epilogue,
                   const Expr& applies) {
  Plan& plan = writer.plan();
  writer.finish();
  plan.launches.back().idle_unless(applies);
  if (prologue.takes_producer()) plan.neighbours.has_producer = plan.neighbours.has_producer | applies;
  if (epilogue.takes_readers()) plan.neighbours.has_readers = plan.neighbours.has_readers | applies;
}

Exprs first_loads(const std::vector<Stage>& stages, int later) {
  Exprs loads = collect(exprs_of(Rows{.stages = stages}), ExprKind::Load);
  std::erase_if(loads, [&](const Expr& load) {
    return load.id() == later ||
           std::ranges::any_of(load.operands(), [](const Expr& e) { return e.contains(ExprKind::Load); });
  });
  return loads;
}

}  // namespace isorun::compiler::schedule
