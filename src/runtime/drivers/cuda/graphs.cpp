#include "runtime/drivers/cuda/graphs.h"

#include <algorithm>

#include "runtime/device/hazards.h"
#include "runtime/drivers/streams/timeline.h"

namespace isorun::runtime::cuda {
namespace {

constexpr size_t kMaxRecordings = 64;

Context::Owned<Graph> create_graph(const Context& context) {
  Graph graph = nullptr;
  context.api().check(context.api().graph_create(&graph, 0), "create a CUDA graph");
  return context.own(graph, context.api().graph_destroy);
}

Context::Owned<GraphExec> instantiate(const Context& context, Graph graph) {
  GraphExec exec = nullptr;
  context.api().check(context.api().graph_instantiate(&exec, graph, 0), "instantiate a CUDA graph");
  return context.own(exec, context.api().exec_destroy);
}

/// `launch` must outlive the result.
KernelNodeParameters parameters_of(const Launch& launch) {
  return {.function = launch.function,
          .grid = {launch.groups, 1, 1},
          .block = {launch.threads, 1, 1},
          .shared_bytes = launch.shared_bytes,
          .arguments = launch.arguments.data()};
}

GraphNode add_kernel(const Api& api, Graph graph, const Launch& launch, std::span<const GraphNode> after) {
  const KernelNodeParameters parameters = parameters_of(launch);
  GraphNode node = nullptr;
  api.check(api.graph_add_kernel(&node, graph, after.data(), after.size(), &parameters), "record a launch");
  return node;
}

}  // namespace

void GraphCache::launch(const Batch& batch, const Arguments& arguments, Stream stream) {
  replay(find_or_record(batch, arguments, true), stream);
}

bool GraphCache::launch_if_room(const Batch& batch, const Arguments& arguments, Stream stream) {
  const auto found = find_or_record(batch, arguments, false);
  if (found == recordings_.end()) return false;
  replay(found, stream);
  return true;
}

void GraphCache::replay(std::list<Recording>::iterator recording, Stream stream) {
  recordings_.splice(recordings_.begin(), recordings_, recording);
  const Api& api = program_.context().api();
  api.check(api.exec_launch(recordings_.front().exec.get(), stream), "launch a CUDA graph");
}

std::list<GraphCache::Recording>::iterator GraphCache::find_or_record(const Batch& batch, const Arguments& arguments,
                                                                      bool may_evict) {
  const auto same_kernels = [&](const Recording& recording) {
    return std::ranges::equal(recording.kernels, batch.dispatches, {}, {}, &Dispatch::kernel);
  };
  auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
    return same_kernels(recording) && have_same_hazards(recording.buffers, batch.buffers);
  });
  if (found == recordings_.end()) {
    Predecessors predecessors = direct_predecessors(batch, program_.code());
    found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
      return same_kernels(recording) && recording.predecessors == predecessors;
    });
    if (found == recordings_.end()) {
      if (recordings_.size() == kMaxRecordings && !may_evict) return found;
      if (recordings_.size() == kMaxRecordings) recordings_.pop_back();
      return recordings_.insert(recordings_.begin(), record(batch, arguments, std::move(predecessors)));
    }
  } else if (found->arguments == arguments) {
    return found;
  }

  // A recording that is only partly updated must not be found again.
  Recording recording = std::move(*found);
  recordings_.erase(found);
  update(recording, arguments);
  recording.buffers = batch.buffers;
  return recordings_.insert(recordings_.begin(), std::move(recording));
}

GraphCache::Recording GraphCache::record(const Batch& batch, const Arguments& arguments,
                                         Predecessors predecessors) const {
  const Api& api = program_.context().api();
  Recording recording{.predecessors = std::move(predecessors),
                      .arguments = arguments,
                      .buffers = batch.buffers,
                      .graph = create_graph(program_.context())};
  std::span<const uint64_t> rest = arguments;
  for (size_t i = 0; i < batch.dispatches.size(); ++i) {
    const int32_t kernel = batch.dispatches[i].kernel;
    std::vector<GraphNode> after;
    for (const int32_t earlier : recording.predecessors[i]) after.push_back(recording.nodes[earlier]);

    const bool early = program_.code().kernels[kernel].starts_early && api.graph_add_edges != nullptr;
    const Launch launch = prepare(kernel, program_.take(kernel, rest));
    GraphNode node = add_kernel(api, recording.graph.get(), launch, std::span(after).first(early ? 0 : after.size()));
    for (size_t edge = 0; early && edge < after.size(); ++edge) {
      api.check(api.graph_add_edges(recording.graph.get(), &after[edge], &node, &kProgrammaticEdge, 1),
                "record the order of two launches");
    }
    recording.kernels.push_back(kernel);
    recording.nodes.push_back(node);
  }
  recording.exec = instantiate(program_.context(), recording.graph.get());
  return recording;
}

Launch GraphCache::prepare(int32_t kernel, std::span<const uint64_t> words) const {
  Launch launch = program_.prepare(kernel, words);
  if (!is_alone_) launch.shared_bytes = static_cast<unsigned>(program_.code().kernels[kernel].shared_bytes);
  return launch;
}

void GraphCache::update(Recording& recording, const Arguments& arguments) const {
  const Api& api = program_.context().api();
  std::span<const uint64_t> old_rest = recording.arguments;
  std::span<const uint64_t> new_rest = arguments;
  for (size_t i = 0; i < recording.kernels.size(); ++i) {
    const int32_t kernel = recording.kernels[i];
    const std::span<const uint64_t> words = program_.take(kernel, new_rest);
    if (std::ranges::equal(words, program_.take(kernel, old_rest))) continue;
    const Launch launch = prepare(kernel, words);
    const KernelNodeParameters parameters = parameters_of(launch);
    api.check(api.exec_set_kernel(recording.exec.get(), recording.nodes[i], &parameters), "update a launch");
  }
  recording.arguments = arguments;
}

std::vector<double> time_dispatches(const Program& program, const Batch& batch, const Arguments& arguments,
                                    Stream stream) {
  const Context& context = program.context();
  const Api& api = context.api();
  streams::Timeline timeline(context);
  // In a graph, the host's own pace of launching stays out of the times.
  const Context::Owned<Graph> graph = create_graph(context);
  const auto add_event = [&](std::span<const GraphNode> after) {
    Event event = timeline.add_event();
    GraphNode node = nullptr;
    api.check(api.graph_add_event(&node, graph.get(), after.data(), after.size(), event), "record an event");
    return node;
  };

  GraphNode last = add_event({});
  std::span<const uint64_t> rest = arguments;
  for (const Dispatch& dispatch : batch.dispatches) {
    last =
        add_kernel(api, graph.get(), program.prepare(dispatch.kernel, program.take(dispatch.kernel, rest)), {&last, 1});
    last = add_event({&last, 1});
  }
  const Context::Owned<GraphExec> exec = instantiate(context, graph.get());
  api.check(api.exec_launch(exec.get(), stream), "launch a CUDA graph");
  return timeline.finish(stream);
}

}  // namespace isorun::runtime::cuda
