// Exact GEMM on full-range bytes where their dot product saturates, as x86's does before VNNI.
//
// An input less 128 is at most 128 in size, and two such sizes times any weights have a sum that fits I16. So the
// instruction gets the sizes, and the signs go elsewhere. That of the first input of a pair multiplies the pair's sum.
// If the second has the other sign, its weight w is taken as ~w, which is -w - 1; what the -1 adds is the same for all
// columns, and comes off in the epilogue. Four steps have two pairs, so their weights have four variants. A task writes
// those to a table in L1, a slab of the sum at a time, and each row reads the variants that its signs call for.
#include "compiler/schedule/cpu/sign_gemm.h"

#include "base/format.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/cpu/block.h"
#include "compiler/schedule/cpu/dot_block.h"
#include "compiler/schedule/cpu/dot_operands.h"
#include "compiler/schedule/cpu/tiling.h"

namespace isorun::compiler::schedule {
namespace {

class SignGemm {
 public:
  SignGemm(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan)
      : group_(group),
        scheme_(scheme),
        lanes_(scheme.lanes()),
        k_(estimate(product(extents_of(group.inner)))),
        dots_(scheme.dots(k_)),
        slabs_(divide_up(dots_, kSlabDots)),
        blocking_(choose_dot_blocking(classify_axes(group), k_, scheme, target)),
        pitch_(blocking_.chunk_columns),
        height_(blocking_.most_rows() + 1),
        weights_(pack_second(group, scheme, target, plan)),
        writer_(plan, target, format("dot4_signs_1x{}", pitch_), DotBlock::task_count(group, blocking_)),
        block_(writer_, group, blocking_),
        line_(scratch(DType::U8, slabs_ * kSlabDots * kSteps + kLineSlack)),
        sizes_(scratch(DType::U8, slabs_ * height_ * kSlabDots * kSteps)),
        signs_(scratch(DType::U32, slabs_ * height_ * kSlabDots)),
        choices_(scratch(DType::I32, slabs_ * height_ * kSlabDots)),
        row_terms_(scratch(DType::I32, 2 * height_)),
        variants_(scratch(DType::I8, kSlabDots * kVariants * pitch_ * kSteps)),
        accumulators_(scratch(DType::I32, height_ * pitch_)) {}

  void write() {
    block_.for_each_row([&](const Expr& row, const ExprMap& at_row) { split_row(row, at_row); });
    if (needs_ones()) write_ones();
    block_.for_each_chunk([&](const Expr& first_column, int64_t width) {
      const Chunk chunk{block_.panel_at(first_column, scheme_.panel_columns()),
                        static_cast<int>(divide_up(width, lanes_))};
      // A few rows would not repay the table, and make their variants as they go.
      const Expr all_rows = product(extents_of(classify_axes(group_).rows));
      const Expr is_low = all_rows.is_constant() ? boolean(false) : lt(block_.row_count(), kFewRows);
      writer_.when(is_low, [&] { add_without_table(chunk); });
      writer_.when(!is_low, [&] { writer_.loop(slabs_, [&](const Expr& slab) { add_slab(chunk, slab); }); });
      finish_rows(first_column, width);
    });
    writer_.finish();
  }

 private:
  static constexpr int kSteps = 4;
  static constexpr int kVariants = 4;
  static constexpr int kMiddle = 128;
  static constexpr int64_t kSlabDots = 16;
  static constexpr int64_t kFewRows = 16;

  struct Chunk {
    Expr first_panel;
    int vectors = 1;
  };

  int scratch(DType type, int64_t elements) { return writer_.add_memory(kernel::Space::Shared, type, elements); }
  static Expr word(int64_t value) { return int_constant(DType::I32, value); }
  /// The bytes of one vector.
  Expr byte_lane() const { return lane_axis(lanes_ * kSteps); }

  /// Any other zero point than 128 comes off through the sums of the columns. A row of ones after the last gives those.
  bool needs_ones() const { return scheme_.rows.zero.as_int() != kMiddle; }
  Expr rows_with_ones() const { return block_.row_count() + (needs_ones() ? 1 : 0); }

  /// Where `sizes_`, in fours, `signs_` and `choices_` hold a slab of a row.
  Expr place_of(const Expr& slab, const Expr& row) const { return (slab * height_ + row) * kSlabDots; }

  /// `sums` plus the dot products of the four bytes of `first` with `second`, each pair times its half of `signs`.
  Expr add_dots(const Expr& first, const Expr& second, const Expr& sums, const Expr& signs = {}) {
    MatrixInstruction unit = scheme_.unit;
    unit.lhs = first.type();
    unit.rhs = second.type();
    kernel::Builder& ir = writer_.ir();
    kernel::Values operands{ir.splat(writer_.value(first), kSteps), writer_.value(second),
                            ir.splat(writer_.value(sums), lanes_)};
    if (signs.defined()) operands.push_back(ir.splat(writer_.value(signs), lanes_));
    return writer_.wrap(
        ir.append({.op = kernel::Op::DotProduct, .attribute = unit, .operands = operands}, {{DType::I32, lanes_}})[0]);
  }

