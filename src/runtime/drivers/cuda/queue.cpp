#include "runtime/drivers/cuda/queue.h"

#include "runtime/drivers/cuda/graphs.h"
#include "runtime/drivers/streams/queue.h"

namespace isorun::runtime::cuda {
namespace {

/// Batches this short are launched faster than a graph is updated.
constexpr size_t kMaxDirectLaunches = 2;

class CudaQueue final : public streams::StreamQueue {
 public:
  CudaQueue(const std::shared_ptr<const Context>& context, const module::Code& code)
      : StreamQueue(context, std::make_unique<Program>(*context, code)), graphs_(cuda_program()) {}

  /// The graphs are destroyed before the stream, and must have finished by then.
  ~CudaQueue() override { drain(); }

 private:
  const Program& cuda_program() const { return static_cast<const Program&>(program()); }

  void launch(const Batch& batch, const Arguments& arguments) override {
    if (batch.dispatches.size() > kMaxDirectLaunches) return graphs_.launch(batch, arguments, stream());
    StreamQueue::launch(batch, arguments);
  }

  std::vector<double> time(const Batch& batch, const Arguments& arguments) override {
    return time_dispatches(cuda_program(), batch, arguments, stream());
  }

  GraphCache graphs_;
};

}  // namespace

std::unique_ptr<Queue> create_queue(const std::shared_ptr<const Context>& context, const module::Code& code) {
  return std::make_unique<CudaQueue>(context, code);
}

}  // namespace isorun::runtime::cuda
