// Contractions at sizes that fit no tile. The data are small integers, so every order of summing gives the same bits.
#include <algorithm>
#include <set>

#include "compiler/ir/expr/affine.h"
#include "compiler/ir/expr/rewrite.h"
#include "compiler/ir/tensor/constant.h"
#include "compiler/schedule/region.h"
#include "compiler/schedule/stages.h"
#include "format/target/matrix_instructions.h"
#include "runtime/drivers/rig.h"

namespace isorun::compiler::testing {
namespace {

using tensor::Constant;
using tensor::ConstantPtr;

ConstantPtr to_constant(const Array& array) {
  const size_t size = byte_size(array.type);
  std::vector<std::byte> bytes(array.elements.size() * size);
  for (size_t i = 0; i < array.elements.size(); ++i) store_scalar(array.type, array.elements[i], &bytes[i * size]);
  return Constant::stored(array.type, Bytes(std::move(bytes)));
}

/// Builds a Contract group, and checks what a device computes for it against its definition.
class Contraction {
 public:
  Exprs axes(const Exprs& shape) {
    next_id_ += std::ssize(shape);
    return make_axes(shape, next_id_ - std::ssize(shape));
  }

  /// A size that is only known at run time.
  Expr open_size(int64_t hint, int64_t actual) {
    const Expr size = symbol(std::ssize(sizes_), {0, kMaxExtent}, hint);
    sizes_[size] = actual;
    return size;
  }

  /// An element of a new buffer.
  Expr input(DType type, const Exprs& shape, const Exprs& position, bool constant = false,
             const Expr& predicate = boolean(true)) {
    const Expr address = linearize(position, shape);
    return load(add_buffer({type, product(shape), constant}), type, {&address, 1}, predicate);
  }

  /// Stores finish(sum) row-major over `stored`, which are `outer` in some order.
  void check(Rig& rig, const Exprs& outer, const Exprs& summed, const Expr& first, const Expr& second,
             FunctionRef<Expr(const Expr&)> finish = {}, Exprs stored = {}) {
    if (stored.empty()) stored = outer;
    const Expr sum = variable(10, is_float(first.type()) ? DType::F32 : DType::I32);
    const Expr result = finish ? finish(sum) : sum;
    const int output = add_buffer({result.type(), product(extents_of(stored))});
    Target target = rig.target();
    if (compute_units_ > 0) target.compute_units = compute_units_;
    if (!x86_features_.empty())
      target = {.architecture = "x86-64", .features = x86_features_, .index_type = target.index_type};
    const group::Contraction contraction{
        buffers_, outer, summed, first, second, sum, {{output, linearize(stored, extents_of(stored)), result}}};
    verify(contraction);

    Exprs all = stored;
    all.insert(all.end(), summed.begin(), summed.end());
    const Array products = evaluate(all, cast(sum.type(), first) * cast(sum.type(), second));
    const int64_t depth = actual(product(extents_of(summed)));
    sources_.push_back(to_constant(array_of(sum.type(), std::ssize(arrays_[output].elements), [&](int64_t i) {
      double total = 0;
      for (int64_t k = 0; k < depth; ++k) total += to_double(sum.type(), products.elements[i * depth + k]);
      return total;
    })));
    const Expr place = linearize(stored, extents_of(stored));
    const Expr total = load(std::ssize(sources_) - 1, sum.type(), {&place, 1});
    const Array expected = evaluate(stored, substitute(result, {{sum, total}}));
    for (const schedule::Candidate& candidate : schedule::list_candidates(contraction, target, most_candidates_)) {
      if (!candidate.name.starts_with(prefix_)) continue;
      schedule::Plan plan = schedule::generate(contraction, candidate);
      for (const schedule::Launch& launch : plan.launches) kernel::verify(launch.kernel);
      if (matches_++ % one_in_ != 0) continue;
      if (compose_) plan = compose_(contraction, target);
      kernel_name_ = plan.launches[0].kernel.name;
      EXPECT_TRUE(same(run(rig, plan, output), expected)) << candidate.name;
      candidates_.insert(candidate.name);
    }
  }

