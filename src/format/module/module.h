#pragma once

#include <functional>
#include <string>
#include <vector>

#include <optional>
#include "base/bytes.h"
#include "base/hash.h"
#include "base/scalar.h"
#include "format/target/target.h"
#include "format/target/tensor_map.h"

/// What the compiler gives the runtime, and what a .isorun file holds.
namespace isorun::module {

/// The host program works on scalar registers (r), which hold Bits, and buffer registers (b), each a counted reference
/// to a range of device memory. Memory is free for reuse once no register refers to it; launches that are still queued
/// stay right, since they run as if in order. Module files store these numbers: add at the end only.
enum class HostOp : uint8_t {
  Scalar,      ///< r[a0] = apply(scalar, type, operand_type, r[a1], r[a2], r[a3]), as many as it takes.
  Move,        ///< r[a0] = r[a1].
  Jump,        ///< Continues at instruction a0.
  JumpUnless,  ///< Continues at instruction a0 if r[a1] is 0.
  Check,       ///< UserError with messages[a1] if r[a0] is 0. Each "{}" shows the next of r[a2], r[a3], ...

  Allocate,  ///< b[a0] = r[a1] new bytes, uninitialised.
  Slice,     ///< b[a0] = r[a3] bytes of b[a1] from offset r[a2], a multiple of 64.
  Weight,    ///< b[a0] = Module::weights[a1].
  Share,     ///< b[a0] = b[a1].
  Release,   ///< b[a0] = nothing.
  /// b[a0] = the contents of b[a1] in memory that may be written, and b[a1] = nothing. This copies unless b[a1] was
  /// the only reference to memory from Allocate or from a donated input.
  Take,
  ReadVariable,   ///< b[a0] = variable a1.
  WriteVariable,  ///< Variable a0 = b[a1]. Memory that belongs to the caller is copied.

  Launch,    ///< Queues launches[a0], unless it has no groups.
  Read,      ///< Waits for the queue; r[a0] = element r[a2] of b[a1], whose elements are `type`.
  HostCall,  ///< Waits for the queue, and runs host_calls[a0].
  /// b[a0] = fault flag number a1 (base/fault_flag.h). If it has been raised when the host next waits for the queue, a
  /// UserError with messages[a2]. Each "{}" shows the flag's value, and then the next of r[a3], r[a4], ...
  Flag,

  /// If r[a4] is nonzero and b[a2] is the only reference to memory that may be written, b[a1] = b[a2] and r[a0] = 0.
  /// Otherwise b[a1] = r[a3] new bytes and r[a0] = 1. r[a5] says whether those are state that later runs will grow.
  Grow,
  MoveVariable,  ///< b[a0] = variable a1, which is then nothing until it is written.
  StoreWords,    ///< b[a0] = new memory with the low 32 bits of r[a1], r[a2], ...
  Coarsen,       ///< r[a0] = r[a1] rounded up by less than a quarter, to a number with three significant bits.
  Threads,       ///< r[a0] = how many threads of the host run kernels; 1 for a device that has its own.
};

struct HostInstruction {
  HostOp op = HostOp::Move;
  ScalarOp scalar = ScalarOp::Add;
  DType type = DType::I64;
  DType operand_type = DType::I64;
  std::vector<int32_t> a;
};

struct Launch {
  /// A place in Code::kernels.
  int32_t kernel = 0;
  /// Scalar register.
  int32_t groups = 0;
  /// Registers, in the kernel's order.
  std::vector<int32_t> buffers;
  std::vector<int32_t> scalars;

