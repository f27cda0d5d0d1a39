#include "runtime/drivers/hip/queue.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/scalar.h"
#include "runtime/drivers/streams/queue.h"
#include "runtime/drivers/streams/timeline.h"

namespace isorun::runtime::hip {
namespace {

/// HIP is not told an image's size: it takes the end of the ELF section table for the end of the file.
bool is_whole_code_object(const Bytes& image) {
  constexpr size_t kHeaderBytes = 64;
  constexpr size_t kTableOffsetField = 40;
  constexpr size_t kSectionCountField = 60;
  constexpr size_t kSectionBytes = 64;
  if (image.size() < kHeaderBytes || std::memcmp(image.data(), "\177ELF", 4) != 0) return false;
  const Bits table = load_scalar(DType::U64, image.data() + kTableOffsetField);
  const Bits sections = load_scalar(DType::U16, image.data() + kSectionCountField);
  return table <= image.size() && image.size() - table == sections * kSectionBytes;
}

class HipProgram final : public streams::Program {
 public:
  HipProgram(std::shared_ptr<const Context> context, const module::Code& code)
      : Program(*context, code), context_(std::move(context)), api_(context_->api()) {}

  std::unique_ptr<Queue> create_queue() override;

 private:
  streams::LoadedImage load_module(const Bytes& image) const override {
    if (!is_whole_code_object(image)) device_error("the module's code object is damaged; compile the model again");
    streams::Module module = nullptr;
    api_.check(api_.module_load(&module, image.data()), "load the kernels");
    return context_->own(module, api_.module_unload);
  }

  /// The hardware counts a launch in threads, with 32 bits.
  uint64_t most_groups(const module::KernelInfo& kernel) const override {
    return UINT32_MAX / std::max<uint64_t>(kernel.threads, 2);
  }

  int64_t dynamic_shared_bytes(const module::KernelInfo&, int64_t) const override { return 0; }

  std::shared_ptr<const Context> context_;
  const Api& api_;
};

class HipQueue final : public streams::StreamQueue {
 public:
  HipQueue(const std::shared_ptr<const Context>& context, HipProgram& program)
      : StreamQueue(context, program), context_(*context) {}

 private:
  std::vector<double> time(const Batch& batch, const streams::Arguments& arguments) override {
    const Api& api = context_.api();
    streams::Timeline timeline(context_);
    const auto mark = [&] { api.check(api.event_record(timeline.add_event(), stream()), "record an event"); };
    mark();
    std::span<const uint64_t> rest = arguments;
    for (const Dispatch& dispatch : batch.dispatches) {
      launch_next(dispatch.kernel, rest);
      mark();
    }
    return timeline.finish(stream());
  }

  const Context& context_;
};

std::unique_ptr<Queue> HipProgram::create_queue() { return std::make_unique<HipQueue>(context_, *this); }

}  // namespace

std::unique_ptr<Program> load_program(const std::shared_ptr<const Context>& context, const module::Code& code) {
  return std::make_unique<HipProgram>(context, code);
}

}  // namespace isorun::runtime::hip