  /// Checks that many candidates, and not only the first.
  void try_candidates(size_t most) { most_candidates_ = most; }
  /// Verifies the kernels of all those whose names begin so, and runs one in so many.
  void sample_candidates(std::string prefix, size_t one_in) {
    most_candidates_ = SIZE_MAX;
    prefix_ = std::move(prefix);
    one_in_ = one_in;
  }
  const std::set<std::string>& candidates() const { return candidates_; }
  /// Checks this plan in place of the schedule's.
  void plan_by(std::function<schedule::Plan(const group::Contraction&, const Target&)> compose) {
    compose_ = std::move(compose);
  }

  /// Plans as if for a small device, which makes a small product take the tilings of a large one.
  void plan_for(int compute_units) { compute_units_ = compute_units; }
  /// Plans for a processor that this machine need not have. Legalisation expands what the device lacks.
  void plan_for_x86(std::vector<std::string> features) { x86_features_ = std::move(features); }
  const std::string& kernel_name() const { return kernel_name_; }

  /// How many kernels ran.
  size_t launches() const { return launches_; }

 private:
  int64_t actual(const Expr& size) const { return *substitute(size, sizes_).as_int(); }

  int add_buffer(const group::Buffer& buffer) {
    const auto seed = static_cast<uint64_t>(buffers_.size());
    buffers_.push_back(buffer);
    arrays_.push_back(array_of(buffer.type, actual(buffer.elements), [&](int64_t i) {
      return static_cast<double>(((i + 1000 * seed) * 0x9e3779b97f4a7c15 >> 40) % 7) - 3;
    }));
    sources_.push_back(to_constant(arrays_.back()));
    return static_cast<int>(seed);
  }

  Array evaluate(const Exprs& axes, const Expr& element) const {
    Exprs shape;
    for (const Expr& extent : extents_of(axes)) shape.emplace_back(actual(extent));
    const Exprs fixed = make_axes(shape, 1000);
    const ConstantPtr values = Constant::derived(fixed, substitute(substitute(element, axes, fixed), sizes_), sources_);
    std::vector<std::byte> bytes(values->byte_count());
    values->write_to(bytes);
    Array array{element.type()};
    for (size_t i = 0; i < bytes.size(); i += byte_size(array.type))
      array.elements.push_back(load_scalar(array.type, &bytes[i]));
    return array;
  }

  Array run(Rig& rig, const schedule::Plan& plan, int output) {
    std::vector<Array> arrays = arrays_;
    for (size_t i = arrays.size(); i < plan.buffers.size(); ++i) {
      arrays.push_back(filled(plan.buffers[i].type, actual(plan.buffers[i].elements), 99));
    }
    for (const schedule::Packing& packing : plan.packings)
      arrays[packing.buffer] = evaluate(packing.axes, packing.element);
    for (const schedule::Launch& launch : plan.launches) {
      if (actual(launch.groups) == 0) continue;
      ++launches_;
      std::vector<Array> buffers;
      for (const int buffer : launch.buffers) buffers.push_back(arrays[buffer]);
      std::vector<Bits> scalars;
      for (const Expr& argument : launch.arguments) scalars.push_back(substitute(argument, sizes_).bits());
      rig.load({launch.kernel});
      buffers = rig.run(0, actual(launch.groups), buffers, scalars);
      for (size_t i = 0; i < buffers.size(); ++i) arrays[launch.buffers[i]] = buffers[i];
    }
    return arrays[output];
  }

  int64_t next_id_ = 0;
  ExprMap sizes_ = {{schedule::thread_count(), 2}};
  std::vector<group::Buffer> buffers_;
  std::vector<Array> arrays_;
  std::vector<ConstantPtr> sources_;
  size_t launches_ = 0;
  int compute_units_ = 0;
  std::vector<std::string> x86_features_;
  std::string kernel_name_;
  size_t most_candidates_ = 1;
  std::string prefix_;
  size_t one_in_ = 1;
  size_t matches_ = 0;
  std::set<std::string> candidates_;
  std::function<schedule::Plan(const group::Contraction&, const Target&)> compose_;
};

constexpr DType kFloats[] = {DType::F32, DType::F16};

TEST_P(OnDevice, MultipliesByWeightsWithAnEpilogue) {
  for (const DType type : {DType::F32, DType::F16, DType::BF16, DType::I8}) {
    for (const auto& [m, n, k] : {std::array{49, 40, 72}, {5, 9, 11}, {70, 66, 130}}) {
      Contraction c;
      const Exprs x = c.axes({m, n, k});
      const Expr bias = c.input(type, {n}, {x[1]}, true);
      const Expr residual = c.input(type, {m, n}, {x[0], x[1]});
      const Expr first = c.input(type, {m, k}, {x[0], x[2]});
      c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {k, n}, {x[2], x[1]}, true), [&](const Expr& sum) {
        return cast(type, max(sum + cast(sum.type(), bias) + cast(sum.type(), residual), 0));
      });
    }
  }
}

