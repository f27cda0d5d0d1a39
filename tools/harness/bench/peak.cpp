#include "tools/harness/bench/peak.h"

#include <algorithm>

#include "base/format.h"
#include "base/function_ref.h"
#include "base/output_file.h"
#include "format/io/seeded.h"
#include "format/io/tensor_proto.h"
#include "tools/harness/bench/measured_engine.h"
#include "tools/harness/onnx/data.h"

namespace isorun::tools::harness::bench {
namespace {

using onnx::Fields;

constexpr int64_t kWidth = 1024;
constexpr int64_t kMostRows = 16384;
constexpr int64_t kRowFactor = 4;
/// Rows are added until a call takes this long. Every size counts, since on a busy machine only short calls run
/// undisturbed.
constexpr double kLongCall = 2e-3;
constexpr double kSecondsPerSize = 0.06;

/// An ONNX model from "x", of any number of rows, to "y".
class Probe {
 public:
  std::string node(const char* type, const std::string& left, const std::string& right) {
    Fields fields;
    fields.add(onnx::node::kInput, left).add(onnx::node::kInput, right).add(onnx::node::kOperator, type);
    last_ = format("v{}", count_++);
    graph_.add(onnx::graph::kNode, fields.add(onnx::node::kOutput, last_));
    flops_per_row_ += std::string_view(type) == "MatMul" ? 2 * kWidth * kWidth : kWidth;
    return last_;
  }

  std::string constant(std::vector<int64_t> shape, const std::vector<float>& elements) {
    return constant({DType::F32, std::move(shape), Bytes::copy_of(std::as_bytes(std::span(elements)))});
  }

  std::string constant(const HostTensor& tensor) {
    std::string name = format("v{}", count_++);
    graph_.add(onnx::graph::kInitializer, onnx::tensor_proto({name, protocol::Value::of(tensor)}));
    return name;
  }

  /// Its output is the last node's.
  Bytes file() const {
    constexpr int64_t kOperatorSet = 17;
    const Fields graph = Fields(graph_).add(onnx::graph::kInput, port("x")).add(onnx::graph::kOutput, port(last_));
    return onnx::with_graph(
        Fields().add(onnx::model::kOperatorSet, Fields().add(onnx::operator_set::kVersion, kOperatorSet)), graph);
  }

  double flops(int64_t rows) const { return static_cast<double>(flops_per_row_ * rows); }

 private:
  static Fields port(const std::string& name) {
    using namespace onnx;
    Fields sizes;
    sizes.add(shape::kDimension, Fields().add(shape::kName, "rows"));
    sizes.add(shape::kDimension, Fields().add(shape::kSize, kWidth));
    const Fields dense = Fields().add(type::kElement, io::onnx_code(DType::F32)).add(type::kShape, sizes);
    return Fields().add(value_info::kName, name).add(value_info::kType, Fields().add(type::kTensor, dense));
  }

  Fields graph_;
  int count_ = 0;
  std::string last_;
  int64_t flops_per_row_ = 0;
};

/// Each chain is a polynomial in x by Horner's rule, whose steps no compiler may fold.
Probe multiply_adds() {
  constexpr int kChains = 10;
  constexpr int kSteps = 24;
  Probe probe;
  const std::string half = probe.constant({}, {0.5F});
  std::vector<std::string> chains;
  chains.reserve(kChains);
  for (int chain = 0; chain < kChains; ++chain) chains.push_back(probe.constant({}, {static_cast<float>(chain + 2)}));
  for (int step = 0; step < kSteps; ++step) {
    for (std::string& value : chains) value = probe.node("Add", probe.node("Mul", value, "x"), half);
  }
  std::string sum = chains[0];
  for (int chain = 1; chain < kChains; ++chain) sum = probe.node("Add", sum, chains[chain]);
  return probe;
}

Probe matrix_products() {
  constexpr int kProducts = 4;
  Probe probe;
  // Hardware draws less power, and so clocks higher, on repeated numbers. These keep the scale of x.
  io::SeededNumbers numbers("weights");
  std::vector<float> elements(kWidth * kWidth);
  for (float& element : elements) element = static_cast<float>(numbers.next() % kWidth) * 2 / (kWidth * kWidth);
  const std::string weights = probe.constant({kWidth, kWidth}, elements);
  std::string value = "x";
  for (int i = 0; i < kProducts; ++i) value = probe.node("MatMul", value, weights);
  return probe;
}

/// The sum of each row, as a reduction or as a product with a vector.
Probe row_sums(bool as_product) {
  Probe probe;
  const int64_t axis = 1;
  const HostTensor axes = {DType::I64, {1}, Bytes::copy_of(std::as_bytes(std::span(&axis, 1)))};
  as_product ? probe.node("MatMul", "x", probe.constant({kWidth}, std::vector<float>(kWidth, 0.5F)))
             : probe.node("ReduceSum", "x", probe.constant(axes));
  return probe;
}

/// Gives the least time of a call on so many rows.
using Timer = FunctionRef<double(int64_t rows)>;

/// What `measure` makes of the probe's times, or 0 if it does not run.
double with_probe(const Probe& probe, Workload workload, const Entry& entry, const EngineRegistry& registry,
                  ArtifactCache& artifacts, FunctionRef<double(Timer)> measure) {
  Scratch scratch;
  workload.model = {"peak probe", scratch.new_path("probe.onnx")};
  workload.generation.reset();
  write_file(workload.model.source, onnx::as_text(probe.file()));
  const std::unique_ptr<Engine> engine = make_engine(workload, entry, registry, artifacts);
  double result = 0;
  try {
    engine->begin_case();
    const std::string module = artifacts.module_of(workload, entry, registry, engine->target()).path;
    engine->load({module, map_file(module)});
    result = measure([&](int64_t rows) {
      engine->run({{"x", protocol::Value::of(io::seeded_tensor("x", DType::F32, {rows, kWidth}))}});
      return std::ranges::min(engine->time(kSecondsPerSize));
    });
  } catch (const EngineFailure&) {
    result = 0;
  }
  artifacts.forget(workload.model);
  return result;
}

}  // namespace

double measure_peak_flops(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                          ArtifactCache& artifacts) {
  double best = 0;
  for (const Probe& probe : {multiply_adds(), matrix_products()}) {
    best = std::max(best, with_probe(probe, workload, entry, registry, artifacts, [&](Timer time) {
                      double rate = 0;
                      for (int64_t rows = kRowFactor; rows <= kMostRows; rows *= kRowFactor) {
                        const double seconds = time(rows);
                        rate = std::max(rate, probe.flops(rows) / seconds);
                        if (seconds > kLongCall) break;
                      }
                      return rate;
                    }));
  }
  return best;
}

double measure_peak_bandwidth(const Workload& workload, const Entry& entry, const EngineRegistry& registry,
                              ArtifactCache& artifacts) {
  constexpr int64_t kBytes = int64_t{512} << 20;
  constexpr int64_t kRows = kBytes / kWidth / sizeof(float);
  Workload exact = workload;
  exact.precision = "model";
  double best = 0;
  for (const bool as_product : {false, true}) {
    best = std::max(best, with_probe(row_sums(as_product), exact, entry, registry, artifacts,
                                     [](Timer time) { return kBytes / time(kRows); }));
  }
  return best;
}

}  // namespace isorun::tools::harness::bench
