#include "runtime/session/weights.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/format.h"
#include "base/host_tensor.h"
#include "base/parallel.h"
#include "base/units.h"
#include "base/work.h"
#include "runtime/session/slabs.h"

namespace isorun::runtime {
namespace {

constexpr size_t kUploadPiece = size_t{16} << 20;

std::vector<bool> used_weights(const module::Module& module, const module::Executable& executable) {
  std::vector<bool> used(module.weights.size());
  for (const module::Variable& variable : module.variables) used[variable.initial] = true;
  const auto add = [&](const module::Function& function) {
    for (const module::Port& port : function.inputs) {
      if (port.default_weight >= 0) used[port.default_weight] = true;
    }
    for (const module::HostInstruction& instruction : function.body) {
      if (instruction.op == module::HostOp::Weight) used[instruction.a[1]] = true;
    }
  };
  std::ranges::for_each(executable.functions, add);
  for (const module::Initializer& initializer : executable.initializers) {
    used[initializer.weight] = true;
    add(initializer.function);
  }
  return used;
}

class Loader {
 public:
  Loader(LoadedCode& code, std::span<const Tensor> parameters, Interpreter& interpreter, const LoadProgress& progress)
      : code_(code), module_(*code.module), parameters_(parameters), interpreter_(interpreter), progress_(progress) {
    for (size_t i = 0; i < parameters.size(); ++i) by_name_[module_.parameters[i].name] = &parameters[i];
  }

  void load(int threads) {
    const std::vector<size_t> places = lend_stored();
    for (const size_t place : places) total_bytes_ += code_.weights[place].size;
    require_room();
    allocate_slabs(places);
    std::vector<size_t> embedded;
    std::ranges::copy_if(places, std::back_inserter(embedded),
                         [&](size_t place) { return module_.weights[place].source == Source::Embedded; });
    // Only producing gains from threads: uploads go through the one queue.
    const bool produces =
        std::ranges::any_of(embedded, [&](size_t place) { return bool(module_.weights[place].produce); });
    parallel_for(embedded.size(), produces ? threads : 1, [&](size_t i) {
      fill_embedded(embedded[i]);
      count_in(embedded[i]);
    });
    compute_all();
    for (const size_t place : places) {
      const module::Weight& weight = module_.weights[place];
      if (weight.source != Source::Parameter) continue;
      fill(code_.weights[place], parameters_[weight.parameter]);
      count_in(place);
    }
    interpreter_.finish();
    interpreter_.trim_pool();
    code_.device->finish_freeing();
  }

 private:
  using Source = module::Weight::Source;

  void require_room() const {
    const DeviceInfo& device = code_.device->info();
    if (device.memory_bytes == 0 || total_bytes_ <= device.memory_bytes) return;
    device_error(
        "{}: out of memory: the weights take {}, and the device has {}; use a smaller model or a larger device",
        device.id, bytes_text(total_bytes_), bytes_text(device.memory_bytes));
  }

  void count_in(size_t place) {
    if (!progress_) return;
    const std::lock_guard lock(queue_mutex_);
    progress_("loading weights", loaded_bytes_ += code_.weights[place].size, total_bytes_);
  }

  void place_weight(size_t place, std::shared_ptr<Memory> block) {
    code_.weights[place].memory = uncounted(code_.weight_blocks.emplace_back(std::move(block)));
  }

  /// Gives the places of the other weights that are used.
  std::vector<size_t> lend_stored() {
    const std::vector<bool> used = used_weights(module_, code_.executable);
    std::vector<size_t> others;
    for (size_t place = 0; place < used.size(); ++place) {
      const module::Weight& weight = module_.weights[place];
      if (!used[place] || weight.size == 0) continue;
      code_.weights[place] = {.size = weight.size, .owner = Buffer::Owner::Session};
      const bool can_lend = !weight.bytes.empty() && is_aligned_for_kernels(weight.bytes.data());
      if (std::shared_ptr<Memory> borrowed = can_lend ? code_.device->borrow(weight.bytes.span()) : nullptr) {
        place_weight(place, std::move(borrowed));
      } else {
        others.push_back(place);
      }
    }
    return others;
  }

