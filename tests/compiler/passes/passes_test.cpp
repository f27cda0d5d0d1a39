#include "compiler/passes/passes.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/fusion/steps.h"
#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/math/functions.h"
#include "compiler/ir/tensor/builder.h"

namespace isorun::compiler::passes {
namespace {

using namespace fusion;
using group::Contraction;
using group::Rows;

using tensor::Position;
using tensor::Shape;
using tensor::Tensor;

class Passes : public ::testing::Test {
 protected:
  Tensor input(const Shape& shape) { return b.input({"x"}, DType::F32, shape); }

  Tensor weights(const Shape& shape) {
    return b.constant(DType::F32, shape, Bytes(std::vector<std::byte>(*product(shape).as_int() * 4)));
  }

  Tensor apply(const Tensor& x, FunctionRef<Expr(const Expr&)> f) {
    return b.map(x.shape, [&](const Position& p) { return f(x.at(p)); });
  }

  Tensor relu(const Tensor& x) {
    return apply(x, [](const Expr& e) { return max(e, 0); });
  }

  Tensor scaled(const Tensor& x, double scale) {
    return apply(x, [&](const Expr& e) { return e * constant(DType::F32, scale); });
  }

  Tensor transposed(const Tensor& x) {
    return b.map({x.shape[1], x.shape[0]}, [&](const Position& p) { return x.at({p[1], p[0]}); });
  }

  Tensor matmul(const Tensor& x, const Tensor& y) {
    return b.contract(DType::F32, {x.shape[0], y.shape[1]}, {x.shape[1]}, [&](const Position& p, const Position& k) {
      return Exprs{x.at({p[0], k[0]}), y.at({k[0], p[1]})};
    });
  }

  /// Three taps, `dilation` apart, over the first `length` elements of `x` with zeros around them.
  Tensor convolved(const Tensor& x, int dilation, int length) {
    const Tensor w = weights({4, 3});
    return b.contract(DType::F32, {4, 10}, {3}, [&](const Position& p, const Position& k) {
      const Expr place = p[1] + (k[0] - 1) * dilation;
      return Exprs{x.at({place}, in_range(place, length)), w.at({p[0], k[0]})};
    });
  }

  Tensor row_sums(const Tensor& x) {
    return b.reduce(ScalarOp::Add, {x.shape[0]}, {x.shape[1]},
                    [&](const Position& p, const Position& k) { return x.at({p[0], k[0]}); });
  }

  /// The groups that `outputs` take.
  std::vector<Group> groups_for(const tensor::Tensors& outputs) {
    for (const Tensor& output : outputs) b.output({"y"}, output);
    expand_concats(function);
    inline_views_and_fold(function);
    hoist_scales(function);
    prune(function);
    inline_single_uses(function);
    merge_sibling_reductions(function);
    verify(function);
    std::vector<Group> groups;
    for (const Step& step : form_steps(function)) {
      if (step.group) verify(groups.emplace_back(*step.group));
    }
    return groups;
  }