  // For profiles.
  /// Scalar registers: the floating-point operations done, and the bytes that must move.
  int32_t flops = 0;
  int32_t bytes = 0;
  /// Places in Module::origins.
  std::vector<int32_t> origins;
};

struct Dimension {
  /// -1 if it is not fixed.
  int64_t size = -1;
  /// The model's name for it, or "".
  std::string name;
  /// The scalar register that receives an input's size or holds an output's; -1 if it is fixed. Input dimensions that
  /// share a register must be equal.
  int32_t scalar = -1;
};

/// How an input or output keeps spare room along one axis, as a KV cache does. Its elements lie as in a dense tensor
/// whose `axis` is as long as the capacity, and the spare ones are zeros.
struct Growth {
  /// -1 for a port that is always dense.
  int32_t axis = -1;
  /// The scalar register that receives an input's capacity, or holds an output's.
  int32_t capacity = -1;
  /// Of an input: the scalar register that receives whether what grows from it should get spare room.
  int32_t wants_room = -1;
};

/// An input or output: row-major.
struct Port {
  std::string name;
  DType type = DType::F32;
  std::vector<Dimension> shape;
  /// The buffer register that receives an input, or holds an output at the end. An output may share its memory with an
  /// input, a weight, a variable or another output.
  int32_t buffer = 0;
  /// For an input that may be left out, a place in Module::weights and its shape; else -1.
  int32_t default_weight = -1;
  std::vector<int64_t> default_shape;
  /// Whether it holds strings, whose bytes lie along its last dimension. See base/text.h.
  bool is_text = false;
  Growth growth;
  /// An output that stands for a map in each row has a key for each column, in one of these.
  std::vector<int64_t> integer_keys;
  std::vector<std::string> string_keys;
  /// Whether the model leaves this input's rank open, so that other specializations may take other ranks.
  bool has_open_rank = false;
};

/// A call of a function that the program around the runtime supplies, on copies of tensors in host memory.
struct HostCall {
  std::string function;
  std::vector<std::string> attributes;
  std::vector<Port> operands;
  /// Their buffer registers get new memory.
  std::vector<Port> results;
  /// The scalar registers, among the results' dimensions, that the call sets. The others say what it must give.
  std::vector<int32_t> sizes;
  /// Places in Module::origins.
  std::vector<int32_t> origins;
};

/// One specialization of an entry point.
struct Function {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// The scalar registers as each run starts, which is how constants are given.
  std::vector<Bits> scalars;
  int32_t buffer_count = 0;
  /// Scalar instructions run before `body`. The specialization applies if they leave r[applies] nonzero.
  std::vector<HostInstruction> guard;
  int32_t applies = 0;
  /// Ends by running off its end.
  std::vector<HostInstruction> body;
  std::vector<Launch> launches;
  std::vector<std::string> messages;

  /// The planned memory for intermediate tensors, with dynamic sizes at typical values. For reports.
  int64_t arena_bytes = 0;
  std::vector<HostCall> host_calls;
};

/// What a driver must know to launch a kernel.
struct KernelInfo {
  /// Its symbol; unique in its Code.
  std::string name;
  /// A place in Code::images.
  int32_t image = 0;
  int32_t threads = 1;
  /// Shared memory that the driver supplies to each group.
  int64_t shared_bytes = 0;
  /// For each buffer, whether the kernel writes it.
  std::vector<bool> writes;
  int32_t scalar_count = 0;
  /// Whether it has a GridWait, and so may start before the previous launch ends.
  bool starts_early = false;
  /// The driver passes these after the scalars.
  std::vector<TensorMap> tensor_maps;
};

/// An emitter's output. What an image is (ELF, PTX, SPIR-V, bytecode) is between the emitter and the driver.
struct Code {
  std::vector<Bytes> images;
  std::vector<KernelInfo> kernels;
  /// The kernels can read an input that starts at any multiple of this many bytes.
  int32_t input_alignment = 64;
};

/// Computes a weight when the module is loaded. The function's inputs are the parameters of those names, its sizes are
/// fixed, and its one output is the weight.
struct Initializer {
  /// A place in Module::weights.
  int32_t weight = 0;
  Function function;
};

/// A model compiled for one target. Functions of one name are specializations of one entry point: a run takes the first
/// that has every input given, with sizes that fit, and whose guard holds. The last is the most general.
struct Executable {
  Target target;
  Code code;
  std::vector<Function> functions;
  std::vector<Initializer> initializers;
};

/// A block of constant data, shared by all executables that use it.
struct Weight {
  Hash key;
  size_t size = 0;
  /// Set in a module that was read from a file.
  Bytes bytes;
  /// Set in a module fresh from the compiler: writes the `size` bytes. Any thread may call it.
  std::function<void(std::span<std::byte>)> produce;

  enum class Source : uint8_t {
    Embedded,   ///< `bytes` or `produce`.
    Parameter,  ///< Module::parameters[parameter], as it is.
    Computed,   ///< An Initializer of each executable that uses it.
  };
  Source source = Source::Embedded;
  int32_t parameter = -1;
};

/// A tensor that the module names and does not hold. It is given when the module is loaded.
struct Parameter {
  std::string name;
  DType type = DType::F32;
  std::vector<int64_t> shape;
  /// "", or hash_bytes of a value that the compiler has built in. That need not be given, and no other may be.
  std::string digest;
  /// Its value in the model that the module came from, while that is at hand. No file stores it.
  std::optional<Bytes> value;
};

/// State that lasts between the runs of a session.
struct Variable {
  std::string name;
  DType type = DType::F32;
  std::vector<int64_t> shape;
  /// A place in Module::weights.
  int32_t initial = 0;
  /// Whether it starts as the 8 bytes of the session's seed instead.
  bool is_seed = false;
};

/// A node of the model file.
struct Origin {
  std::string name;
  std::string op_type;
};

struct Module {
  /// In order of preference.
  std::vector<Executable> executables;
  std::vector<Weight> weights;
  std::vector<Variable> variables;
  std::vector<Origin> origins;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<Parameter> parameters;
  /// If set, throws a UserError once the file that the weights and code lie in has been overwritten.
  std::function<void()> require_intact;
};

}  // namespace isorun::module
