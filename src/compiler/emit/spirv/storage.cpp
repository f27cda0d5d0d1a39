#include "compiler/emit/spirv/storage.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compiler/emit/common/emitter.h"
#include "format/target/spirv_abi.h"

namespace isorun::compiler::emit::spirv {
namespace {

namespace abi = spirv_abi;

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

Words split_vector(Assembler& out, DType element, Id vector, int lanes) {
  if (lanes == 1) return {vector};
  Words parts;
  for (uint32_t i = 0; i < lanes; ++i) parts.push_back(out.op(spv::OpCompositeExtract, out.type(element), {vector, i}));
  return parts;
}

Id join_vector(Assembler& out, DType element, const Words& parts) {
  if (parts.size() == 1) return parts[0];
  return out.op(spv::OpCompositeConstruct, out.type(element, static_cast<int>(parts.size())), parts);
}

/// The number of the unit of `lanes` elements that holds `position`. Whole units of a constant offset are added after
/// the shift, where the driver can see them.
Id unit_number(Arithmetic& math, Id position, int lanes) {
  const auto [base, offset] = math.as_sum(position);
  const Id rest = math.with_number(ScalarOp::Add, base, offset & (lanes - 1));
  return math.with_number(ScalarOp::Add, math.with_number(ScalarOp::Shr, rest, log2_of(lanes)),
                          offset >> log2_of(lanes));
}

Id relaxed_atomic(Assembler& out, spv::Op opcode, spv::Scope scope, Id pointer, Id value) {
  return out.op(opcode, out.word_type(), {pointer, out.word(scope), out.word(spv::MemorySemanticsMaskNone), value});
}

/// Shared or Private memory: an array of vectors as wide as its widest access, since it can have only one type.
class LocalArray final : public Storage {
 public:
  LocalArray(Assembler& out, Arithmetic& math, const kernel::Memory& memory, const MemoryUse& use)
      : out_(out), math_(math), element_(memory.element) {
    if (memory.space == kernel::Space::Shared) {
      storage_ = spv::StorageClassWorkgroup;
      if (!use.atomic) lanes_ = std::min({use.widest, 4, kWidestAccess / byte_size(element_)});
    }
    const int64_t count = std::max<int64_t>((memory.elements + lanes_ - 1) / lanes_, 1);
    variable_ = out_.variable(storage_, out_.array_type(out_.type(element_, lanes_), count));
  }

  bool has_access_of(int count) const override { return count == lanes_; }

  Words read(Id position, int count) override {
    const Id value = out_.op(spv::OpLoad, out_.type(element_, count), {pointer(position, count)});
    return split_vector(out_, element_, value, count);
  }

  void write(Id position, const Words& values) override {
    const Id value = join_vector(out_, element_, values);
    out_.statement(spv::OpStore, {pointer(position, static_cast<int>(values.size())), value});
  }

  Id update(spv::Op opcode, Id position, Id value) override {
    return relaxed_atomic(out_, opcode, spv::ScopeWorkgroup, pointer(position, 1), value);
  }

 private:
  Id pointer(Id position, int count) {
    Words path{variable_, position};
    if (lanes_ > 1) {
      path[1] = unit_number(math_, position, lanes_);
      const auto [base, offset] = math_.as_sum(position);
      const Id rest = math_.with_number(ScalarOp::Add, base, offset & (lanes_ - 1));
      if (count == 1) path.push_back(math_.with_number(ScalarOp::And, rest, lanes_ - 1));
    }
    return out_.op(spv::OpAccessChain, out_.pointer_type(storage_, out_.type(element_, count)), path);
  }

  Assembler& out_;
  Arithmetic& math_;
  DType element_;
  spv::StorageClass storage_ = spv::StorageClassFunction;
  int lanes_ = 1;
  Id variable_ = 0;
};

/// Memory with a layout, which is accessed as single small integers or as one, two or four words, whatever its
/// elements.
class Buffer : public Storage {
 public:
  Buffer(Assembler& out, Arithmetic& math, Packer& packer, const kernel::Memory& memory)
      : out_(out),
        math_(math),
        packer_(packer),
        element_(memory.element),
        is_shared_(memory.space == kernel::Space::Shared) {}

