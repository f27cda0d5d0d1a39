#include "compiler/import/onnx/decoder.h"

#include <algorithm>
#include <array>
#include <set>

#include "compiler/import/generation/decoder_settings.h"
#include "compiler/import/generation/generate_entry.h"
#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reshape.h"
#include "format/module/generation.h"

namespace isorun::compiler::import::onnx {
namespace {

namespace generation = module::generation;

constexpr std::string_view kPast = "past_key_values";
constexpr std::string_view kStepInputs = "input_ids attention_mask position_ids num_logits_to_keep";
constexpr std::string_view kAdvice = "export it for text generation with a cache, as optimum and onnxruntime-genai do";

int place_of(const std::vector<ValueInfo>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &ValueInfo::name);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

class DecoderGraph {
 public:
  DecoderGraph(const Model& model, const DecoderSettings& settings) : model_(model), graph_(model.graph) {
    for (const StoredTensor& initializer : graph_.initializers) stored_[initializer.name] = &initializer;
    for (const Node& node : graph_.nodes) {
      for (const std::string_view name : node.outputs) producers_[name] = &node;
      count_reads(node);
    }
    logits_ = place_of(graph_.outputs, "logits");
    if (logits_ < 0 || !has_input("input_ids"))
      user_error(
          "the model cannot generate tokens, since it lacks the input \"input_ids\" or the output \"logits\"; {}",
          kAdvice);
    for (const ValueInfo& input : graph_.inputs) {
      if (input.name.starts_with(kPast)) {
        add_to_cache(input, settings);
      } else if (!has_word(kStepInputs, input.name) && !stored_.contains(input.name)) {
        user_error("the model cannot generate tokens, since nothing gives its input \"{}\"; {}", input.name, kAdvice);
      }
    }
    if (presents_.empty())
      user_error("the model cannot generate tokens, since it has no inputs \"{}\"; {}", kPast, kAdvice);
    traits_.stop_tokens = settings.stop_tokens;
    traits_.usual_context = settings.context;
    traits_.longest_context = settings.limits_context ? settings.context : 0;
    traits_.weight_bytes = weight_bytes();
    choose_cache_kind();
  }

  const DecoderTraits& traits() const { return traits_; }

  DecoderStepResult lower(Builder& b, const DecoderStep& step) const {
    Values arguments;
    for (size_t cached = 0; const ValueInfo& input : graph_.inputs) {
      if (input.name.starts_with(kPast)) {
        arguments.emplace_back(step.cache[cached++]);
      } else if (has_word(kStepInputs, input.name)) {
        arguments.emplace_back(ops::convert(b, step_input(b, step, input.name), element_type(input.type.type_code)));
      } else {
        arguments.emplace_back();
      }
    }
    RankChoices ranks(true);
    GraphLowering lowering(model_, b, ranks);
    lowering.lower_for(step, head());
    const Values outputs = lowering.lower_main(arguments);

    const Tensor& all = as_tensor(outputs[logits_], "the logits");
    ops::require_rank(all, 3, "the logits");
    ops::require_float(all, "the logits");
    const Shape shape = {step.batch(), ops::fixed(all.shape[2], "the size of the vocabulary")};
    b.check(eq(all.shape[0], step.batch()) & gt(all.shape[1], 0) & gt(shape[1], 0), "the logits do not fit the tokens");
    DecoderStepResult result{ops::convert(b, ops::reshape(b, step.last_rows(b, all), shape), DType::F32)};
    for (const int place : presents_) {
      const Tensor& past = step.cache[result.cache.size()];
      const Tensor& present = result.cache.emplace_back(as_tensor(outputs[place], "the cache"));
      ops::require_type(present, past.type, "the cache");
      ops::require_rank(present, past.rank(), "the cache");
    }
    return result;
  }

 private:
  bool has_input(std::string_view name) const { return place_of(graph_.inputs, name) >= 0; }
  int reads_of(std::string_view name) const { return reads_.contains(name) ? reads_.at(name) : 0; }
  const Node* producer_of(std::string_view name) const {
    return producers_.contains(name) ? producers_.at(name) : nullptr;
  }

  void count_reads(const Node& node) {
    for (const std::string_view name : node.inputs) ++reads_[name];
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& inner : attribute.graphs)
        std::ranges::for_each(inner.nodes, [&](const Node& each) { count_reads(each); });
    }
  }

  /// Tables, of which a token reads one row, do not count.
  uint64_t weight_bytes() const {
    std::set<std::string_view> names;
    for (const Node& node : graph_.nodes) {
      if (!node.op_type.starts_with("Gather") && !has_word("GroupQueryAttention RotaryEmbedding", node.op_type))
        names.insert(node.inputs.begin(), node.inputs.end());
    }
    uint64_t bytes = 0;
    for (const StoredTensor& tensor : graph_.initializers)
      bytes +=
          tensor.data && names.contains(tensor.name) ? tensor.data->elements() * bit_width(tensor.data->type()) / 8 : 0;
    return bytes;
  }