  void allocate_slabs(std::span<const size_t> places) {
    std::vector<Buffer*> buffers;
    for (const size_t place : places) buffers.push_back(&code_.weights[place]);
    allocate_in_slabs(*code_.device, buffers);
    for (const size_t place : places) place_weight(place, code_.weights[place].memory);
  }

  void fill_embedded(size_t place) {
    const module::Weight& weight = module_.weights[place];
    const Buffer& buffer = code_.weights[place];
    Bytes bytes = weight.bytes;
    if (weight.produce) {
      if (buffer.host() != nullptr) return weight.produce({buffer.host(), buffer.size});
      const FreshBytes fresh(weight.size);
      weight.produce(fresh.writable);
      bytes = fresh.bytes;
    }
    const std::lock_guard lock(queue_mutex_);
    upload(buffer, bytes);
  }

  /// In pieces, so that little of a mapped file is resident at a time.
  void upload(const Buffer& buffer, const Bytes& bytes) {
    for (size_t offset = 0; offset < bytes.size(); offset += kUploadPiece) {
      const Bytes piece = bytes.slice(offset, std::min(kUploadPiece, bytes.size() - offset));
      interpreter_.upload(piece.span(), {buffer.memory.get(), buffer.offset + offset, piece.size()});
      piece.evict();
    }
  }

  void fill(const Buffer& buffer, const Tensor& tensor) {
    if (const auto* host = std::get_if<HostTensor>(&tensor)) return upload(buffer, host->bytes);
    interpreter_.copy(std::get<DeviceTensor>(tensor).buffer.range(), buffer.range());
  }

  /// The largest come first, while the memory of the others has not been touched.
  void compute_all() {
    std::vector<const module::Initializer*> ordered;
    for (const module::Initializer& initializer : code_.executable.initializers) ordered.push_back(&initializer);
    std::ranges::stable_sort(ordered, std::greater(),
                             [&](const module::Initializer* one) { return module_.weights[one->weight].size; });
    for (const module::Initializer* initializer : ordered) {
      WorkMeter::report();
      compute(initializer->function, code_.weights[initializer->weight]);
      count_in(initializer->weight);
    }
  }

  void compute(const module::Function& function, const Buffer& weight) {
    interpreter_.begin(function);
    std::vector<Bytes> read;
    for (const module::Port& port : function.inputs) {
      const Tensor& tensor = *by_name_.at(port.name);
      if (const auto* host = std::get_if<HostTensor>(&tensor)) {
        interpreter_.bind_host_input(port.buffer, read.emplace_back(host->bytes).span());
      } else {
        interpreter_.buffer(port.buffer) = std::get<DeviceTensor>(tensor).buffer;
      }
    }
    const int32_t result = function.outputs[0].buffer;
    interpreter_.offer(result, weight);
    interpreter_.guard_holds();
    interpreter_.execute({}, nullptr, {});
    if (interpreter_.buffer(result).range() != weight.range()) internal_error("an initializer has missed its weight");
    interpreter_.release_buffers();
    if (code_.is_synchronous()) interpreter_.trim_pool();
    for (const Bytes& bytes : read) bytes.evict();
  }

  LoadedCode& code_;
  const module::Module& module_;
  std::span<const Tensor> parameters_;
  std::unordered_map<std::string_view, const Tensor*> by_name_;
  Interpreter& interpreter_;
  const LoadProgress& progress_;
  size_t total_bytes_ = 0;
  size_t loaded_bytes_ = 0;
  std::mutex queue_mutex_;
};

}  // namespace

void load_weights(LoadedCode& code, std::span<const Tensor> parameters, Interpreter& interpreter, int threads,
                  const LoadProgress& progress) {
  Loader(code, parameters, interpreter, progress).load(threads);
}

}  // namespace isorun::runtime
