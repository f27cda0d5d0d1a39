#include "compiler/emit/llvm/emit.h"

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/cpu_writer.h"

namespace isorun::compiler::emit {
namespace {

/// A run of kernels that share an image.
struct Part {
  size_t first = 0;
  size_t count = 0;
  size_t values = 0;
};

std::vector<Part> partition(std::span<const kernel::Kernel> kernels, size_t values_per_image) {
  std::vector<Part> parts;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (parts.empty() || parts.back().values >= values_per_image) parts.push_back({.first = i});
    parts.back().count += 1;
    parts.back().values += kernels[i].types.size();
  }
  return parts;
}

Architecture architecture_of(const Target& target) {
  if (target.architecture == "x86-64") return x86_64_architecture();
  if (target.architecture == "aarch64") return aarch64_architecture();
  if (target.architecture == "riscv64") return riscv_architecture(64);
  if (target.architecture == "riscv32") return riscv_architecture(32);
  if (target.architecture.starts_with("sm_")) return nvptx_architecture(target);
  if (target.architecture.starts_with("gfx")) return amdgpu_architecture(target);
  user_error("cannot generate native code for the architecture \"{}\" of {}; the vm device runs on any machine",
             target.architecture, to_string(target));
}

/// Makes code generators for one target.
class BackEnd {
 public:
  BackEnd(const Architecture& architecture, const Target& target) : architecture_(architecture) {
    // LLVM's registry belongs to the process and has no lock of its own.
    static std::mutex registry;
    const std::scoped_lock lock(registry);
    architecture.initialize();
    std::string error;
    back_end_ = llvm::TargetRegistry::lookupTarget(architecture.triple, error);
    if (back_end_ == nullptr) internal_error("LLVM has no back end for {}: {}", architecture.triple, error);

    const std::unique_ptr<llvm::MCSubtargetInfo> known(back_end_->createMCSubtargetInfo(architecture.triple, "", ""));
    if (!known->isCPUStringValid(architecture.processor)) {
      user_error("cannot generate code for the architecture \"{}\" of {}", target.architecture, to_string(target));
    }
    features_ = architecture.fixed_features;
    for (const llvm::SubtargetFeatureKV& feature : known->getAllProcessorFeatures()) {
      if (target.has(feature.Key)) features_ += format("{}+{}", features_.empty() ? "" : ",", feature.Key);
    }
  }

  std::unique_ptr<llvm::TargetMachine> create_machine() const {
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return std::unique_ptr<llvm::TargetMachine>(
        back_end_->createTargetMachine(architecture_.triple, architecture_.processor, features_, options,
                                       llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  }

 private:
  const Architecture& architecture_;
  const llvm::Target* back_end_ = nullptr;
  std::string features_;
};

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) internal_error("invalid LLVM IR: {}", problems);
}

std::string to_text(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, nullptr);
  return text;
}

/// Schedules have already vectorised, unrolled and hoisted, so two cheap passes are all that precede code generation.
std::vector<std::byte> generate(llvm::Module& module, llvm::TargetMachine& machine, bool textual) {
  llvm::TargetLibraryInfoImpl library(machine.getTargetTriple());
  library.disableAllFunctions();

  llvm::SmallVector<char, 0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(library));
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
  const auto file_type = textual ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, file_type))
    internal_error("LLVM cannot write this file type");
  passes.run(module);

  const auto bytes = std::as_bytes(std::span(output));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

module::Code emit_llvm(std::span<const kernel::Kernel> kernels, const Target& target, const Options& options) {
  const Architecture architecture = architecture_of(target);
  const BackEnd back_end(architecture, target);
  const std::vector<Part> parts = partition(kernels, architecture.values_per_image);

  // The largest first, so that no thread is left with a long job at the end.
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](size_t image) { return parts[image].values; });

  module::Code code{.images = std::vector<Bytes>(parts.size()),
                    .kernels = std::vector<module::KernelInfo>(kernels.size())};
  if (target.kind == DeviceKind::Cpu) code.input_alignment = kCpuInputAlignment;
  parallel_for(parts.size(), options.threads, [&](size_t turn) {
    const size_t image = order[turn];
    const Part& part = parts[image];
    const std::unique_ptr<llvm::TargetMachine> machine = back_end.create_machine();
    llvm::LLVMContext context;
    llvm::Module module("isorun", context);
    module.setTargetTriple(architecture.triple);
    module.setDataLayout(machine->createDataLayout());

    for (size_t i = part.first; i < part.first + part.count; ++i) {
      module::KernelInfo& info = code.kernels[i] = describe(kernels[i], i);
      info.image = static_cast<int32_t>(image);
      info.shared_bytes = lay_out_shared(kernels[i], architecture.shared_alignment).bytes;
      architecture.write_kernel(module, kernels[i], info.name, target);
    }
    if (options.dump) options.dump(format("image{}.ll", image), to_text(module));
    verify(module);

    std::vector<std::byte> bytes = generate(module, *machine, architecture.textual);
    const auto dump = [&](std::string_view extension) {
      if (!options.dump || extension.empty()) return;
      options.dump(format("image{}.{}", image, extension), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    };
    dump(architecture.textual ? "ptx" : "o");
    architecture.finish(bytes);
    dump(architecture.image_extension);
    code.images[image] = Bytes(std::move(bytes));
    if (options.advance) options.advance(part.count);
  });
  return code;
}

}  // namespace isorun::compiler::emit