  bool has_access_of(int count) const final { return count * size() >= 4 && count * size() <= kWidestAccess; }

  Words read(Id position, int count) final {
    const int bytes = count * size();
    const Id type = unit_type(bytes);
    const Id unit = access(position, bytes, type, [&](Id pointer, const Words& attributes) {
      return out_.op(spv::OpLoad, type, with({pointer}, attributes));
    });
    return bytes < 4 ? Words{unit} : packer_.unpack(element_, split_vector(out_, DType::U32, unit, bytes / 4));
  }

  void write(Id position, const Words& values) final {
    const int bytes = static_cast<int>(values.size()) * size();
    const Id unit = bytes < 4 ? values[0] : join_vector(out_, DType::U32, packer_.pack(element_, values));
    access(position, bytes, 0, [&](Id pointer, const Words& attributes) {
      out_.statement(spv::OpStore, with({pointer, unit}, attributes));
      return Id{0};
    });
  }

  Id update(spv::Op opcode, Id position, Id value) final {
    return access(position, 4, out_.word_type(), [&](Id pointer, const Words&) {
      return relaxed_atomic(out_, opcode, is_shared_ ? spv::ScopeWorkgroup : spv::ScopeDevice, pointer, value);
    });
  }

 protected:
  /// Takes a pointer and the memory operands that go with it.
  using Use = FunctionRef<Id(Id, const Words&)>;

  /// Points `use` at the unit of `bytes` at `position`, and gives its result, which has `result_type` or is 0.
  virtual Id access(Id position, int bytes, Id result_type, Use use) = 0;

  int size() const { return byte_size(element_); }

  Id unit_type(int bytes) {
    if (is_shared_) {
      if (bytes == 1) out_.require(spv::CapabilityWorkgroupMemoryExplicitLayout8BitAccessKHR);
      if (bytes == 2) out_.require(spv::CapabilityWorkgroupMemoryExplicitLayout16BitAccessKHR);
    } else {
      if (bytes == 1) out_.require(spv::CapabilityStorageBuffer8BitAccess, "SPV_KHR_8bit_storage");
      if (bytes == 2) out_.require(spv::CapabilityStorageBuffer16BitAccess);
    }
    return bytes < 4 ? out_.type(element_) : out_.word_type(bytes / 4);
  }

  Assembler& out_;
  Arithmetic& math_;

 private:
  static Words with(Words operands, const Words& attributes) {
    operands.insert(operands.end(), attributes.begin(), attributes.end());
    return operands;
  }

  Packer& packer_;
  DType element_;
  bool is_shared_;
};

/// All of a group's shared memory, declared once for every type of unit that is accessed in it.
class SharedViews {
 public:
  SharedViews(Assembler& out, int64_t bytes) : out_(out), bytes_(bytes) {}

  Id view(Id unit, int bytes) {
    Id& variable = views_[bytes];
    if (variable != 0) return variable;
    out_.require(spv::CapabilityWorkgroupMemoryExplicitLayoutKHR, "SPV_KHR_workgroup_memory_explicit_layout");
    const Id array = out_.strided_array_type(unit, bytes, static_cast<uint32_t>(bytes_ / bytes));
    variable = out_.variable(spv::StorageClassWorkgroup, out_.block_type({array}));
    out_.decorate(variable, spv::DecorationAliased);
    return variable;
  }

 private:
  Assembler& out_;
  int64_t bytes_;
  std::map<int, Id> views_;
};

/// Shared memory at a known offset, in a kernel with cooperative matrices. Unlike a LocalArray it takes accesses of
/// every width, and may lie over another.
class SharedBuffer final : public Buffer {
 public:
  SharedBuffer(Assembler& out, Arithmetic& math, Packer& packer, const kernel::Memory& memory,
               std::shared_ptr<SharedViews> views, int64_t offset)
      : Buffer(out, math, packer, memory), views_(std::move(views)), offset_(offset) {}

