#pragma once

#include "compiler/ir/expr/affine.h"
#include "compiler/schedule/packed_weights.h"

/// What the products with blocked weights share on targets without workgroups. Lanes are columns. A task takes a block
/// of rows, and a few panels of columns from end to end.
namespace isorun::compiler::schedule {

inline constexpr int kPanelVectors = 2;

/// The rows of a contraction, in blocks of at most `height`. Rows are counted through all of its batch.
class RowBlocks {
 public:
  struct Block {
    Expr first;
    Expr count;
    ExprMap batch;
    /// `first`, counted within the batch's own rows.
    Expr start;
  };

  RowBlocks(ContractAxes axes, int64_t height) : axes_(std::move(axes)), height_(height) {}

  int64_t height() const { return height_; }
  Expr count() const { return product(shape()); }
  Expr all_rows() const { return product(extents_of(axes_.batch)) * rows(); }
  Block find(Writer& writer, const Expr& number) const;
  /// Gives `body` each row's place in the block, and its coordinates.
  void for_each_row(Writer& writer, const Block& block, FunctionRef<void(const Expr&, const ExprMap&)> body) const;

 private:
  Expr rows() const { return product(extents_of(axes_.rows)); }
  Exprs shape() const;

  ContractAxes axes_;
  int64_t height_;
};

/// One panel's share of a task.
struct PanelWork {
  Writer& writer;
  const PackedWeights& weights;
  const RowBlocks::Block& rows;
  Expr first_column;
  /// F32 scratch, with a line for each row. It starts as zeros.
  int sums;

  int lanes() const { return weights.layout().panel / kPanelVectors; }
  Expr column(int vector) const;
  Expr sum_address(const Expr& row, int vector) const;
  /// Loads the words of a run, by plane, and asks for those that follow.
  std::vector<Exprs> load_words(int vector, const Expr& run) const;
};

/// Adds a launch that has `add_run` add the products of each run of each panel to the sums, and then does the epilogue.
void multiply_panels(const Contraction& group, const PackedWeights& weights, const RowBlocks& blocks, std::string name,
                     const Target& target, Plan& plan, FunctionRef<void(const PanelWork&, const Expr& run)> add_run);

}  // namespace isorun::compiler::schedule
