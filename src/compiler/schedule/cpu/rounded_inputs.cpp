// A run of weights is taken apart once, and stays in registers while every row of a block meets it. So the inputs lie
// by block of rows, then by run, then by row.
#include "compiler/schedule/cpu/rounded_inputs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/tiling.h"
#include "compiler/schedule/cpu/weight_panels.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::schedule {
namespace {

using kernel::Value;
using kernel::Values;

constexpr int kLeastRoundedBlock = 16;
constexpr int kGreatestInput = 127;
constexpr int kDigitBits = 4;

std::optional<MatrixInstruction> find_dot_product(const Target& target) {
  using enum DType;
  for (const auto& [codes, is_small] : {std::pair{U8, false}, {I8, false}, {U8, true}}) {
    if (const auto found = find_matrix_instruction(target, MatrixUnit::DotProduct, I8, codes, is_small)) return found;
  }
  return std::nullopt;
}

/// A table of levels as (bytes + lowest) * unit.
struct WholeLevels {
  std::vector<int> bytes;
  int lowest = 0;
  double unit = 1;
};

std::optional<WholeLevels> as_whole(const std::vector<float>& levels) {
  if (levels.empty()) return WholeLevels{};
  const auto [least, greatest] = std::ranges::minmax(levels);
  for (const double unit : {1.0, 0.5, 0.25}) {
    const auto is_whole = [&](float level) {
      return std::fabs(level / unit) <= UINT8_MAX && level / unit == std::floor(level / unit);
    };
    if (!std::ranges::all_of(levels, is_whole) || (greatest - least) / unit > UINT8_MAX) continue;
    WholeLevels whole{.lowest = static_cast<int>(least / unit), .unit = unit};
    for (const float level : levels) whole.bytes.push_back(static_cast<int>((level - least) / unit));
    return whole;
  }
  return std::nullopt;
}

class RoundedProduct {
 public:
  RoundedProduct(const Contraction& group, const PackedWeights& weights, const Target& target, Plan& plan)
      : group_(group),
        weights_(weights),
        target_(target),
        plan_(plan),
        unit_(find_dot_product(target).value()),
        levels_(as_whole(weights.format().levels).value()),
        bits_(levels_.bytes.empty() ? weights.format().bits
                                    : static_cast<int>(std::bit_width<unsigned>(std::ranges::max(levels_.bytes)))),
        block_(weights.steady_places()),
        blocks_(weights.source().axes, choose_height()),
        has_fixed_zero_(weights.format().zero.is_constant() && weights.format().has_whole_zero &&
                        !weights.format().offset.defined()),
        inputs_(plan.add_temporary(DType::I8, blocks_.all_rows() * weights.runs() * weights.run())),
        scales_(plan.add_temporary(DType::F32, blocks_.all_rows() * weights.runs() * run_blocks())),
        totals_(plan.add_temporary(has_fixed_zero_ ? DType::I32 : DType::F32,
                                   blocks_.all_rows() * weights.runs() * run_blocks())) {}

  void write() {
    round_inputs();
    multiply_panels(group_, weights_, blocks_, format("dot4_{}bit", weights_.format().bits), target_, plan_,
                    [&](const PanelWork& work, const Expr& run) { add_run(work, run); });
  }

 private:
  /// A block of a vector of columns, in registers. A weight is code * scale + bias.
  struct Unpacked {
    /// The words of each digit of the codes, the highest first.
    std::vector<Values> digits;
    Expr scale;
    Expr bias;
  };

  int64_t choose_height() const {
    constexpr int64_t kMostRows = 64;
    const auto rows = product(extents_of(weights_.source().axes.rows)).as_int();
    return rows ? even_part(*rows, kMostRows) : kMostRows;
  }

  int run_blocks() const { return weights_.run() / block_; }
  /// Sums in 16 bits cannot take the longest codes whole.
  bool splits_codes() const { return unit_.needs_small_pairs && bits_ > 6; }
  bool flips_sign() const { return unit_.rhs == DType::I8 && bits_ == 8; }

  /// The code, as it is multiplied, of a level that equals `zero`.
  Expr zero_code(const Expr& zero) const {
    return zero * constant(DType::F32, 1 / levels_.unit) - (levels_.lowest + (flips_sign() ? 128 : 0));
  }

  /// Counts the blocks of inputs.
  Expr place_of(const RowBlocks::Block& rows, const Expr& run, const Expr& row) const {
    return (rows.first * weights_.runs() + run * rows.count + row) * run_blocks();
  }

