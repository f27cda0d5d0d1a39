#include "compiler/pipeline/compile.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/error.h"
#include "base/output_file.h"
#include "compiler/emit/bytecode/emit.h"
#include "compiler/emit/llvm/emit.h"
#include "compiler/emit/spirv/emit.h"
#include "compiler/host/host_program.h"
#include "compiler/host/initializers.h"
#include "compiler/host/print.h"
#include "compiler/host/tied_weights.h"
#include "compiler/ir/expr/blocked_weights.h"
#include "compiler/passes/passes.h"
#include "compiler/pipeline/tuner.h"
#include "compiler/schedule/cpu/sharing.h"
#include "compiler/schedule/cpu/tile_gemm.h"
#include "compiler/schedule/cpu/winograd_choice.h"
#include "compiler/schedule/generators.h"
#include "format/target/matrix_instructions.h"
#include "format/target/reproducible.h"

namespace isorun::compiler {
namespace {

/// Writes the texts that --dump-ir asks for, for one target.
class Dumper {
 public:
  Dumper(const Options& options, const Target& target) : folder_(options.dump_folder), prefix_(to_string(target)) {
    std::ranges::replace_if(prefix_, [](char c) { return c == ':' || c == '/' || c == ' '; }, '-');
  }

  bool is_on() const { return !folder_.empty(); }

  void write(std::string_view name, std::string_view text) const {
    if (!is_on()) return;
    write_file(format("{}/{}.{}", folder_, prefix_, name), text);
  }

