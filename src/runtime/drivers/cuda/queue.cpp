#include "runtime/drivers/cuda/queue.h"

#include "runtime/drivers/cuda/graphs.h"
#include "runtime/drivers/streams/queue.h"

namespace isorun::runtime::cuda {
namespace {

/// Batches this short are launched faster than a graph is updated.
constexpr size_t kMaxDirectLaunches = 2;

class CudaQueue final : public streams::StreamQueue {
 public:
  CudaQueue(const std::shared_ptr<const Context>& context, Program& program)
      : StreamQueue(context, program), program_(program), graphs_{{program, true}, {program, false}} {}

  /// The graphs are destroyed before the stream, and must have finished by then.
  ~CudaQueue() override { drain(); }

  void use_stream(StreamHandle stream) override { switch_stream(stream); }

 private:
  void launch(const Batch& batch, const Arguments& arguments) override {
    if (batch.dispatches.size() > kMaxDirectLaunches)
      return graphs_[has_company() ? 1 : 0].launch(batch, arguments, stream());
    StreamQueue::launch(batch, arguments);
  }

  std::vector<double> time(const Batch& batch, const Arguments& arguments) override {
    return time_dispatches(program_, batch, arguments, stream());
  }

  const Program& program_;
  /// For a run that is alone, and for one that is not.
  GraphCache graphs_[2];
};

}  // namespace

std::unique_ptr<Queue> make_queue(const std::shared_ptr<const Context>& context, Program& program) {
  return std::make_unique<CudaQueue>(context, program);
}

}  // namespace isorun::runtime::cuda