  void round_inputs() {
    constexpr int64_t kTaskRuns = 32;
    const Expr rows_at_most = min(product(extents_of(weights_.source().axes.rows)), blocks_.height());
    // A few rows are not worth sharing out.
    const Expr per_task = select(le(rows_at_most, 4), weights_.runs(), std::min(kTaskRuns, weights_.runs()));
    const Exprs shape = {blocks_.count(), ceil_div(weights_.runs(), per_task)};
    Writer writer(plan_, target_, "round_inputs", product(shape));
    const Exprs task = writer.compute_position(writer.group_id(), shape);
    const RowBlocks::Block rows = blocks_.find(writer, task[0]);
    blocks_.for_each_row(writer, rows, [&](const Expr& row, const ExprMap& at_row) {
      writer.loop(min(per_task, weights_.runs() - task[1] * per_task), [&](const Expr& i) {
        const Expr run = writer.compute_index(task[1] * per_task + i, weights_.runs());
        for (int block = 0; block < run_blocks(); ++block) {
          const Expr step = run * weights_.run() + block * block_ + lane_axis(block_);
          const Expr element = substitute(group_.lhs, with_flat(at_row, group_.inner, step));
          round_block(writer, cast(DType::F32, predicated(element, lt(step, weights_.source().k()))),
                      place_of(rows, run, row) + block);
        }
      });
    });
    writer.finish();
  }

  void round_block(Writer& writer, const Expr& values, const Expr& place) const {
    const auto number = [](double value) { return constant(DType::F32, value); };
    const auto fold = [&](ScalarOp op, const Expr& words) {
      return combine_lanes(writer, combiner_of(op, DType::I32), {words})[0];
    };
    const Expr inputs = writer.wrap(writer.ir().splat(writer.value(values), block_));
    // As integers, magnitudes keep their order and a NaN is the greatest, which the scale then passes on.
    const Expr greatest = bitcast(DType::F32, fold(ScalarOp::Max, bitcast(DType::I32, inputs) & INT32_MAX));
    const Expr scale = greatest * number(1.0 / kGreatestInput);
    const Expr inverse = select(gt(greatest, number(0x1p-120)), number(kGreatestInput) / greatest, number(0));
    // Adding this rounds to a whole number, and leaves it in the lowest bits.
    const Expr rounded =
        writer.compute({cast(DType::I8, bitcast(DType::I32, mul_add(inputs, inverse, number(0x1.8p23))))})[0];
    const Expr total = fold(ScalarOp::Add, cast(DType::I32, rounded));
    writer.store({{inputs_, place * block_ + lane_axis(block_), rounded},
                  {scales_, place, scale},
                  {totals_, place,
                   has_fixed_zero_ ? total * cast(DType::I32, -zero_code(weights_.format().zero))
                                   : cast(DType::F32, total) * scale}});
  }

  /// Four neighbours' codes, of which `mask` keeps the bits from `shift` up.
  Value digit_word(Writer& writer, const std::vector<Exprs>& words, int place, int shift, int mask) const {
    const Expr codes = weights_.codes(words, place, 4, 0);
    const int flip = flips_sign() ? 0x80 : 0;
    constexpr int64_t kEachByte = 0x01010101;
    if (levels_.bytes.empty()) return writer.value(((codes >> shift) & mask * kEachByte) ^ flip * kEachByte);
    kernel::Builder& ir = writer.ir();
    Values table;
    for (const int byte : levels_.bytes) table.push_back(ir.constant({DType::U8}, (byte >> shift & mask) ^ flip));
    return ir.append({.op = kernel::Op::Native,
                      .attribute = kernel::NativeFunction{kernel::NativeFunction::Kind::PickBytes},
                      .operands = {ir.build(table), writer.value(codes)}},
                     {{DType::U32, unit_.shape.n}})[0];
  }

  std::vector<Unpacked> unpack(const PanelWork& work, int vector, const Expr& run) const {
    const std::vector<Exprs> words = work.load_words(vector, run);
    const auto shifts = splits_codes() ? std::vector{kDigitBits, 0} : std::vector{0};
    std::vector<Unpacked> blocks;
    for (int first = 0; first < weights_.run(); first += block_) {
      const auto [zero, scale, offset] = weights_.parameters(work.column(vector), run * weights_.run() + first);
      const Expr step = scale * constant(DType::F32, levels_.unit);
      const Expr bias = zero_code(zero) == constant(DType::F32, 0) && offset.defined() ? offset
                        : offset.defined()                                             ? offset - zero_code(zero) * step
                                                                                       : -zero_code(zero) * step;
      const Exprs factors = work.writer.compute({step, bias});
      Unpacked& block = blocks.emplace_back(Unpacked{{}, factors[0], factors[1]});
      for (const int shift : shifts) {
        Values& digit = block.digits.emplace_back();
        for (int place = first; place < first + block_; place += 4)
          digit.push_back(
              digit_word(work.writer, words, place, shift, splits_codes() ? (1 << kDigitBits) - 1 : UINT8_MAX));
      }
    }
    return blocks;
  }