 private:
  std::string folder_;
  std::string prefix_;
};

bool has_matrix_unit(const Target& target) {
  return std::ranges::any_of(matrix_instructions(target),
                             [](const MatrixInstruction& each) { return is_half(each.lhs); });
}

passes::NarrowProducts narrow_products(const Target& target) {
  const bool is_fixed = is_reproducible(target);
  return {.centered = dot_product_lanes(target, DType::I16, DType::I16) > 0,
          .signed_bytes = multiplies_bytes(target, DType::I8),
          .unsigned_bytes = multiplies_bytes(target, DType::U8),
          // Where the unit lacks them, it takes them as F16.
          .fp8 = !is_fixed && target.has_workgroups() && has_matrix_unit(target),
          .least_block = is_fixed || target.has_workgroups() ? kLeastGpuBlock : 2,
          .is_reproducible = is_fixed};
}

/// Runs the passes over Tensor IR. `log`, if given, receives the function after each one that changed it.
tensor::Function optimise(tensor::Function function, const Target& target, Precision precision, std::string* log) {
  std::string last;
  const auto done = [&](std::string_view pass) {
    if (log == nullptr) return;
    tensor::verify(function);
    const std::string text = to_string(function);
    if (std::exchange(last, text) != text) *log += format("==== after {}\n{}\n", pass, text);
  };
  passes::prune(function);
  done("import");
  if (optimizes()) passes::append_in_place(function);
  passes::expand_concats(function);
  // Reproducible code goes without the passes that change a rounding, or a term's place in its sum.
  const bool may_reorder = !is_reproducible(target);
  if (!may_reorder) passes::pin_arithmetic(function);
  if (!optimizes()) return function;
  passes::merge_branches(function);
  if (precision == Precision::Tf32) passes::allow_tf32(function);
  passes::keep_narrow(function, narrow_products(target));
  // On a GPU, only a convolution over many channels repays a copy of its input.
  const int64_t least_even_sum = target.has_workgroups() ? 128 : 0;
  passes::inline_views_and_fold(function, least_even_sum, {}, may_reorder);
  passes::settle_flags(function);
  passes::prune(function);
  done("inlining views");
  if (may_reorder) {
    passes::hoist_scales(function);
    passes::trim_windows(function);
  }
  if (target.has_workgroups()) {
    passes::prune(function);
    passes::stack_siblings(function, least_even_sum);
    passes::prune(function);
  }
  const DType operand_type = precision == Precision::F16    ? DType::F16
                             : precision == Precision::BF16 ? DType::BF16
                                                            : DType::F32;
  if (operand_type != DType::F32) passes::demote_contractions(function, operand_type);
  passes::prune(function);
  done("preparing contractions");
  passes::inline_single_uses(function);
  if (operand_type != DType::F32) passes::shorten_math(function, operand_type);
  if (may_reorder && target.has_workgroups() && !emulates_all_floats(target)) passes::use_native_math(function);
  if (may_reorder && !target.has_workgroups()) passes::shorten_gelus(function);
  passes::merge_sibling_reductions(function);
  // A kernel of CUDA takes addresses by the hundred, and other devices bind few buffers.
  if (target.has_workgroups()) passes::join_small_maps(function, target.kind == DeviceKind::Cuda ? 128 : 16);
  if (!target.has_workgroups()) {
    if (may_reorder) schedule::admit_winograd(function, target);
    passes::pad_windows(function, [&](const tensor::Node& node) {
      return schedule::takes_winograd(function, node, target) || schedule::takes_tiles(node, target);
    });
    if (!may_reorder) passes::hide_unskippable_padding(function);
  }
  const int64_t long_reduction = target.has_workgroups() || schedule::is_server(target) ? 1 << 14 : 1 << 18;
  if (!may_reorder) passes::split_long_reductions_in_order(function, long_reduction);
  // On a GPU the schedule splits them, which knows how they lie in memory.
  if (may_reorder && !target.has_workgroups()) {
    if (schedule::is_server(target)) passes::split_image_reductions(function);
    passes::split_long_reductions(function, long_reduction);
  }
  passes::prune(function);
  done("inlining single uses");
  passes::assign_rooms(function);
  done("assigning rooms");
  tensor::verify(function);
  return function;
}

emit::Emitter emitter_for(const Target& target) {
  switch (target.kind) {
    case DeviceKind::Cpu:
    case DeviceKind::Cuda:
    case DeviceKind::Hip: return emit::emit_llvm;
    case DeviceKind::Vulkan:
    case DeviceKind::Metal: return emit::emit_spirv;
    case DeviceKind::Vm:
    case DeviceKind::Sim: return emit::emit_bytecode;
  }
  internal_error("no emitter for {}", to_string(target));
}

module::Code emit_kernels(const std::vector<kernel::Kernel>& kernels, const Target& target, const Options& options,
                          const Dumper& dumper) {
  emit::Options settings{.threads = options.threads};
  if (dumper.is_on()) {
    std::string text;
    for (size_t i = 0; i < kernels.size(); ++i) text += format("// kernel {}\n{}\n", i, to_string(kernels[i]));
    dumper.write("kernels.txt", text);
    settings.dump = [&](const std::string& name, std::string_view contents) { dumper.write(name, contents); };
  }
  std::mutex progress_lock;
  size_t finished = 0;
  if (options.progress) {
    settings.advance = [&](size_t count) {
      const std::scoped_lock lock(progress_lock);
      options.progress("generating code", finished += count, kernels.size());
    };
  }
  return emitter_for(target)(kernels, target, settings);
}

module::Executable compile_for(const tensor::Program& program, const Target& target, const Options& options,
                               host::WeightTable& weights) {
  const Dumper dumper(options, target);
  std::string tensors;
  std::string refusals;
  std::string groups;
  const auto log = [&](std::string& text) { return dumper.is_on() ? &text : nullptr; };

  module::Executable executable{.target = target};
  Tuner tuner(target, emitter_for(target), options);
  host::KernelTable kernels(target, [&](const group::Group& group) { return tuner.schedule(group); }, log(groups));
  const auto fuses_attention = [&](const group::Attention& attention, const Expr& probability) {
    if (is_reproducible(target)) return false;
    return target.has_workgroups() ? schedule::can_fuse_attention_gpu(attention, probability, target)
                                   : schedule::can_fuse_attention_cpu(attention);
  };
  const auto judges_cascade = [&](const group::Cascade& cascade) {
    return schedule::cascade_saving_cpu(cascade, target);
  };
  const bool forms_cascades = !target.has_workgroups() && target.kind != DeviceKind::Vm && !is_reproducible(target);
  for (const tensor::Function& source : program.functions) {
    if (options.progress) options.progress("scheduling", executable.functions.size(), program.functions.size());
    tensor::Function function = optimise(source, target, options.precision, log(tensors));
    dumper.write("tensor.txt", tensors);
    const fusion::Options fusing{.refusals = log(refusals),
                                 .fuses_attention = fuses_attention,
                                 .keeps_order = is_reproducible(target),
                                 .writes_for_readers = target.has_workgroups(),
                                 .forms_chains = target.has_workgroups() && !is_reproducible(target),
                                 .judges_cascade = forms_cascades ? judges_cascade : fusion::CascadeJudge()};
    std::vector<fusion::Step> steps =
        optimizes() ? fusion::form_steps(function, fusing) : fusion::form_plain_steps(function, fusing.keeps_order);
    tuner.tune(steps);
    if (optimizes() && !target.has_workgroups()) share_tied_weights(function, steps, kernels);
    executable.functions.push_back(write_host_program(function, steps, kernels, weights));
  }
  executable.initializers = write_initializers(program.parameters, kernels, weights);
  dumper.write("fusion.txt", refusals);
  dumper.write("groups.txt", groups);
  if (options.timer) dumper.write("tuning.txt", tuner.log());
  executable.code = emit_kernels(kernels.kernels(), target, options, dumper);
  if (dumper.is_on()) dumper.write("host.txt", host::to_string(executable));
  return executable;
}

}  // namespace

bool optimizes() {
  const char* setting = std::getenv("ISORUN_OPTIMIZE");
  return setting == nullptr || std::string_view(setting) != "0";
}

module::Module compile(const tensor::Program& program, const std::vector<Target>& targets, const Options& options) {
  if (options.is_reproducible && options.precision != Precision::Model) {
    user_error("reproducible code computes in the model's own precision; leave out one of the two options");
  }
  module::Module module{.metadata = program.metadata};
  host::WeightTable weights(module.weights);
  for (const Target& target : targets) {
    const Target promised = options.is_reproducible ? make_reproducible(target) : target;
    module.executables.push_back(compile_for(program, promised, options, weights));
  }
  for (const tensor::Variable& variable : program.variables) {
    module::Variable& stored =
        module.variables.emplace_back(module::Variable{.name = variable.name,
                                                       .type = variable.initial.type,
                                                       .initial = weights.add(variable.initial.constant),
                                                       .is_seed = variable.is_seed});
    for (const Expr& size : variable.initial.shape) stored.shape.push_back(*size.as_int());
  }
  for (const tensor::Parameter& parameter : program.parameters) {
    const std::string digest = parameter.is_built_in ? to_string(hash_bytes(parameter.value.span())) : "";
    // A graph that comes without its weights has no value of its own for them.
    const bool has_value = parameter.value.size() == tensor_bytes(parameter.type, parameter.shape);
    module.parameters.push_back({parameter.name, parameter.type, parameter.shape, digest,
                                 has_value ? std::optional(parameter.value) : std::nullopt});
  }
  for (const tensor::Origin& origin : program.origins) module.origins.push_back({origin.name, origin.op_type});
  return module;
}

}  // namespace isorun::compiler
