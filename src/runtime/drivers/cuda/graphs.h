#pragma once

#include <list>

#include "runtime/drivers/cuda/program.h"

/// Batches as CUDA graphs. The program's context must be current in every call.
namespace isorun::runtime::cuda {

/// Replays batches from graphs that it keeps. A graph serves every batch with the same kernels and hazards: only the
/// nodes whose arguments or group counts differ are updated.
class GraphCache {
 public:
  /// Launches that have the GPU to themselves claim spare shared memory. See Program::dynamic_shared_bytes.
  GraphCache(const Program& program, bool is_alone) : program_(program), is_alone_(is_alone) {}

  void launch(const Batch& batch, const Arguments& arguments, Stream stream);
  /// Gives false, and does nothing, if the batch needs a new graph and an older one would have to go.
  bool launch_if_room(const Batch& batch, const Arguments& arguments, Stream stream);

 private:
  using Predecessors = std::vector<std::vector<int32_t>>;

  struct Recording {
    std::vector<int32_t> kernels;
    Predecessors predecessors;
    /// What the graph launches at present.
    Arguments arguments;
    std::vector<Range> buffers;

    Context::Owned<Graph> graph;
    Context::Owned<GraphExec> exec;
    std::vector<GraphNode> nodes;
  };

  /// Gives the end of the list if there is no room.
  std::list<Recording>::iterator find_or_record(const Batch& batch, const Arguments& arguments, bool may_evict);
  void replay(std::list<Recording>::iterator recording, Stream stream);
  Recording record(const Batch& batch, const Arguments& arguments, Predecessors predecessors) const;
  void update(Recording& recording, const Arguments& arguments) const;

  streams::Launch prepare(int32_t kernel, std::span<const uint64_t> words) const;

  const Program& program_;
  bool is_alone_;
  /// The most recently used first.
  std::list<Recording> recordings_;
};

/// Runs the dispatches one after another with an event between each two, waits, and gives the seconds of each.
std::vector<double> time_dispatches(const Program& program, const Batch& batch, const Arguments& arguments,
                                    Stream stream);

}  // namespace isorun::runtime::cuda
