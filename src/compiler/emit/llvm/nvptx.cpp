#include <llvm-c/Target.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <algorithm>

#include "base/error.h"
#include "compiler/emit/llvm/architecture.h"
#include "compiler/emit/llvm/gpu_writer.h"
#include "compiler/emit/llvm/ptx_assembly.h"
#include "compiler/emit/llvm/ptx_conversions.h"
#include "format/target/matrix_instructions.h"

namespace isorun::compiler::emit {
namespace {

using kernel::Op;
using kernel::Space;

/// One row of banks, so that a schedule's padding and swizzles mean the same in every Shared memory.
constexpr int64_t kSharedAlignment = 128;
/// The period of WarpgroupMultiply's swizzle, which the hardware takes from the address itself.
constexpr int64_t kSwizzleBytes = 1024;

std::string_view factor_name(DType type) {
  switch (type) {
    case DType::F32: return "tf32";
    case DType::I8: return "s8";
    case DType::F8E4M3FN: return "e4m3";
    case DType::F8E5M2: return "e5m2";
    default: return to_string(type);
  }
}

/// "f32.f16.f16"
std::string types_of(const MatrixInstruction& multiply) {
  return format("{}.{}.{}", is_byte(multiply.lhs) ? "s32" : "f32", factor_name(multiply.lhs),
                factor_name(multiply.rhs));
}

class PtxWriter final : public GpuWriter {
 public:
  PtxWriter(llvm::Function* function, const kernel::Kernel& kernel) : GpuWriter(function, kernel, kSharedAlignment) {}

 private:
  llvm::Value* shared_block() override {
    llvm::GlobalVariable* block = module().getNamedGlobal("shared");
    if (block == nullptr) {
      block = new llvm::GlobalVariable(module(), llvm::ArrayType::get(ir().getInt8Ty(), 0), false,
                                       llvm::GlobalValue::ExternalLinkage, nullptr, "shared", nullptr,
                                       llvm::GlobalValue::NotThreadLocal, kSharedSpace);
      block->setAlignment(llvm::Align(kSwizzleBytes));
    }
    return block;
  }

  llvm::Value* group_id() override { return special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, INT32_MAX); }
  llvm::Value* thread_id() override {
    return special_register(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, kernel().threads);
  }

  /// Grids have one dimension. ptxas knows how large a group's number can be, which the product hides.
  llvm::Value* hidden_zero() {
    return assembly("mov.u32 $0, %ctaid.z; mul.lo.u32 $0, $0, 0x9e3779b1;", ir().getInt32Ty(), 1, {}, true)[0];
  }

  /// PTX has no 8-bit registers.
  llvm::Type* register_type(const Piece& piece) { return ir().getIntNTy(8 * std::max(piece.word_bytes, 2)); }

  static std::string access_suffix(const Piece& piece) {
    return format("{}.b{}", piece.words == 1 ? "" : format(".v{}", piece.words), 8 * piece.word_bytes);
  }

  std::string_view space_name(int memory) const { return space_of(memory) == Space::Global ? "global" : "shared"; }

  llvm::Value* load_piece(int memory, const Piece& piece) override {
    if (piece.mask == nullptr || space_of(memory) == Space::Private) return GpuWriter::load_piece(memory, piece);

    // A predicated instruction keeps the block straight, so that many loads are in flight together.
    std::string text;
    for (int i = 0; i < piece.words; ++i) text += format("mov.b{} ${}, 0; ", 8 * std::max(piece.word_bytes, 2), i);
    const Location where = locate(piece.pointer, piece.words + 1);
    text += format("@${} ld.{}{}{} {}, {};", piece.words, space_name(memory), is_read_only(memory) ? ".nc" : "",
                   access_suffix(piece), operand_list(0, piece.words), where.text);
    Values loaded = assembly(text, register_type(piece), piece.words, {piece.mask, where.base});
    for (llvm::Value*& word : loaded) word = ir().CreateTrunc(word, words_type(piece)->getScalarType());
    return ir().CreateBitCast(concatenate(loaded), type_of(piece.type));
  }

