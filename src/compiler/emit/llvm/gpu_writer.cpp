#include "compiler/emit/llvm/gpu_writer.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace isorun::compiler::emit {

llvm::Function* declare_gpu_kernel(llvm::Module& module, const kernel::Kernel& kernel, const std::string& name) {
  llvm::LLVMContext& context = module.getContext();
  const module::KernelInfo info = describe(kernel, 0);
  std::vector<llvm::Type*> parameters(info.writes.size(), llvm::PointerType::get(context, kGlobalSpace));
  parameters.insert(parameters.end(), kernel.arguments.size(), llvm::Type::getInt64Ty(context));
  // They take 8 bytes each, and CUDA and HIP pass 4 KiB. Tensor maps take 128, and as many again to be aligned.
  constexpr int kMapBytes = 128;
  const size_t most = 512 - (kernel.tensor_maps.empty() ? 0 : (kernel.tensor_maps.size() + 1) * kMapBytes / 8);
  if (parameters.size() > most) {
    user_error("an operator needs a kernel with {} tensors and sizes, and the limit on this device is {}",
               parameters.size(), most);
  }
  const size_t first_map = parameters.size();
  parameters.insert(parameters.end(), kernel.tensor_maps.size(), llvm::PointerType::get(context, 0));
  llvm::FunctionType* signature = llvm::FunctionType::get(llvm::Type::getVoidTy(context), parameters, false);
  llvm::Function* function = llvm::Function::Create(signature, llvm::GlobalValue::ExternalLinkage, name, module);
  function->setConvergent();
  for (size_t i = first_map; i < parameters.size(); ++i) {
    function->addParamAttr(
        i, llvm::Attribute::getWithByValType(context, llvm::ArrayType::get(llvm::Type::getInt8Ty(context), kMapBytes)));
    function->addParamAttr(i, llvm::Attribute::getWithAlignment(context, llvm::Align(64)));
  }
  return function;
}

GpuWriter::GpuWriter(llvm::Function* function, const kernel::Kernel& kernel, int64_t shared_alignment)
    : FunctionWriter(function, kernel, true),
      info_(describe(kernel, 0)),
      layout_(lay_out_shared(kernel, shared_alignment)) {}

llvm::Value* GpuWriter::shared(int memory) {
  return ir().CreateConstGEP1_64(ir().getInt8Ty(), shared_block(), layout_.offsets[memory]);
}

llvm::Value* GpuWriter::load_piece(int memory, const Piece& piece) {
  llvm::Type* words = words_type(piece);
  const auto plain = [&] {
    llvm::LoadInst* value = ir().CreateAlignedLoad(words, piece.pointer, llvm::Align(piece.words * piece.word_bytes));
    if (is_read_only(memory)) {
      value->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir().getContext(), {}));
    }
    return Values{value};
  };
  const Values value = branch(piece.mask != nullptr ? piece.mask : ir().getTrue(), plain,
                              [&] { return Values{llvm::Constant::getNullValue(words)}; });
  return ir().CreateBitCast(value[0], type_of(piece.type));
}

void GpuWriter::store_piece(int, const Piece& piece, llvm::Value* value) {
  llvm::Value* words = ir().CreateBitCast(value, words_type(piece));
  const auto plain = [&] {
    ir().CreateAlignedStore(words, piece.pointer, llvm::Align(piece.words * piece.word_bytes));
    return Values{};
  };
  branch(piece.mask != nullptr ? piece.mask : ir().getTrue(), plain, [] { return Values{}; });
}

llvm::Value* GpuWriter::special_register(llvm::Intrinsic::ID which, uint32_t bound) {
  llvm::CallInst* value = ir().CreateIntrinsic(which, {}, {});
  value->setMetadata(llvm::LLVMContext::MD_range,
                     llvm::MDBuilder(ir().getContext()).createRange(llvm::APInt(32, 0), llvm::APInt(32, bound)));
  return value;
}

llvm::Value* GpuWriter::load(const Access& access) {
  Values parts;
  for (const Piece& piece : split(access)) parts.push_back(load_piece(access.memory, piece));
  return concatenate(parts);
}

void GpuWriter::store(const Access& access, llvm::Value* value) {
  for (const Piece& piece : split(access)) {
    store_piece(access.memory, piece, extract(value, piece.first_lane, piece.type.lanes));
  }
}

std::vector<GpuWriter::Piece> GpuWriter::split(const Access& access) {
  const int element_bytes = byte_size(access.type.element);
  const bool gathers = access.position->getType()->isVectorTy();
  const bool by_lane = gathers || (access.mask != nullptr && access.mask->getType()->isVectorTy());
  const int widest = by_lane ? 1 : static_cast<int>(std::min<int64_t>(access.alignment, 16)) / element_bytes;
  llvm::Value* start = gathers ? nullptr : address(access.memory, access.position);

  std::vector<Piece> pieces;
  for (int lane = 0; lane < access.type.lanes; lane += pieces.back().type.lanes) {
    const int lanes = std::min(widest, static_cast<int>(std::bit_floor<unsigned>(access.type.lanes - lane)));
    const int word_bytes = std::min(lanes * element_bytes, std::max(element_bytes, 4));
    llvm::Value* pointer = gathers ? address(access.memory, extract(access.position, lane))
                                   : ir().CreateConstGEP1_64(type_of({access.type.element}), start, lane);
    pieces.push_back({lane,
                      {access.type.element, lanes},
                      word_bytes,
                      lanes * element_bytes / word_bytes,
                      pointer,
                      access.mask != nullptr ? extract(access.mask, lane) : nullptr});
  }
  return pieces;
}

llvm::Type* GpuWriter::words_type(const Piece& piece) {
  llvm::Type* word = ir().getIntNTy(8 * piece.word_bytes);
  return piece.words == 1 ? word : llvm::FixedVectorType::get(word, piece.words);
}

bool GpuWriter::is_read_only(int memory) const {
  const kernel::Memory& described = kernel().memories[memory];
  return described.space == kernel::Space::Global &&
         (described.constant || (!described.written && !info_.starts_early));
}

llvm::Value* GpuWriter::shuffle(llvm::Value* value, int64_t lane_mask) {
  llvm::Type* type = value->getType();
  const unsigned bits = type->getPrimitiveSizeInBits();
  llvm::Type* padded = ir().getIntNTy(llvm::alignTo(bits, 32));
  Values words = to_words(ir().CreateZExt(ir().CreateBitCast(value, ir().getIntNTy(bits)), padded));
  for (llvm::Value*& word : words) word = shuffle_word(word, lane_mask);
  return ir().CreateBitCast(ir().CreateTrunc(ir().CreateBitCast(concatenate(words), padded), ir().getIntNTy(bits)),
                            type);
}

GpuWriter::Values GpuWriter::to_words(llvm::Value* value) {
  const unsigned count = value->getType()->getPrimitiveSizeInBits() / 32;
  llvm::Value* vector = ir().CreateBitCast(value, type_of({DType::U32, static_cast<int>(count)}));
  Values words;
  for (int i = 0; i < count; ++i) words.push_back(extract(vector, i));
  return words;
}

}  // namespace isorun::compiler::emit