TEST_P(OnDevice, MultipliesBatchesInEveryOrderOfFactorsAndResult) {
  for (const DType type : kFloats) {
    for (int order = 0; order < 8; ++order) {
      Contraction c;
      const Exprs x = order < 4 ? c.axes({3, 24, 40, 48}) : c.axes({2, 37, 18, 21});
      const auto factor = [&](const Expr& side, bool transposed) {
        const Exprs position = transposed ? Exprs{x[0], x[3], side} : Exprs{x[0], side, x[3]};
        return c.input(type, extents_of(position), position);
      };
      const Expr first = factor(x[1], (order & 1) != 0);
      c.check(*rig_, {x[0], x[1], x[2]}, {x[3]}, first, factor(x[2], (order & 2) != 0), {},
              order % 3 == 0 ? Exprs{x[0], x[2], x[1]} : Exprs{});
    }
  }
}

TEST_P(OnDevice, EveryCandidateGivesTheSameProduct) {
  for (const DType type : kFloats) {
    Contraction c;
    c.try_candidates(4);
    const Exprs x = c.axes({37, 40, 72});
    const Expr first = c.input(type, {37, 72}, {x[0], x[2]});
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {72, 40}, {x[2], x[1]}, true));
    EXPECT_EQ(c.candidates().size(), 4);
  }
}

/// One kernel, whose groups each make a block of the left operand in scratch and then multiply it.
schedule::Plan produce_and_consume(const group::Contraction& whole, const Target& target) {
  constexpr int64_t kBlock = 12;
  schedule::Plan plan{.buffers = whole.buffers};
  const Expr& m = whole.axes[0];
  const Expr& k = whole.inner[0];
  schedule::Writer writer(plan, target, "composed", floor_div(m.extent(), kBlock), std::min(target.max_threads, 128));
  writer.wait_for_inputs();
  const int scratch = writer.add_memory(kernel::Space::Shared, whole.lhs.type(), kBlock * *k.extent().as_int());
  const Expr row = plan.names.axis(kBlock);
  const ExprMap in_block = {{m, writer.group_id() * kBlock + row}};
  const Expr address = row * k.extent() + k;
  const group::Rows producer{.axes = {row, k},
                             .stages = {{.stores = {{scratch, address, substitute(whole.lhs, in_block)}}}}};
  EXPECT_TRUE(write_region(writer, producer));

  group::Contraction consumer = whole;
  consumer.axes[0] = row;
  consumer.lhs = writer.load(scratch, address);
  consumer.epilogue = schedule::instantiate(whole.epilogue, in_block);
  // A GPU's tiled kernels choose their own number of threads.
  EXPECT_TRUE(target.has_workgroups() ? write_region(writer, as_rows(consumer)) : write_region(writer, consumer));
  writer.finish();
  return plan;
}

TEST_P(OnDevice, GeneratorsWriteIntoRegionsOfOneKernel) {
  Contraction c;
  c.plan_by(produce_and_consume);
  const Exprs x = c.axes({36, 40, 24});
  const Expr scale = c.input(DType::F32, {24}, {x[2]}, true);
  const Expr first = max(c.input(DType::F32, {36, 24}, {x[0], x[2]}) * scale, 0);
  c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(DType::F32, {24, 40}, {x[2], x[1]}, true));
  EXPECT_EQ(c.launches(), 1);
}