  Function function;
  tensor::Builder b{function};
};

TEST_F(Passes, ViewsAndEpiloguesJoinAContraction) {
  const Tensor product = matmul(transposed(input({32, b.input_size(8)})), weights({32, 48}));
  const auto groups = groups_for({transposed(relu(product))});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(std::get<Contraction>(groups[0]).epilogue.size(), 1U);
}

TEST_F(Passes, AMapThatReadsTwoElementsIsNoEpilogue) {
  const Tensor y = matmul(input({16, 32}), weights({32, 16}));
  const Tensor symmetric = b.map(y.shape, [&](const Position& p) { return y.at(p) + y.at({p[1], p[0]}); });
  EXPECT_EQ(groups_for({symmetric}).size(), 2U);
}

TEST_F(Passes, AMapOfASliceIsNoEpilogue) {
  const Tensor y = matmul(input({16, 32}), weights({32, 16}));
  EXPECT_EQ(groups_for({b.map({15, 16}, [&](const Position& p) { return y.at(p) + 1; })}).size(), 2U);
}

TEST_F(Passes, ArithmeticIsNotRepeatedInsideAContraction) {
  EXPECT_EQ(groups_for({matmul(relu(input({16, 32})), weights({32, 16}))}).size(), 2U);
}

TEST_F(Passes, ArithmeticIsNotRepeatedForABroadcast) {
  const Tensor row = apply(input({100}), [](const Expr& e) { return math::exp(e); });
  const Tensor x = input({b.input_size(1), 100});
  EXPECT_EQ(groups_for({b.map(x.shape, [&](const Position& p) { return x.at(p) * row.at({p[1]}); })}).size(), 2U);
}

TEST_F(Passes, ModerateScalesLeaveAContraction) {
  EXPECT_EQ(groups_for({matmul(scaled(input({16, 32}), 0.125), input({32, 16}))}).size(), 1U);
}

TEST_F(Passes, ADivisorLeavesAContractionButADividendDoesNot) {
  const Tensor over = apply(input({16, 32}), [](const Expr& e) { return e / 8; });
  const Tensor under = apply(input({16, 32}), [](const Expr& e) { return 8 / e; });
  EXPECT_EQ(groups_for({matmul(over, input({32, 16})), matmul(under, input({32, 16}))}).size(), 3U);
}

TEST_F(Passes, ExtremeScalesStayBeforeAContraction) {
  EXPECT_EQ(groups_for({matmul(scaled(input({16, 32}), 1e-20), input({32, 16}))}).size(), 2U);
}

TEST_F(Passes, ReductionsOverTheSameRowsAreOneGroup) {
  const Tensor x = input({b.input_size(4), b.input_size(100)});
  const Tensor sums = row_sums(x);
  const Tensor centred = b.map(x.shape, [&](const Position& p) { return x.at(p) - sums.at({p[0]}); });
  const Tensor spread = row_sums(relu(centred));
  const auto groups =
      groups_for({b.map(x.shape, [&](const Position& p) { return centred.at(p) / spread.at({p[0]}); })});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(buffers_of(groups[0]).size(), 2U);
}

TEST_F(Passes, AReductionOverColumnsStaysApartFromOneOverRows) {
  const Tensor x = input({20, 20});
  const Tensor sums = row_sums(x);
  const Tensor centred = b.map(x.shape, [&](const Position& p) { return x.at(p) - sums.at({p[0]}); });
  EXPECT_EQ(groups_for({centred, row_sums(transposed(centred))}).size(), 2U);
}

TEST_F(Passes, IndependentReductionsOfOneTensorAreOnePass) {
  const Tensor x = input({8, 100});
  const auto groups = groups_for({row_sums(x), row_sums(apply(x, [](const Expr& e) { return e * e; }))});
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(std::get<Rows>(groups[0]).stages[0].values.size(), 2U);
}

TEST_F(Passes, AReductionDoesNotMoveAboveWhatItReads) {
  const Tensor x = input({8, 100});
  const Tensor first = row_sums(x);
  const Tensor product = matmul(x, weights({100, 100}));
  const Tensor second = row_sums(b.map(x.shape, [&](const Position& p) { return x.at(p) * product.at(p); }));
  EXPECT_EQ(groups_for({first, second}).size(), 3U);
}

TEST_F(Passes, ConvolutionsPassChannelsLast) {
  const auto pointwise = [&](const Tensor& x) {
    const Tensor w = weights({16, 16});
    return b.contract(DType::F32, x.shape, {16}, [&](const Position& p, const Position& k) {
      return Exprs{x.at({k[0], p[1]}), w.at({p[0], k[0]})};
    });
  };
  const auto groups = groups_for({pointwise(relu(pointwise(input({16, 49}))))});
  ASSERT_EQ(groups.size(), 2U);
  const auto& sum = std::get<Contraction>(groups[1]);
  EXPECT_EQ(typical_stride(sum.lhs.position()[0], sum.inner[0]), 1);
}

TEST_F(Passes, MapsOfConstantsFold) {
  const Tensor x = input({100, 100});
  const Tensor w = relu(weights({100, 100}));
  EXPECT_EQ(groups_for({matmul(x, w)}).size(), 1U);
}

TEST_F(Passes, ALargeBroadcastOfAConstantDoesNotFold) {
  const Tensor w = weights({100});
  EXPECT_EQ(groups_for({b.map({1000, 100}, [&](const Position& p) { return w.at({p[1]}) + 1; })}).size(), 1U);
}

TEST_F(Passes, ChecksOutliveTheirResultsAndRunFirst) {
  const Expr n = b.input_size(4);
  const Tensor y = relu(input({n}));
  b.check(le(n, 10), "too long");
  relu(y);
  groups_for({y});
  ASSERT_EQ(function.body.nodes.size(), 2U);
  EXPECT_TRUE(function.body.nodes[0].is<Check>());
}

TEST_F(Passes, FactsOfABranchStayInIt) {
  const Expr n = b.input_size(4);
  const Tensor x = input({n});
  b.branch(
      eq(n, 1),
      [&] {
        EXPECT_EQ(b.decide(lt(n, 2)), true);
        return tensor::Tensors{x};
      },
      [&] {
        EXPECT_THROW(b.check(eq(n, 1), "never"), UserError);
        return tensor::Tensors{x};
      });
  EXPECT_EQ(b.decide(lt(n, 2)), std::nullopt);
}

TEST_F(Passes, DemotionKeepsSumsAndOutputsInF32) {
  const Tensor y = matmul(matmul(input({16, 32}), weights({32, 32})), weights({32, 16}));
  demote_contractions(function, DType::F16);
  const auto last = std::get<Contraction>(groups_for({y}).back());
  EXPECT_EQ(last.lhs.kind(), ExprKind::Load);
  EXPECT_EQ(last.lhs.type(), DType::F16);
  EXPECT_EQ(last.accumulator.type(), DType::F32);
  EXPECT_EQ(last.epilogue[0].value.type(), DType::F32);
}

TEST_F(Passes, OnlyAnErfThatIsRoundedIsShortened) {
  const Tensor x = input({16});
  for (const DType type : {DType::F16, DType::F32}) {
    b.output({std::string(to_string(type))},
             b.map(x.shape, [&](const Position& p) { return cast(type, math::erf(x.at(p))); }));
  }
  shorten_math(function, DType::F16);
  EXPECT_FALSE(element_exprs(function.body.nodes.at(0))[0].contains(ExprKind::Math));
  EXPECT_TRUE(element_exprs(function.body.nodes.at(1))[0].contains(ExprKind::Math));
}

TEST_F(Passes, ShortSumsAreNotDemoted) {
  const Tensor y = matmul(input({16, 2}), weights({2, 32}));
  demote_contractions(function, DType::F16);
  EXPECT_EQ(std::get<Contraction>(groups_for({y}).back()).lhs.type(), DType::F32);
}

TEST_F(Passes, TapsThatOnlyMeetPaddingAreDropped) {
  const Tensor x = input({10});
  const tensor::Tensors results = {convolved(x, 10, 10), convolved(x, 9, 10)};
  trim_windows(function);
  const auto groups = groups_for(results);
  EXPECT_TRUE(std::get<Contraction>(groups.at(0)).inner.empty());
  EXPECT_EQ(std::get<Contraction>(groups.at(1)).inner.at(0).extent().as_int(), 3);
}

TEST_F(Passes, PaddedWindowsReadACopyUnlessItIsMostlyPadding) {
  const Tensor x = input({10});
  for (const Tensor& y : {convolved(x, 1, 8), convolved(x, 9, 10)}) b.output({"y"}, y);
  pad_windows(function);
  verify(function);
  ASSERT_EQ(function.body.nodes.size(), 3U);
  EXPECT_TRUE(element_exprs(function.body.nodes[1])[0].predicate().is_true());
  EXPECT_FALSE(element_exprs(function.body.nodes[2])[0].predicate().is_true());
}

TEST_F(Passes, SiblingContractionsStackWithTheirEpilogues) {
  const Tensor x = input({16, 32});
  const auto project = [&] { return relu(matmul(x, weights({32, 32}))); };
  b.output({"y"}, matmul(project(), transposed(project())));
  inline_views_and_fold(function);
  prune(function);
  stack_siblings(function);
  EXPECT_EQ(groups_for({}).size(), 2U);
}

TEST_F(Passes, SiblingsWithUnlikeEpiloguesStayApart) {
  const Tensor x = input({16, 32});
  b.output({"y"}, matmul(relu(matmul(x, weights({32, 32}))), transposed(scaled(matmul(x, weights({32, 32})), 1000))));
  inline_views_and_fold(function);
  prune(function);
  stack_siblings(function);
  const auto groups = groups_for({});
  EXPECT_EQ(std::ranges::count_if(groups, [](const Group& g) { return std::holds_alternative<Contraction>(g); }), 3);
  EXPECT_EQ(groups.size(), 3U);
}

TEST_F(Passes, OnlyLongReductionsWithFewResultsSplit) {
  const tensor::Tensors sums = {row_sums(input({2, 100000})), row_sums(input({1000, 100000})),
                                row_sums(input({2, 999}))};
  split_long_reductions(function, 50000);
  EXPECT_EQ(groups_for(sums).size(), 4U);
}

TEST_F(Passes, ATrivialHalfOfAConcatenationNeedsNoDispatch) {
  const auto beside_itself = [&](FunctionRef<Expr(const Expr&)> f) {
    const Tensor x = input({4, 8});
    const Tensor half = apply(x, f);
    return b.map({4, 16}, [&](const Position& p) {
      return select(lt(p[1], 8), half.at(p, lt(p[1], 8)), x.at({p[0], p[1] - 8}, ge(p[1], 8)));
    });
  };
  const Tensor trivial = beside_itself([](const Expr& e) { return -e; });
  EXPECT_EQ(groups_for({trivial, beside_itself([](const Expr& e) { return math::exp(e); })}).size(), 3);
}

TEST_F(Passes, AMapThatRepeatsItsValuesComputesEachOnce) {
  const Tensor row = input({16});
  const Tensor mask = b.map({16, 16}, [&](const Position& p) { return math::exp(row.at({p[1]})); });
  const std::vector<Group> groups = groups_for({matmul(mask, input({16, 8}))});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(product(extents_of(axes_of(groups[0]))), Expr(16));
}

TEST_F(Passes, AMapKeepsAnAxisWithoutWhichItWouldReadAnEmptyTensor) {
  const Tensor rows = input({b.input_size(4), 16});
  const Tensor first = b.map(rows.shape, [&](const Position& p) { return math::exp(rows.at({0, p[1]})); });
  const std::vector<Group> groups = groups_for({matmul(first, input({16, 8}))});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(product(extents_of(axes_of(groups[0]))), product(rows.shape));
}

}  // namespace
}  // namespace isorun::compiler::passes
