#include "runtime/drivers/cuda/queue.h"

#include "runtime/drivers/cuda/graphs.h"
#include "runtime/drivers/streams/queue.h"

namespace isorun::runtime::cuda {
namespace {

/// Even one kernel starts sooner from a graph, though that has to be updated. But recording takes far longer than such
/// a batch does, so one this short never takes the place of another.
constexpr size_t kShortBatch = 2;

class CudaQueue final : public streams::StreamQueue {
 public:
  CudaQueue(const std::shared_ptr<const Context>& context, Program& program)
      : StreamQueue(context, program),
        program_(program),
        default_work_(context),
        graphs_{{program, true}, {program, false}} {}

  /// The graphs are destroyed before the stream, and must have finished by then.
  ~CudaQueue() override { drain(); }

  void use_stream(StreamHandle stream) override { switch_stream(stream); }

  /// The driver takes longer to find an idle stream idle than to order another after it.
  void follow_default_stream() override {
    const Context::Scope scope(program_.context());
    default_work_.record(reinterpret_cast<Stream>(kLegacyStream));
    default_work_.hold_back(stream());
  }

 private:
  void launch(const Batch& batch, const Arguments& arguments) override {
    if (batch.dispatches.size() > kShortBatch) return graphs_[has_company() ? 1 : 0].launch(batch, arguments, stream());
    if (!short_graphs_.launch_if_room(batch, arguments, stream())) StreamQueue::launch(batch, arguments);
  }

  std::vector<double> time(const Batch& batch, const Arguments& arguments) override {
    return time_dispatches(program_, batch, arguments, stream());
  }

  const Program& program_;
  streams::EventFence default_work_;
  /// For a run that is alone, and for one that is not.
  GraphCache graphs_[2];
  GraphCache short_graphs_{program_, true};
};

}  // namespace

std::unique_ptr<Queue> make_queue(const std::shared_ptr<const Context>& context, Program& program) {
  return std::make_unique<CudaQueue>(context, program);
}

}  // namespace isorun::runtime::cuda