TEST_P(OnDevice, ConvolvesWithPaddingAndStride) {
  for (const DType type : kFloats) {
    for (const auto& [channels, stride] : {std::array{3, 2}, {16, 1}, {24, 2}}) {
      Contraction c;
      const Exprs x = c.axes({2, 7, 5, 20, 3, 3, channels});
      const Expr row = x[1] * stride + x[4] - 1;
      const Expr column = x[2] * stride + x[5] - 1;
      const Expr inside = in_range(row, 7 * stride) & in_range(column, 5 * stride);
      const Expr image = c.input(type, {2, 7 * stride, 5 * stride, channels}, {x[0], row, column, x[6]}, false, inside);
      const Expr filter = c.input(type, {20, channels, 3, 3}, {x[3], x[6], x[4], x[5]}, true);
      c.check(*rig_, {x[0], x[1], x[2], x[3]}, {x[4], x[5], x[6]}, image, filter);
    }
  }
}

TEST_P(OnDevice, ComputesAFactorThatIsNotZeroBeyondItsEdge) {
  for (const DType type : kFloats) {
    Contraction c;
    const Exprs x = c.axes({19, 24, 40});
    const Expr scale = c.input(type, {40}, {x[2]});
    const Expr first = c.input(type, {19, 40}, {x[0], x[2]}) * scale + 1;
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {24, 40}, {x[1], x[2]}) + 2);
  }
}

TEST_P(OnDevice, MultipliesAtSizesFarFromTheirHints) {
  for (const DType type : kFloats) {
    for (const auto& [hint, size] : {std::array{128, 1}, {128, 37}, {4, 150}, {2000, 33}}) {
      Contraction c;
      const Expr length = c.open_size(hint, size);
      const Exprs x = c.axes({length, 16, length});
      const Expr first = c.input(type, {length, length}, {x[0], x[2]});
      c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {length, 16}, {x[2], x[1]}));
    }
  }
}

TEST_P(OnDevice, RunsOneTilingForEachBatchSize) {
  for (const int batch : {1, 3, 20}) {
    Contraction c;
    const Expr rows = c.open_size(1, batch) * 40;
    const Exprs x = c.axes({rows, 256, 8});
    const Expr first = c.input(DType::F16, {rows, 8}, {x[0], x[2]});
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(DType::F16, {8, 256}, {x[2], x[1]}, true));
    EXPECT_EQ(c.launches(), 1);
  }
}

/// A product by a large square weight, planned for one row.
schedule::Plan plan_for_any(const Expr& rows, const Target& target) {
  const Exprs x = make_axes(Exprs{rows, 1024, 1024});
  const Exprs addresses = {x[0] * 1024 + x[2], x[1] * 1024 + x[2]};
  const Expr sum = variable(10, DType::F32);
  const Exprs factors = {load(0, DType::F32, {&addresses[0], 1}), load(1, DType::F32, {&addresses[1], 1})};
  return schedule::schedule(
      group::Contraction{{{DType::F32, rows * 1024}, {DType::F32, 1024 * 1024, true}, {DType::F32, rows * 1024}},
                         {x[0], x[1]},
                         {x[2]},
                         factors[0],
                         factors[1],
                         sum,
                         {{2, x[0] * 1024 + x[1], sum}}},
      target);
}

TEST_P(OnDevice, KeepsNoPartialSumsForVeryManyRows) {
  if (!target().has_workgroups()) GTEST_SKIP();
  const Expr rows = symbol(0, {0, kMaxExtent}, 1);
  const auto runs = [&](const schedule::Launch& launch) {
    return substitute(launch.groups, {{rows, 1 << 20}}).as_int() != 0;
  };
  EXPECT_EQ(std::ranges::count_if(plan_for_any(rows, target()).launches, runs), 1);
}

/// For what the cost model chooses, on the GPUs that it was fitted to.
class OnFittedDevice : public OnDevice {};

TEST_P(OnFittedDevice, TakesLargeTilesForFarMoreRowsThanTheHint) {
  const Expr rows = symbol(0, {0, kMaxExtent}, 1);
  const schedule::Plan plan = plan_for_any(rows, target());
  int64_t threads = 0;
  for (const schedule::Launch& launch : plan.launches) {
    threads += *substitute(launch.groups, {{rows, 16384}}).as_int() * launch.kernel.threads;
  }
  // Each thread keeps 32 sums or more. F32 in two parts has two sums for each result.
  const int sums = 16384 * 1024 * (target().has(feature::kWgmma) ? 2 : 1);
  if (target().shared_bytes >= (48 << 10)) EXPECT_LE(threads, sums / 32);
}