  /// Takes a row apart. Its terms are what its complemented weights lack, and the sum of its stored inputs.
  void split_row(const Expr& row, const ExprMap& at_row) {
    const int64_t padded = slabs_ * kSlabDots * kSteps;
    copy_line(writer_, scheme_.rows.stored, group_.inner, at_row, line_, 0, padded);
    const Exprs sums = writer_.fold(slabs_, {word(0), word(0)}, lanes_, [&](const Expr& slab, Exprs carried) {
      for (int first = 0; first < kSlabDots; first += lanes_)
        carried = split_vector((slab * kSlabDots + first) * kSteps, place_of(slab, row) + first, carried);
      return carried;
    });
    const auto total = [&](const Expr& e) {
      return combine_lanes(writer_, combiner_of(ScalarOp::Add, DType::I32), {e})[0];
    };
    writer_.store(row_terms_, 2 * row, (total(sums[0] - sums[1]) + word(kMiddle * padded)) >> 1);
    if (scheme_.weights.has_zero()) writer_.store(row_terms_, 2 * row + 1, total(sums[1]));
  }

  /// Adds to `sums` the sizes with the signs of their pairs, and the stored inputs.
  Exprs split_vector(const Expr& source, const Expr& place, const Exprs& sums) {
    const auto byte = [](int value) { return int_constant(DType::U8, value); };
    const Expr input = writer_.compute({writer_.load(line_, source + byte_lane())})[0];
    const Expr size = writer_.compute({max(input, byte(kMiddle)) - min(input, byte(kMiddle))})[0];
    // Bit i says that step i is negative.
    const Expr powers = int_constant(DType::I8, 1) << cast(DType::I8, lane_axis(kSteps));
    const Expr bits = add_dots(powers, cast(DType::U8, lt(input, byte(kMiddle))), word(0));
    const Expr signs = bitcast(DType::U32, word(0x10001) | (bits & 1) * 0xfffe | ((bits & 4) * 0x3fff80) << 8);
    const Expr differ = bits ^ (bits >> 1);
    const Expr variant = (differ & 1) | ((differ >> 1) & 2);
    writer_.store({{sizes_, place * kSteps + byte_lane(), size}});
    writer_.store({{signs_, place + lane_axis(lanes_), signs},
                   {choices_, place + lane_axis(lanes_), variant * word(pitch_ * kSteps)}});
    const Expr one = int_constant(DType::I8, 1);
    return {add_dots(one, size, sums[0], signs), add_dots(one, input, sums[1])};
  }

  void write_ones() {
    writer_.loop(slabs_, [&](const Expr& slab) {
      const Expr place = place_of(slab, block_.row_count());
      fill_line(writer_, sizes_, place * kSteps, kSlabDots * kSteps, 1);
      fill_line(writer_, signs_, place, kSlabDots, 0x10001);
      fill_line(writer_, choices_, place, kSlabDots, 0);
    });
  }

  Expr weight_address(const Chunk& chunk, const Expr& dot, int vector) const {
    const Expr line = (chunk.first_panel + vector / DotScheme::kVectors) * dots_ + dot;
    return (line * DotScheme::kVectors + vector % DotScheme::kVectors) * lanes_ * kSteps;
  }

  Expr load_weights(const Chunk& chunk, const Expr& dot, int vector) const {
    return writer_.load(weights_, weight_address(chunk, dot, vector) + byte_lane());
  }

  /// Asks for a line of each panel. Past the end of the sum come those of the next chunk.
  void prefetch_weights(const Chunk& chunk, const Expr& dot) {
    const Expr ahead = select(lt(dot, dots_), dot, dot + (pitch_ / scheme_.panel_columns() - 1) * dots_);
    for (int v = 0; v < chunk.vectors; v += lanes_ * kSteps < kLineBytes ? DotScheme::kVectors : 1)
      writer_.prefetch(weights_, weight_address(chunk, ahead, v));
  }

  /// All ones in the bytes that `variant` complements.
  Expr mask_of(int variant) {
    kernel::Values bytes;
    for (int i = 0; i < lanes_ * kSteps; ++i) {
      const bool is_flipped = i % 2 == 1 && (variant >> (i % kSteps / 2) & 1) != 0;
      bytes.push_back(writer_.value(int_constant(DType::I8, is_flipped ? -1 : 0)));
    }
    return writer_.wrap(writer_.ir().build(bytes));
  }

  Expr variant_address(const Expr& dot, const Expr& choice, int vector) const {
    return dot * kVariants * pitch_ * kSteps + choice + vector * lanes_ * kSteps + byte_lane();
  }

