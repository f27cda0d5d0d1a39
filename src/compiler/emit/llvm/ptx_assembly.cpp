#include "compiler/emit/llvm/ptx_assembly.h"

#include <llvm/IR/InlineAsm.h>

#include "base/format.h"

namespace isorun::compiler::emit {
namespace {

std::string_view register_class(const llvm::Type* type) {
  if (type->isFloatTy()) return "f";
  if (type->isIntegerTy(1)) return "b";
  if (type->isIntegerTy(16)) return "h";
  return type->isIntegerTy(32) ? "r" : "l";
}

}  // namespace

std::string operand_list(size_t first, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i) list += format("{}${}", i == 0 ? "" : ", ", first + i);
  return "{" + list + "}";
}

llvm::SmallVector<llvm::Value*, 4> write_assembly(llvm::IRBuilder<>& ir, const std::string& text, llvm::Type* result,
                                                  int count, llvm::ArrayRef<llvm::Value*> inputs, bool pure,
                                                  bool in_place) {
  std::vector<std::string> constraints(count,
                                       count > 0 ? format("={}{}", in_place ? "" : "&", register_class(result)) : "");
  llvm::SmallVector<llvm::Type*> types;
  for (llvm::Value* input : inputs) {
    const auto tied = std::ssize(types) + count - std::ssize(inputs);
    constraints.push_back(in_place && tied >= 0 ? std::to_string(tied) : std::string(register_class(input->getType())));
    types.push_back(input->getType());
  }
  if (!pure) constraints.emplace_back("~{memory}");
  if (count > 1) result = llvm::StructType::get(ir.getContext(), llvm::SmallVector<llvm::Type*>(count, result));
  llvm::FunctionType* signature = llvm::FunctionType::get(result, types, false);
  llvm::CallInst* call = ir.CreateCall(llvm::InlineAsm::get(signature, text, join(constraints, ","), !pure), inputs);
  call->setConvergent();
  if (pure) call->setDoesNotAccessMemory();

  llvm::SmallVector<llvm::Value*, 4> results;
  for (int i = 0; i < count; ++i) results.push_back(count == 1 ? call : ir.CreateExtractValue(call, i));
  return results;
}

}  // namespace isorun::compiler::emit