TEST_P(OnDevice, SplitsALongSumAmongGroups) {
  for (const DType type : kFloats) {
    Contraction c;
    const Exprs x = c.axes({7, 12, 12008});
    const Expr first = c.input(type, {7, 12008}, {x[0], x[2]});
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {12, 12008}, {x[1], x[2]}, true),
            [](const Expr& sum) { return abs(sum); });
    if (target().compute_units >= 32) EXPECT_EQ(c.launches(), 2);
  }
}

TEST_P(OnDevice, FinishesInBandsATileThatSharedMemoryCannotHold) {
  if (target().shared_bytes > (64 << 10)) GTEST_SKIP();
  // The last tile ends inside a band, and then where one ends.
  for (const auto& [m, n, k] : {std::array{150, 136, 40}, {192, 130, 64}}) {
    Contraction c;
    c.plan_for(1);
    c.sample_candidates("gemm_128x128", 5);
    const Exprs x = c.axes({m, n, k});
    const Expr residual = c.input(DType::F16, {m, n}, {x[0], x[1]});
    const Expr first = c.input(DType::F16, {m, k}, {x[0], x[2]});
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(DType::F16, {k, n}, {x[2], x[1]}, true),
            [&](const Expr& sum) { return cast(DType::F16, sum) + residual; });
    if (target().name == "cooperative") EXPECT_FALSE(c.candidates().empty());
  }
}

TEST_P(OnDevice, MultipliesLargeTilesByWgmma) {
  if (!target().has(feature::kWgmma)) GTEST_SKIP();
  for (const auto& [m, n, k] : {std::array{130, 190, 328}, {250, 100, 200}, {100, 250, 136}}) {
    Contraction c;
    c.plan_for(1);
    c.sample_candidates("wgmma_128", 30);
    const DType type = m == 250 ? DType::BF16 : DType::F16;
    const Exprs x = c.axes({m, n, k});
    const Expr residual = c.input(DType::F32, {m, n}, {x[0], x[1]});
    const Expr first = c.input(type, {m, k}, {x[0], x[2]});
    c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(type, {k, n}, {x[2], x[1]}, true),
            [&](const Expr& sum) { return sum + residual; });
    EXPECT_TRUE(c.kernel_name().starts_with("wgmma")) << c.kernel_name();
  }
}

TEST_P(OnDevice, MultipliesByPersistentGroups) {
  if (!target().has(feature::kTensorCopy)) GTEST_SKIP();
  using enum DType;
  int order = 0;
  for (const auto& [lhs, rhs] : {std::pair{F16, F16}, {BF16, BF16}, {U8, I8}, {I8, I8}, {F8E4M3FN, F8E5M2}}) {
    for (const auto& [batch, m, n, k] : {std::array{1, 300, 128, 144}, {2, 136, 72, 48}, {1, 133, 67, 75}}) {
      Contraction c;
      c.plan_for(2);
      c.sample_candidates("persistent", 7);
      const Exprs x = c.axes({batch, ++order % 3 == 0 ? c.open_size(200, m) : Expr(m), n, k});
      const auto factor = [&](DType type, const Expr& side, bool transposed) {
        const Exprs position = transposed ? Exprs{x[0], x[3], side} : Exprs{x[0], side, x[3]};
        return cast(accumulator_for(type), c.input(type, extents_of(position), position));
      };
      const Expr residual = c.input(lhs, extents_of(std::span(x).first(3)), {x[0], x[1], x[2]});
      const Expr first = factor(lhs, x[1], order % 4 == 2);
      const Exprs outer = batch == 1 ? Exprs{x[1], x[2]} : Exprs{x[0], x[1], x[2]};
      c.check(*rig_, outer, {x[3]}, first, factor(rhs, x[2], order % 2 == 0), [&, type = lhs](const Expr& sum) {
        return cast(is_matrix_fp8(type) ? F32 : type, sum + cast(sum.type(), residual));
      });
      EXPECT_FALSE(c.candidates().empty()) << order;
    }
  }
}