  void store_piece(int memory, const Piece& piece, llvm::Value* value) override {
    if (piece.mask == nullptr || space_of(memory) == Space::Private)
      return GpuWriter::store_piece(memory, piece, value);
    llvm::Value* words = ir().CreateBitCast(value, words_type(piece));
    const Location where = locate(piece.pointer, 1);
    Values inputs = {piece.mask, where.base};
    for (int i = 0; i < piece.words; ++i) inputs.push_back(ir().CreateZExt(extract(words, i), register_type(piece)));
    assembly(format("@$0 st.{}{} {}, {};", space_name(memory), access_suffix(piece), where.text,
                    operand_list(2, piece.words)),
             inputs);
  }

  /// An address as inline assembly takes it: "[$1+64]" and the value of $1.
  struct Location {
    std::string text;
    llvm::Value* base;
  };

  Location locate(llvm::Value* pointer, size_t operand) {
    llvm::APInt offset(64, 0);
    llvm::Value* base = pointer->stripAndAccumulateConstantOffsets(module().getDataLayout(), offset, true);
    if (!offset.isSignedIntN(32)) {
      base = pointer;
      offset = 0;
    }
    const bool is_shared = pointer->getType()->getPointerAddressSpace() == kSharedSpace;
    llvm::Value* number = ir().CreatePtrToInt(base, ir().getInt64Ty());
    return {format("[${}+{}]", operand, offset.getSExtValue()),
            is_shared ? ir().CreateTrunc(number, ir().getInt32Ty()) : number};
  }

  Values assembly(const std::string& text, llvm::Type* result, int count, const Values& inputs, bool pure = false,
                  bool in_place = false) {
    return write_assembly(ir(), text, result, count, inputs, pure, in_place);
  }

  llvm::Value* assembly(const std::string& text, const Values& inputs = {}) {
    assembly(text, ir().getVoidTy(), 0, inputs);
    return nullptr;
  }

  llvm::Value* scalar_op(ScalarOp op, kernel::Type result, kernel::Type operand, const Values& operands) override {
    if (op == ScalarOp::Cast && result.lanes % 4 == 0) {
      if (operand.element == DType::F32 && is_byte(result.element)) return floats_to_bytes(ir(), operands[0], result);
      if (is_byte(operand.element) && result.element == DType::F32) return bytes_to_floats(ir(), operands[0], operand);
    }
    return GpuWriter::scalar_op(op, result, operand, operands);
  }

  llvm::Value* device_operation(const kernel::Instruction& instruction, const Values& operands) override {
    switch (instruction.op) {
      case Op::HiddenZero: return hidden_zero();
      case Op::Native: return native(instruction, operands);
      case Op::Prefetch: return prefetch(instruction, operands[0]);
      case Op::Atomic: return atomic(instruction, operands);
      case Op::Barrier: return barrier();
      case Op::ShuffleXor: return shuffle(operands[0], instruction.get<kernel::XorDistance>().threads);
      case Op::AsyncCopy: return async_copy(instruction, operands);
      case Op::AsyncCommit: return assembly("cp.async.commit_group;");
      case Op::AsyncWait: return assembly(format("cp.async.wait_group {};", instruction.get<kernel::InFlight>().most));
      case Op::MatrixLoad: return matrix_load(instruction, operands[0]);
      case Op::MatrixMultiply: return matrix_multiply(instruction, operands);
      case Op::WarpgroupMultiply: return warpgroup_multiply(instruction, operands);
      case Op::WarpgroupWait: return warpgroup_wait(instruction.get<kernel::InFlight>().most, operands[0]);
      case Op::PhaseInit: return phase_init(instruction, operands[0]);
      case Op::PhaseArrive: return phase_arrive(instruction, operands[0]);
      case Op::PhaseWait: return phase_wait(instruction, operands);
      case Op::TensorCopy: return tensor_copy(instruction, operands);
      case Op::SetRegisters: return set_registers(instruction.get<kernel::RegisterCount>().registers);
      case Op::DotProduct: return dot_product(instruction.get<MatrixInstruction>(), operands);
      case Op::GridWait: return assembly("griddepcontrol.wait;");
      case Op::GridRelease: return assembly("griddepcontrol.launch_dependents;");
      default: internal_error("kernel {} has an operation that PTX lacks", kernel().name);
    }
  }

  llvm::Value* floats_to_bf16(llvm::Value* floats, int lanes) {
    Values pairs;
    for (int lane = 0; lane < lanes; lane += 2) {
      const Values inputs = {extract(floats, std::min(lane + 1, lanes - 1)), extract(floats, lane)};
      llvm::Value* word = assembly("cvt.rn.bf16x2.f32 $0, $1, $2;", ir().getInt32Ty(), 1, inputs, true)[0];
      pairs.push_back(ir().CreateBitCast(word, type_of({DType::U16, 2})));
    }
    return extract(concatenate(pairs), 0, lanes);
  }