  /// `sums` plus the products of a digit with the block of inputs at `place`.
  Expr add_digit(Writer& writer, const Values& digit, const Expr& place, const Expr& sums) const {
    const int greatest_pair = 2 * kGreatestInput * ((1 << (splits_codes() ? kDigitBits : bits_)) - 1);
    const int words = std::min(block_ / 4, unit_.needs_small_pairs
                                               ? static_cast<int>(std::bit_floor<unsigned>(INT16_MAX / greatest_pair))
                                               : INT16_MAX);
    MatrixInstruction instruction = unit_;
    instruction.shape.k = 4 * words;
    kernel::Builder& ir = writer.ir();
    Value result = ir.splat(writer.value(sums), unit_.shape.n);
    for (auto word = digit.begin(); word != digit.end(); word += words) {
      const Expr first = place * block_ + 4 * (word - digit.begin());
      result = ir.multiply(instruction, writer.value(writer.load(inputs_, first + lane_axis(4 * words))),
                           ir.build({word, word + words}), result);
    }
    return writer.wrap(result);
  }

  Expr add_block(Writer& writer, const Unpacked& block, const Expr& place, const Expr& sums) const {
    const Expr zero = int_constant(DType::I32, 0);
    const Expr total = writer.load(totals_, place);
    Expr dots = has_fixed_zero_ ? total : zero;
    if (splits_codes()) dots = dots + (add_digit(writer, block.digits[0], place, zero) << kDigitBits);
    dots = add_digit(writer, block.digits.back(), place, dots);
    const Expr rest = has_fixed_zero_ ? sums : mul_add(block.bias, total, sums);
    return mul_add(cast(DType::F32, dots), block.scale * writer.load(scales_, place), rest);
  }

  void add_run(const PanelWork& work, const Expr& run) const {
    Writer& writer = work.writer;
    const int together = target_.vector_registers >= 32 && !splits_codes() ? kPanelVectors : 1;
    for (int first = 0; first < kPanelVectors; first += together) {
      std::vector<std::vector<Unpacked>> vectors;
      for (int i = 0; i < together; ++i) vectors.push_back(unpack(work, first + i, run));
      writer.loop(work.rows.count, [&](const Expr& row) {
        Stores stores;
        for (int i = 0; i < together; ++i) {
          const Expr address = work.sum_address(row, first + i);
          Expr sums = writer.load(work.sums, address);
          for (int block = 0; block < run_blocks(); ++block)
            sums = add_block(writer, vectors[i][block], place_of(work.rows, run, row) + block, sums);
          stores.push_back({work.sums, address, sums});
        }
        writer.store(stores);
      });
    }
  }

  const Contraction& group_;
  const PackedWeights& weights_;
  const Target& target_;
  Plan& plan_;
  MatrixInstruction unit_;
  WholeLevels levels_;
  /// Of a code as it is multiplied.
  int bits_;
  /// The inputs that share a scale.
  int block_;
  RowBlocks blocks_;
  /// Whether the zero comes off in integers. `totals_` then holds each block's sum times minus the zero, and otherwise
  /// times its scale.
  bool has_fixed_zero_;
  int inputs_;
  int scales_;
  int totals_;
};

}  // namespace

int rounded_product_lanes(const WeightMatrix& matrix, const Target& target) {
  const BlockedWeights& format = matrix.weights;
  const auto unit = find_dot_product(target);
  const bool has_long_blocks = format.block >= matrix.k() || format.block % kLeastRoundedBlock == 0;
  const bool has_whole_levels = format.levels.empty() || (picks_bytes(target) && as_whole(format.levels));
  return unit && has_long_blocks && has_whole_levels ? unit->shape.n : 0;
}

void multiply_rounded_inputs(const Contraction& group, const PackedWeights& weights, const Target& target, Plan& plan) {
  RoundedProduct(group, weights, target, plan).write();
}

}  // namespace isorun::compiler::schedule