TEST_P(OnDevice, ConvolvesByTensorCopies) {
  if (!target().has(feature::kTensorCopy)) GTEST_SKIP();
  for (const DType type : {DType::F16, DType::I8}) {
    for (const auto& [images, channels, taps, stride, dilation, padding] : {std::array{2, 64, 3, 1, 1, 1},
                                                                            {1, 96, 3, 2, 1, 1},
                                                                            {3, 32, 2, 1, 2, 0},
                                                                            {2, 48, 1, 2, 1, 0},
                                                                            {1, 32, 3, 1, 3, 2}}) {
      Contraction c;
      c.plan_for(2);
      c.sample_candidates("persistent", 3);
      const Exprs sides = {images == 2 ? c.open_size(16, 13) : Expr(13), 15};
      const auto places = [&, span = (taps - 1) * dilation - 2 * padding, step = stride](const Expr& side) {
        return floor_div(side - span - 1, step) + 1;
      };
      const Exprs x = c.axes({images, places(sides[0]), places(sides[1]), 40, taps, taps, channels});
      const Expr row = x[1] * stride + x[4] * dilation - padding;
      const Expr column = x[2] * stride + x[5] * dilation - padding;
      const Expr inside = padding == 0 ? boolean(true) : in_range(row, sides[0]) & in_range(column, sides[1]);
      const Expr image =
          c.input(type, {images, sides[0], sides[1], channels}, {x[0], row, column, x[6]}, false, inside);
      const Expr filter = c.input(type, {40, channels, taps, taps}, {x[3], x[6], x[4], x[5]}, true);
      c.check(*rig_, images == 1 ? Exprs{x[1], x[2], x[3]} : Exprs{x[0], x[1], x[2], x[3]},
              taps == 1 ? Exprs{x[6]} : Exprs{x[4], x[5], x[6]}, image, filter, {},
              stride == 1 ? Exprs{x[0], x[3], x[1], x[2]} : Exprs{});
      EXPECT_FALSE(c.candidates().empty()) << channels << " channels, " << taps << " taps";
    }
  }
}

TEST_P(OnDevice, MultipliesBytes) {
  for (const DType type : {DType::U8, DType::I8}) {
    for (const auto& [m, n, k] : {std::array{70, 48, 160}, {33, 21, 50}}) {
      Contraction c;
      c.try_candidates(2);
      const Exprs x = c.axes({m, n, k});
      const Expr first = c.input(type, {m, k}, {x[0], x[2]});
      c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(DType::I8, {k, n}, {x[2], x[1]}, m == 70));
    }
  }
}

TEST_P(OnDevice, SumsIntegersByPairsAndByFours) {
  for (const auto& [feature, name] : {std::pair{"avx2", "dot2"}, {"avxvnni", "dot4"}}) {
    for (const DType type : {DType::U8, DType::I8}) {
      Contraction c;
      c.plan_for_x86({feature});
      const Exprs x = c.axes({2, 7, 19, 13});
      const Expr zero = cast(DType::I16, c.input(type, {7}, {x[1]}));
      const Expr first = cast(DType::I16, c.input(type, {2, 7, 13}, {x[0], x[1], x[3]})) - zero;
      c.check(*rig_, {x[0], x[1], x[2]}, {x[3]}, first, c.input(DType::I8, {2, 13, 19}, {x[0], x[3], x[2]}, true));
      EXPECT_TRUE(c.kernel_name().starts_with(name)) << c.kernel_name();
    }
  }
}

TEST_P(OnDevice, ScalesSumsInFixedPointOverTheirWholeRange) {
  Contraction c;
  const Exprs x = c.axes({6, 44, 9});
  const Expr mantissa = cast(DType::I64, c.input(DType::I32, {44}, {x[1]}, true) * (INT32_MAX / 3));
  const Expr first = c.input(DType::I8, {6, 9}, {x[0], x[2]});
  c.check(*rig_, {x[0], x[1]}, {x[2]}, first, c.input(DType::I8, {9, 44}, {x[2], x[1]}, true), [&](const Expr& sum) {
    return cast(DType::I32, (cast(DType::I64, sum * 987654321) * mantissa + (1 << 30)) >> 31);
  });
}

INSTANTIATE_TEST_SUITE_P(Profiles, OnFittedDevice,
                         ::testing::Values("sim:sm_75", "sim:sm_90", "sim:sm_90a", "sim:cooperative"));
INSTANTIATE_TEST_SUITE_P(Profiles, OnDevice,
                         ::testing::Values("sim:sm_75", "sim:sm_90", "sim:sm_90a", "sim:cooperative", "sim:gfx942",
                                           "sim:gfx1100"));

}  // namespace
}  // namespace isorun::compiler::testing