  /// `word`, in one instruction if it is (a & b) | c with two constants. ptxas would make two of it.
  llvm::Value* mask_and_set(llvm::Value* word) {
    using namespace llvm::PatternMatch;
    llvm::Value* source = nullptr;
    llvm::ConstantInt* mask = nullptr;
    llvm::ConstantInt* bits = nullptr;
    if (!match(word, m_c_Or(m_c_And(m_Value(source), m_ConstantInt(mask)), m_ConstantInt(bits)))) return word;
    return assembly("lop3.b32 $0, $1, $2, $3, 0xea;", ir().getInt32Ty(), 1, {source, mask, bits}, true)[0];
  }

  llvm::Value* native(const kernel::Instruction& instruction, const Values& operands) {
    if (instruction.get<kernel::NativeFunction>().kind == kernel::NativeFunction::Kind::ToBf16)
      return floats_to_bf16(operands[0], kernel().type(instruction.results[0]).lanes);
    if (instruction.get<kernel::NativeFunction>().kind == kernel::NativeFunction::Kind::HalvesMulAdd) {
      const Values inputs = {mask_and_set(to_words(operands[0])[0]), operands[1], operands[2]};
      llvm::Value* word = assembly("fma.rn.f16x2 $0, $1, $2, $3;", ir().getInt32Ty(), 1, inputs, true)[0];
      return ir().CreateBitCast(word, type_of({DType::F16, 2}));
    }
    using enum kernel::NativeFunction::Kind;
    const auto kind = instruction.get<kernel::NativeFunction>().kind;
    Values lanes;
    for (int lane = 0; lane < kernel().type(instruction.results[0]).lanes; ++lane) {
      llvm::Value* first = extract(operands.front(), lane);
      llvm::Value* last = extract(operands.back(), lane);
      lanes.push_back(kind == Max    ? ir().CreateMaxNum(first, last)
                      : kind == Exp2 ? ir().CreateIntrinsic(llvm::Intrinsic::nvvm_ex2_approx_ftz_f, {}, {first})
                                     : ir().CreateIntrinsic(llvm::Intrinsic::nvvm_div_approx_ftz_f, {}, {first, last}));
    }
    return concatenate(lanes);
  }

  llvm::Value* prefetch(const kernel::Instruction& instruction, llvm::Value* position) {
    if (space_of(instruction.memory) != Space::Global) return nullptr;
    const Location where = locate(address(instruction.memory, position), 0);
    return assembly(format("prefetch.global.L{} {};", instruction.get<kernel::CacheLevel>().level, where.text),
                    {where.base});
  }

  llvm::Value* atomic(const kernel::Instruction& instruction, const Values& operands) {
    const bool bitwise = instruction.scalar == ScalarOp::And || instruction.scalar == ScalarOp::Or;
    const char* arithmetic = is_signed(kernel().memories[instruction.memory].element) ? "s32" : "u32";
    const Location where = locate(address(instruction.memory, operands[0]), 1);
    const char* order = instruction.get<kernel::Ordering>().is_ordered ? "acq_rel" : "relaxed";
    return assembly(format("atom.{}.gpu.{}.{}.{} $0, {}, $2;", order, space_name(instruction.memory),
                           to_string(instruction.scalar), bitwise ? "b32" : arithmetic, where.text),
                    ir().getInt32Ty(), 1, {where.base, operands[1]})[0];
  }

  llvm::Value* shuffle_word(llvm::Value* word, int64_t lane_mask) override {
    return ir().CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, {},
                                {ir().getInt32(~0U), word, ir().getInt32(lane_mask), ir().getInt32(31)});
  }

  llvm::Value* async_copy(const kernel::Instruction& instruction, const Values& operands) {
    const int64_t bytes = int64_t{instruction.get<kernel::CopySource>().elements} *
                          byte_size(kernel().memories[instruction.memory].element);
    const Location to = locate(address(instruction.memory, operands[0]), 0);
    const Location from = locate(address(instruction.get<kernel::CopySource>().memory, operands[1]), 1);
    // Only 16-byte copies may bypass the L1 cache.
    const std::string text =
        format("cp.async.{}.shared.global{} {}, {}, {}", bytes == 16 ? "cg" : "ca",
               instruction.get<kernel::CopySource>().streams ? ".L2::256B" : "", to.text, from.text, bytes);
    if (operands.size() == 2) return assembly(text + ";", {to.base, from.base});
    return assembly(text + ", $2;", {to.base, from.base, ir().CreateNot(operands[2])});
  }