  Pointer point_into_array(Id position) override { return point(position, kWidestAccess); }

 private:
  Id access(Id position, int bytes, Id /*result_type*/, Use use) override {
    const Pointer pointer = point(position, bytes);
    return use(pointer.id, pointer.attributes);
  }

  Pointer point(Id position, int bytes) {
    const Id unit = unit_type(bytes);
    const Id index = math_.with_number(ScalarOp::Add, unit_number(math_, position, bytes / size()), offset_ / bytes);
    const Id pointer = out_.op(spv::OpAccessChain, out_.pointer_type(spv::StorageClassWorkgroup, unit),
                               {views_->view(unit, bytes), out_.word(0), index});
    return {pointer, {spv::MemoryAccessNonPrivatePointerMask}};
  }

  std::shared_ptr<SharedViews> views_;
  int64_t offset_;
};

/// A buffer given by its device address.
class AddressedBuffer final : public Buffer {
 public:
  AddressedBuffer(Assembler& out, Arithmetic& math, Packer& packer, const kernel::Memory& memory, const MemoryUse& use,
                  const Words& slot)
      : Buffer(out, math, packer, memory), address_(math.from_words(DType::U64, slot)) {
    out_.require(spv::CapabilityPhysicalStorageBufferAddresses, "SPV_KHR_physical_storage_buffer");
    if (!memory.written) decoration_ = spv::DecorationNonWritable;
    if (use.coherent && out.cooperates()) {
      attributes_ |= spv::MemoryAccessNonPrivatePointerMask;
    } else if (use.coherent) {
      decoration_ = spv::DecorationCoherent;
    }
  }

  Pointer point_into_array(Id position) override { return point(position, kWidestAccess, /*in_array=*/true); }

 private:
  Id access(Id position, int bytes, Id /*result_type*/, Use use) override {
    const Pointer pointer = point(position, bytes, /*in_array=*/false);
    return use(pointer.id, pointer.attributes);
  }

  Pointer point(Id position, int bytes, bool in_array) {
    constexpr auto kStorage = spv::StorageClassPhysicalStorageBuffer;
    const auto [base, offset] = math_.as_sum(position);
    const Id wide = math_.apply(ScalarOp::Cast, DType::I64, DType::I32, {base});
    const Id distance = math_.with_number(ScalarOp::Mul, wide, size(), DType::I64);
    const Id start = math_.apply(ScalarOp::Add, DType::I64, DType::I64, {address_, distance});
    const Id address = math_.with_number(ScalarOp::Add, start, int64_t{offset} * size(), DType::I64);

    // Only a member of a block can say that it is read-only or coherent.
    const Id unit = unit_type(bytes);
    const Id member = in_array ? out_.strided_array_type(unit, bytes, 0) : unit;
    const Id block_pointer = out_.pointer_type(kStorage, out_.block_type({member}, 0, decoration_));
    Words path{out_.op(spv::OpConvertUToPtr, block_pointer, {address}), out_.word(0)};
    if (in_array) path.push_back(out_.word(0));
    return {out_.op(spv::OpAccessChain, out_.pointer_type(kStorage, unit), path),
            {attributes_, static_cast<uint32_t>(bytes)}};
  }

  Id address_;
  uint32_t attributes_ = spv::MemoryAccessAlignedMask;
  std::optional<spv::Decoration> decoration_;
};

/// The storage bindings, each declared once for every type of unit that is read through it.
class Windows {
 public:
  Windows(Assembler& out, bool coherent) : out_(out), coherent_(coherent) {}