  /// Adds a slab to a row's accumulators. `weights_for` is given a dot product of the slab, the row's choice there, and
  /// a vector of the chunk.
  void add_row(const Chunk& chunk, const Expr& slab, const Expr& row,
               FunctionRef<Expr(const Expr&, const Expr&, int)> weights_for) {
    Exprs addresses;
    for (int v = 0; v < chunk.vectors; ++v) addresses.push_back(row * pitch_ + v * lanes_ + lane_axis(lanes_));
    const auto add_dot = [&](const Expr& dot, Exprs sums) {
      const Expr place = place_of(slab, row) + dot;
      const Expr sizes = writer_.compute({writer_.load(sizes_, place * kSteps + lane_axis(kSteps))})[0];
      const Expr signs = writer_.compute({writer_.load(signs_, place)})[0];
      const Expr choice =
          writer_.compute_index(cast(DType::Index, writer_.load(choices_, place)), kVariants * pitch_ * kSteps);
      for (int v = 0; v < chunk.vectors; ++v) sums[v] = add_dots(sizes, weights_for(dot, choice, v), sums[v], signs);
      return sums;
    };
    const RegisterTile tile{1, chunk.vectors, lanes_};
    const Exprs start = tile.resume(writer_, eq(slab, 0), accumulators_, addresses, DType::I32);
    const Exprs sums = writer_.fold(part_of(dots_, slab * kSlabDots, kSlabDots), start, lanes_, add_dot);
    for (int v = 0; v < chunk.vectors; ++v) writer_.store(accumulators_, addresses[v], sums[v]);
  }

  void add_slab(const Chunk& chunk, const Expr& slab) {
    writer_.loop(part_of(dots_, slab * kSlabDots, kSlabDots), [&](const Expr& dot) {
      for (int v = 0; v < chunk.vectors; ++v) {
        const Expr weights = writer_.compute({load_weights(chunk, slab * kSlabDots + dot, v)})[0];
        for (int variant = 0; variant < kVariants; ++variant)
          writer_.store(variants_, variant_address(dot, variant * pitch_ * kSteps, v), weights ^ mask_of(variant));
      }
    });
    writer_.loop(rows_with_ones(), [&](const Expr& row) {
      writer_.when(lt(row, kSlabDots),
                   [&] { prefetch_weights(chunk, min(slab * kSlabDots + kSlabDots, dots_) + row); });
      add_row(chunk, slab, row, [&](const Expr& dot, const Expr& choice, int v) {
        return writer_.load(variants_, variant_address(dot, choice, v));
      });
    });
  }

  /// The table then holds only the masks.
  void add_without_table(const Chunk& chunk) {
    for (int variant = 0; variant < kVariants; ++variant)
      writer_.store(variants_, variant_address(0, variant * pitch_ * kSteps, 0), mask_of(variant));
    writer_.loop(slabs_, [&](const Expr& slab) {
      writer_.loop(rows_with_ones(), [&](const Expr& row) {
        add_row(chunk, slab, row, [&](const Expr& dot, const Expr& choice, int v) {
          if (v == 0) prefetch_weights(chunk, (slab + 2) * kSlabDots + dot);
          return load_weights(chunk, slab * kSlabDots + dot, v) ^
                 writer_.load(variants_, variant_address(0, choice, 0));
        });
      });
    });
  }

  void finish_rows(const Expr& first_column, int64_t width) {
    block_.for_each_row([&](const Expr& row, const ExprMap& at_row) {
      const Expr zero = cast(DType::I32, substitute(scheme_.rows.zero, at_row));
      const Expr inputs =
          scheme_.weights.has_zero() ? writer_.load(row_terms_, 2 * row + 1) - zero * word(k_) : word(0);
      const Exprs terms = writer_.compute({writer_.load(row_terms_, 2 * row), word(kMiddle) - zero, inputs});
      block_.finish_row(at_row, first_column, width, [&](const Expr& column) {
        Expr sum = writer_.load(accumulators_, row * pitch_ + column) + terms[0];
        if (needs_ones()) sum = sum + terms[1] * writer_.load(accumulators_, block_.row_count() * pitch_ + column);
        return scheme_.weights.has_zero() ? sum - terms[2] * cast(DType::I32, scheme_.weights.zero) : sum;
      });
    });
  }

  const Contraction& group_;
  const DotScheme& scheme_;
  int lanes_;
  int64_t k_;
  /// Dot products in a whole sum.
  int64_t dots_;
  int64_t slabs_;
  DotBlocking blocking_;
  /// The columns of a chunk, and the rows of a block with its row of ones.
  int64_t pitch_;
  int64_t height_;
  int weights_;
  Writer writer_;
  DotBlock block_;
  /// The row that is being taken apart.
  int line_;
  /// For each four steps of each row: their sizes, the signs of their pairs, and where their variant starts.
  int sizes_;
  int signs_;
  int choices_;
  int row_terms_;
  int variants_;
  int accumulators_;
};

}  // namespace

void multiply_by_signs(const Contraction& group, const DotScheme& scheme, const Target& target, Plan& plan) {
  SignGemm(group, scheme, target, plan).write();
}

}  // namespace isorun::compiler::schedule