  llvm::Value* matrix_load(const kernel::Instruction& instruction, llvm::Value* position) {
    const kernel::Type type = kernel().type(instruction.results[0]);
    const int count = type.lanes * byte_size(type.element) / 4;
    const Location where = locate(address(instruction.memory, position), count);
    const std::string text = format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, {};", count,
                                    instruction.get<kernel::Orientation>().is_transposed ? ".trans" : "",
                                    operand_list(0, count), where.text);
    return ir().CreateBitCast(concatenate(assembly(text, ir().getInt32Ty(), count, {where.base})), type_of(type));
  }

  llvm::Value* dot_product(const MatrixInstruction& instruction, const Values& operands) {
    const auto sign = [](DType type) { return is_signed(type) ? "s32" : "u32"; };
    return assembly(format("dp4a.{}.{} $0, $1, $2, $3;", sign(instruction.lhs), sign(instruction.rhs)),
                    ir().getInt32Ty(), 1, {to_words(operands[0])[0], to_words(operands[1])[0], operands[2]}, true)[0];
  }

  llvm::Value* matrix_multiply(const kernel::Instruction& instruction, const Values& operands) {
    const auto& multiply = instruction.get<MatrixInstruction>();
    const Values a = to_words(operands[0]);
    const Values b = to_words(operands[1]);
    llvm::Value* accumulators = operands[2];
    if (multiply.lhs != DType::F32)
      return mma(multiply.shape.k, multiply, {a[0], a[1], a[2], a[3], b[0], b[1]}, accumulators);
    // The instruction for TF32 takes half K, with each thread's terms 4 apart. The order of terms is free, as
    // long as both operands have the same.
    accumulators = mma(8, multiply, {a[0], a[2], a[1], a[3], b[0], b[1]}, accumulators);
    return mma(8, multiply, {a[4], a[6], a[5], a[7], b[2], b[3]}, accumulators);
  }

  llvm::Value* mma(int k, const MatrixInstruction& multiply, Values inputs, llvm::Value* accumulators) {
    for (int lane = 0; lane < 4; ++lane) inputs.push_back(extract(accumulators, lane));
    const std::string text = format("mma.sync.aligned.m16n8k{}.row.col.{}.{} {}, {}, {}, {};", k, types_of(multiply),
                                    is_byte(multiply.lhs) ? "s32" : "f32", operand_list(0, 4), operand_list(4, 4),
                                    operand_list(8, 2), operand_list(10, 4));
    return concatenate(assembly(text, accumulators->getType()->getScalarType(), 4, inputs, true));
  }

  llvm::Value* barrier() {
    // wgmma and tensor copies reach shared memory by another path than the threads do.
    if (has_wgmma_) assembly("fence.proxy.async.shared::cta;");
    if (kernel().is_paired) return assembly("barrier.cluster.arrive; barrier.cluster.wait;");
    return ir().CreateIntrinsic(llvm::Intrinsic::nvvm_barrier0, {}, {});
  }

  llvm::Value* shared_address(int memory, llvm::Value* position) {
    return ir().CreatePtrToInt(address(memory, position), ir().getInt32Ty());
  }

  llvm::Value* phase_init(const kernel::Instruction& instruction, llvm::Value* position) {
    return assembly(format("mbarrier.init.shared::cta.b64 [$0], {};", instruction.get<kernel::Arrivals>().count),
                    {shared_address(instruction.memory, position)});
  }

  llvm::Value* phase_arrive(const kernel::Instruction& instruction, llvm::Value* position) {
    const auto& [bytes, is_paired] = instruction.get<kernel::Arrival>();
    const auto arrive = [bytes](std::string_view space, std::string_view place) {
      return bytes > 0 ? format("mbarrier.arrive.expect_tx.shared::{}.b64 _, [{}], {};", space, place, bytes)
                       : format("mbarrier.arrive.shared::{}.b64 _, [{}];", space, place);
    };
    const auto in_group = [&](int rank) {
      return format("mapa.shared::cluster.u32 at, $0, {}; {}", rank, arrive("cluster", "at"));
    };
    return assembly(is_paired ? format("{{ .reg .b32 at; {} {} }}", in_group(0), in_group(1)) : arrive("cta", "$0"),
                    {shared_address(instruction.memory, position)});
  }

  llvm::Value* phase_wait(const kernel::Instruction& instruction, const Values& operands) {
    return assembly(
        "{ .reg .pred done; WAIT: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra WAIT; }",
        {shared_address(instruction.memory, operands[0]), ir().CreateAnd(operands[1], 1)});
  }

  llvm::Value* tensor_copy(const kernel::Instruction& instruction, const Values& operands) {
    const auto& [number, barriers, fetcher] = instruction.get<kernel::BoxSource>();
    const TensorMap& map = kernel().tensor_maps[number];
    Values inputs = {shared_address(instruction.memory, operands[0]), shared_address(barriers, operands[1])};
    for (int lane = 0; lane < map.coordinate_count(); ++lane) {
      inputs.push_back(ir().CreateTrunc(extract(operands[2], lane), ir().getIntNTy(lane < map.rank() ? 32 : 16)));
    }
    const bool has_windows = !map.windows.empty();
    // The map must be read where the launch put it, so it goes by its name in the parameters.
    std::string text = format("{{ .reg .b64 map; mov.b64 map, {}_param_{}; cvta.param.u64 map, map; ",
                              function().getName().str(), function().arg_size() - kernel().tensor_maps.size() + number);
    if (fetcher >= 0) {
      text += format(
          ".reg .pred mine; .reg .b32 rank; .reg .b16 both; mov.b16 both, 3; mov.u32 rank, %cluster_ctarank; "
          "setp.eq.u32 mine, rank, {}; @mine ",
          fetcher);
    }
    text += format(
        "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{} [$0], [map, {}], [$1]{}{}; "
        "}}",
        map.rank(), has_windows ? ".im2col" : "", fetcher >= 0 ? ".multicast::cluster" : "",
        operand_list(2, map.rank()), has_windows ? ", " + operand_list(2 + map.rank(), map.windows.size()) : "",
        fetcher >= 0 ? ", both" : "");
    return assembly(text, inputs);
  }

  llvm::Value* set_registers(int count) {
    return assembly(
        format("setmaxnreg.{}.sync.aligned.u32 {};", count * kernel().threads > kUnitRegisters ? "inc" : "dec", count));
  }

  /// Runs `text` on the lanes of `accumulators`, which are its first operands, and `inputs`, which follow.
  llvm::Value* update_sums(const std::string& text, llvm::Value* accumulators, Values inputs) {
    const auto lanes = static_cast<int>(llvm::cast<llvm::FixedVectorType>(accumulators->getType())->getNumElements());
    for (int lane = 0; lane < lanes; ++lane) inputs.push_back(extract(accumulators, lane));
    return concatenate(assembly(text, accumulators->getType()->getScalarType(), lanes, inputs, false, true));
  }

  /// Names the part of an operand that begins `k_bytes` along K. A descriptor counts in 16 bytes. Beside the address it
  /// gives the distances between panels and between runs of 8 lines, and the swizzle.
  llvm::Value* matrix_descriptor(int memory, llvm::Value* position, int panel_pitch, int k_bytes) {
    constexpr uint64_t kHighWord = uint64_t{kSwizzleBytes / 16} << 32 | uint64_t{1} << 62;
    llvm::Value* start = shared_address(memory, position);
    const int rest =
        panel_pitch == 0 ? (1 << 16) + k_bytes / 16 : (panel_pitch / 8 << 16) + k_bytes / 2 * kLineBytes / 16;
    llvm::Value* low_word = ir().CreateAdd(ir().CreateAnd(ir().CreateLShr(start, 4), 0x3fff), ir().getInt32(rest));
    return ir().CreateOr(ir().CreateZExt(low_word, ir().getInt64Ty()), kHighWord);
  }

  llvm::Value* warpgroup_multiply(const kernel::Instruction& instruction, const Values& operands) {
    const int lanes = kernel().type(instruction.results[0]).lanes;
    const auto& [wgmma, pitches] = instruction.get<kernel::WarpgroupForm>();
    const Values words = operands[0]->getType()->isVectorTy() ? to_words(operands[0]) : Values();
    const auto* fixed = llvm::dyn_cast<llvm::Constant>(operands[2]);
    const bool starts_at_zero = fixed != nullptr && fixed->isNullValue();
    // Floats have a sign for each operand, and 16-bit operands in memory an orientation.
    std::string options = is_float(wgmma.lhs) ? ", 1, 1" : "";
    for (int which = words.empty() ? 0 : 1; is_half(wgmma.lhs) && which < 2; ++which)
      options += pitches[which] != 0 ? ", 1" : ", 0";
    const int size = byte_size(wgmma.lhs);
    Values inputs;
    std::string text = "wgmma.fence.sync.aligned;";
    for (int k = 0; k < wgmma.shape.k; k += least_k(wgmma.lhs)) {
      const std::string first =
          words.empty() ? format("${}", lanes + inputs.size()) : operand_list(lanes + inputs.size(), 4);
      if (words.empty()) {
        inputs.push_back(matrix_descriptor(instruction.memory, operands[0], pitches[0], k * size));
      } else {
        inputs.insert(inputs.end(), words.begin() + k / 4, words.begin() + k / 4 + 4);
      }
      text += format("\n\twgmma.mma_async.sync.aligned.m64n{}k{}.{} {}, {}, ${}, {}{};", wgmma.shape.n,
                     least_k(wgmma.lhs), types_of(wgmma), operand_list(0, lanes), first, lanes + inputs.size(),
                     starts_at_zero && k == 0 ? 0 : 1, options);
      inputs.push_back(matrix_descriptor(instruction.memory, operands[1], pitches[1], k * size));
    }
    text += "\n\twgmma.commit_group.sync.aligned;";
    return starts_at_zero ? concatenate(assembly(text, operands[2]->getType()->getScalarType(), lanes, inputs))
                          : update_sums(text, operands[2], inputs);
  }

  llvm::Value* warpgroup_wait(int64_t unfinished, llvm::Value* accumulators) {
    return update_sums(format("wgmma.wait_group.sync.aligned {};", unfinished), accumulators, {});
  }

  bool has_wgmma_ = has_operation(kernel().body, Op::WarpgroupMultiply);
};

