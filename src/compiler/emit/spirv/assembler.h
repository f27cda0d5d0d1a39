#pragma once

#include <map>
#include <optional>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "base/scalar.h"

namespace isorun::compiler::emit::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

/// Writes a SPIR-V module of one compute function, keeping its sections in order and its declarations unique.
class Assembler {
 public:
  /// A module with cooperative matrices is SPIR-V 1.5 under Vulkan's memory model, which they need. Any other is
  /// SPIR-V 1.3 under that of GLSL.
  explicit Assembler(bool cooperates);

  bool cooperates() const { return cooperates_; }

  Id fresh() { return next_id_++; }
  void require(spv::Capability capability, std::string_view extension = {});
  void execution_mode(spv::ExecutionMode mode, const Words& operands);
  void decorate(Id id, spv::Decoration decoration, const Words& operands = {});

  /// Integers are all unsigned, since each instruction says how it reads them, and an F16 is held as its bits.
  Id type(DType element, int lanes = 1);
  Id word_type(int lanes = 1) { return type(DType::U32, lanes); }
  Id half_type();
  Id pointer_type(spv::StorageClass storage, Id pointee);
  Id array_type(Id element, int64_t count);
  /// An array with an explicit layout. A `count` of 0 leaves its length open.
  Id strided_array_type(Id element, uint32_t stride, uint32_t count);
  /// A Block of `members` that lie `stride` bytes apart, each with `decoration` if there is one.
  Id block_type(const Words& members, uint32_t stride = 0, std::optional<spv::Decoration> decoration = {});

  /// Any other type, for which `result_type` is 0, or constant.
  Id declaration(spv::Op opcode, Id result_type, const Words& operands) {
    return declare(opcode, result_type, operands).first;
  }

  Id constant(DType element, Bits bits);
  Id word(uint32_t value) { return constant(DType::U32, value); }
  /// The value of `id` as an `element`, if it is a constant.
  std::optional<Bits> constant_value(DType element, Id id) const;
  Id specialisation_constant(uint32_t number);

  Id variable(spv::StorageClass storage, Id pointee);
  /// Component x of a built-in input of `lanes` words.
  Id built_in(spv::BuiltIn which, int lanes);

  Id op(spv::Op opcode, Id result_type, const Words& operands);
  /// An instruction of GLSL.std.450.
  Id extended(uint32_t instruction, Id result_type, Words operands);
  void statement(spv::Op opcode, const Words& operands);

  void begin_block(Id label);
  Id current_block() const { return block_; }
  /// Runs one of two bodies, and merges the values that they give, which have `types`.
  Words branch(Id condition, const Words& types, FunctionRef<Words()> then, FunctionRef<Words()> otherwise);
  /// Runs body(selector), for a selector below `count`. Merges the values given, unless `result_type` is 0.
  Id choose(Id selector, uint32_t count, Id result_type, FunctionRef<Id(uint32_t)> body);

  /// A phi in a loop's header, whose value from the back edge is not known yet.
  struct OpenPhi {
    Id id;
    size_t place;
  };
  OpenPhi open_phi(Id result_type, Id initial, Id entry_block, Id continue_block);
  void close_phi(const OpenPhi& phi, Id next) { body_[phi.place] = next; }

  Words finish() const;

 private:
  /// A type or a constant, and whether this call made it. `variant` tells apart those that differ in decorations alone.
  std::pair<Id, bool> declare(spv::Op opcode, Id result_type, const Words& operands, uint32_t variant = 0);

  bool cooperates_;
  Id next_id_ = 1;
  Id glsl_ = fresh();
  Id main_ = fresh();
  Id entry_block_ = fresh();
  Id block_ = entry_block_;
  Id void_type_ = 0;
  Id main_type_ = 0;

  std::set<spv::Capability> capabilities_{spv::CapabilityShader};
  std::set<std::string_view> extensions_;
  Words interface_;
  Words modes_;
  Words decorations_;
  Words declarations_;
  Words locals_;
  Words body_;

  std::map<Words, Id> declared_;
  std::unordered_map<Id, Bits> constants_;
  std::map<spv::BuiltIn, Id> built_ins_;
};

}  // namespace isorun::compiler::emit::spirv