  Id view(uint32_t window, Id unit, int bytes) {
    Id& variable = views_[{window, bytes}];
    if (variable != 0) return variable;
    variable =
        out_.variable(spv::StorageClassStorageBuffer, out_.block_type({out_.strided_array_type(unit, bytes, 0)}));
    out_.decorate(variable, spv::DecorationDescriptorSet, {0});
    out_.decorate(variable, spv::DecorationBinding, {abi::kFirstWindowBinding + window});
    out_.decorate(variable, spv::DecorationAliased);
    if (coherent_) out_.decorate(variable, spv::DecorationCoherent);
    return variable;
  }

 private:
  Assembler& out_;
  bool coherent_;
  std::map<std::pair<uint32_t, int>, Id> views_;
};

/// A buffer given by its position among the windows.
class WindowedBuffer final : public Buffer {
 public:
  WindowedBuffer(Assembler& out, Arithmetic& math, Packer& packer, const kernel::Memory& memory,
                 std::shared_ptr<Windows> windows, int number, Id start)
      : Buffer(out, math, packer, memory),
        windows_(std::move(windows)),
        start_(start),
        window_(out.specialisation_constant(number)),
        spans_windows_(math.apply(ScalarOp::Eq, DType::Bool, DType::U32, {window_, out.word(abi::kAnyWindow)})) {}

 private:
  Id access(Id position, int bytes, Id result_type, Use use) override {
    const auto with_number = [&](ScalarOp op, Id x, int64_t n) { return math_.with_number(op, x, n, DType::U32); };
    const Id distance = with_number(ScalarOp::Shl, position, log2_of(size()));
    const Id address = math_.apply(ScalarOp::Add, DType::U32, DType::U32, {start_, distance});
    const Id within = with_number(ScalarOp::And, address, abi::kWindowBytes - 1);
    const Id index = with_number(ScalarOp::Shr, within, log2_of(bytes));
    const Id window =
        math_.select(DType::U32, spans_windows_, with_number(ScalarOp::Shr, address, abi::kWindowBits), window_);

    const Id unit = unit_type(bytes);
    const Id pointer_type = out_.pointer_type(spv::StorageClassStorageBuffer, unit);
    return out_.choose(window, abi::kWindows, result_type, [&](uint32_t chosen) {
      const Id view = windows_->view(chosen, unit, bytes);
      return use(out_.op(spv::OpAccessChain, pointer_type, {view, out_.word(0), index}), {});
    });
  }

  std::shared_ptr<Windows> windows_;
  Id start_;
  Id window_;
  Id spans_windows_;
};

}  // namespace

Storage::Pointer Storage::point_into_array(Id /*position*/) {
  internal_error("a cooperative matrix lies in memory that cannot hold one");
}

std::vector<std::unique_ptr<Storage>> declare_storage(Assembler& out, Arithmetic& math, Packer& packer,
                                                      Parameters& parameters, const kernel::Kernel& kernel,
                                                      const std::vector<MemoryUse>& uses, const Target& target) {
  const auto windows = std::make_shared<Windows>(out, std::ranges::any_of(uses, &MemoryUse::coherent));
  const SharedLayout layout = lay_out_shared(kernel, kWidestAccess);
  const auto shared = std::make_shared<SharedViews>(out, layout.bytes);
  std::vector<std::unique_ptr<Storage>> result;
  int buffers = 0;
  for (const kernel::Memory& memory : kernel.memories) {
    const MemoryUse& use = uses[result.size()];
    if (memory.space == kernel::Space::Shared && out.cooperates()) {
      result.push_back(
          std::make_unique<SharedBuffer>(out, math, packer, memory, shared, layout.offsets[result.size()]));
      continue;
    }
    if (memory.space != kernel::Space::Global) {
      result.push_back(std::make_unique<LocalArray>(out, math, memory, use));
      continue;
    }
    const int number = buffers++;
    const Words slot = parameters.buffer(number);
    if (target.has(abi::kDeviceAddress)) {
      result.push_back(std::make_unique<AddressedBuffer>(out, math, packer, memory, use, slot));
    } else {
      result.push_back(std::make_unique<WindowedBuffer>(out, math, packer, memory, windows, number, slot[0]));
    }
  }
  return result;
}

}  // namespace isorun::compiler::emit::spirv