void annotate(llvm::Function* function, llvm::StringRef key, int value) {
  llvm::LLVMContext& context = function->getContext();
  llvm::Constant* number = llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value);
  function->getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(function), llvm::MDString::get(context, key),
                                               llvm::ValueAsMetadata::get(number)}));
}

void write_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name, const Target&) {
  llvm::Function* function = declare_gpu_kernel(module, kernel, name);
  annotate(function, "kernel", 1);
  annotate(function, "maxntidx", kernel.threads);
  // Registers can move between warpgroups only if the assembler knows how many the group starts with.
  if (has_operation(kernel.body, Op::SetRegisters)) annotate(function, "minctasm", 1);
  if (kernel.is_paired) annotate(function, "maxclusterrank", 2);
  PtxWriter(function, kernel).write();
}

void finish(std::vector<std::byte>& image) {
  std::string text(reinterpret_cast<const char*>(image.data()), image.size());
  const auto replace = [&](std::string_view old, std::string_view with) {
    for (size_t at = 0; (at = text.find(old, at)) != std::string::npos;) text.replace(at, old.size(), with);
  };
  // LLVM 19 can bound a cluster's size but not fix it, so the one directive is made the other.
  replace(".maxclusterrank 2", ".reqnctapercluster 2, 1, 1");
  // Only images with wgmma on bytes of mixed signs need the newer driver.
  if (text.find("k32.s32.u8.s8") != std::string::npos) replace(".version 8.0", ".version 8.4");
  const auto bytes = std::as_bytes(std::span(text.c_str(), text.size() + 1));
  image.assign(bytes.begin(), bytes.end());
}

void initialize() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

}  // namespace

Architecture nvptx_architecture(const Target& target) {
  return {.triple = "nvptx64-nvidia-cuda",
          .processor = target.architecture,
          .fixed_features = "+ptx80",
          .textual = true,
          .shared_alignment = kSharedAlignment,
          // The driver compiles an image only when one of its kernels first runs.
          .values_per_image = 200,
          .initialize = initialize,
          .write_kernel = write_kernel,
          .finish = finish};
}

}  // namespace isorun::compiler::emit