  void add_to_cache(const ValueInfo& input, const DecoderSettings& settings) {
    const std::string present = isorun::format("present{}", input.name.substr(kPast.size()));
    presents_.push_back(place_of(graph_.outputs, present));
    if (presents_.back() < 0)
      user_error("the model has no output \"{}\" for its input \"{}\"; {}", present, input.name, kAdvice);
    const std::optional<std::vector<Dimension>>& shape = input.type.shape;
    if (!shape || shape->size() != 4)
      user_error("input \"{}\" is not [batch, heads, tokens, head size], so isorun cannot keep it as a cache",
                 input.name);
    const auto size = [&](int axis, int64_t stated) {
      const int64_t found = (*shape)[axis].size > 0 ? (*shape)[axis].size : stated;
      if (found < 1 || found > INT32_MAX)
        user_error(
            "the size of dimension {} of input \"{}\" is unknown; keep the exporter's JSON files beside the model",
            axis, input.name);
      return found;
    };
    traits_.cache.push_back({std::string(input.name), element_type(input.type.type_code), size(1, settings.kv_heads),
                             size(3, settings.head_size)});
  }

  /// Whether a GroupQueryAttention alone reads and writes each tensor of the cache, and can do so in place.
  bool can_fix_cache(const std::vector<const Node*>& attentions) const {
    const auto owns_cache = [&](const Node* node) {
      if (node->inputs.size() < 5 || node->outputs.size() < 3) return false;
      return std::ranges::all_of(std::array{1, 2}, [&](int part) {
        const std::string_view past = node->inputs[part + 2];
        return past.starts_with(kPast) && has_input(past) && reads_of(past) == 1 &&
               reads_of(node->outputs[part]) == 0 &&
               node->outputs[part] == isorun::format("present{}", past.substr(kPast.size()));
      });
    };
    return attentions.size() * 2 == presents_.size() && std::ranges::all_of(attentions, owns_cache);
  }

  void choose_cache_kind() {
    std::vector<const Node*> attentions;
    for (const Node& node : graph_.nodes) {
      if (node.op_type != "GroupQueryAttention") continue;
      attentions.push_back(&node);
      if (node.inputs.size() <= 7 || !stored_.contains(node.inputs[7]) || stored_.at(node.inputs[7])->shape.empty())
        continue;
      const int64_t rotary_rows = std::min<int64_t>(stored_.at(node.inputs[7])->shape[0], INT32_MAX);
      if (traits_.longest_context == 0 || rotary_rows < traits_.longest_context) traits_.longest_context = rotary_rows;
    }
    // GroupQueryAttention knows of no padding at the start of a sequence.
    const bool can_pad = attentions.empty() && has_input("attention_mask") && has_input("position_ids");
    traits_.cache_kind = can_fix_cache(attentions) ? generation::kFixedCache
                         : can_pad                 ? generation::kGrowingCache
                                                   : generation::kUnpaddedCache;
  }

  /// The product that makes the logits, if only work on single elements follows it, and nothing else reads its input.
  const Node* head() const {
    const auto is_scalar_or_row = [&](std::string_view name) {
      const Node* node = producer_of(name);
      if (node == nullptr) return stored_.contains(name) && stored_.at(name)->shape.size() <= 1;
      return node->op_type == "Constant" && node->attributes.size() == 1 &&
             std::ranges::all_of(node->attributes[0].tensors,
                                 [](const StoredTensor& each) { return each.shape.size() <= 1; });
    };
    std::string_view name = graph_.outputs[logits_].name;
    for (int later_reads = 0; reads_of(name) == later_reads; later_reads = 1) {
      const Node* node = producer_of(name);
      if (node == nullptr || node->inputs.empty()) break;
      name = node->inputs[0];
      if (has_word("MatMul MatMulNBits", node->op_type)) return reads_of(name) == 1 ? node : nullptr;
      if (!has_word("Add Cast Div Identity Mul Tanh", node->op_type) ||
          !std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_scalar_or_row))
        break;
    }
    return nullptr;
  }

  static Tensor step_input(Builder& b, const DecoderStep& step, std::string_view name) {
    if (name == "input_ids") return step.tokens;
    if (name == "num_logits_to_keep")
      return b.from_elements(DType::I64, {}, {step.has_fixed_cache ? step.sequence() : 1});
    const auto count = [&](const Position& p) { return cast(DType::Index, step.counts.at({p[0]})); };
    const auto length = [&](const Position& p) { return cast(DType::Index, step.lengths.at({p[0]})); };
    if (name == "position_ids") {
      return b.map(step.tokens.shape, [&](const Position& p) {
        const Expr first = step.has_fixed_cache ? step.start(p[0]) : length(p) + count(p) - step.sequence();
        return cast(DType::I64, max(first + p[1], 0));
      });
    }
    const Expr columns = step.has_fixed_cache ? step.context() : step.context() + step.sequence();
    return b.map({step.batch(), columns}, [&](const Position& p) {
      return step.has_fixed_cache ? lt(p[1], step.start(p[0]) + step.sequence())
                                  : ge(p[1], columns - length(p) - count(p));
    });
  }

  const Model& model_;
  const Graph& graph_;
  std::unordered_map<std::string_view, const StoredTensor*> stored_;
  std::unordered_map<std::string_view, const Node*> producers_;
  /// By nodes, those of subgraphs included.
  std::unordered_map<std::string_view, int> reads_;
  DecoderTraits traits_;
  /// Places among the graph's outputs.
  int logits_ = -1;
  std::vector<int> presents_;
};

}  // namespace

void add_decoder_entry(const Model& model, const Options& options, tensor::Program& program) {
  const DecoderSettings settings = read_decoder_settings(options);
  const DecoderGraph decoder(model, settings);
  add_generate_entry(program, options, decoder.traits(),
                     [&](Builder& b, const DecoderStep& step) { return decoder.lower(b, step); });
}

}  // namespace isorun::compiler::import::onnx
