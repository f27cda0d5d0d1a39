#pragma once

#include "base/function_ref.h"
#include "runtime/session/profile.h"
#include "runtime/session/tensor.h"

namespace isorun::runtime {

struct RunOptions {
  /// "" for the first entry point.
  std::string_view entry;
  /// Whether outputs are DeviceTensors rather than HostTensors.
  bool outputs_on_device = false;
  /// If set, each launch is timed, which slows the run.
  Profile* profile = nullptr;
  /// If set, is called between the trips of the model's loops and, on a device that computes on the caller's thread,
  /// between large launches. It may end the run by throwing.
  FunctionRef<void()> checkpoint;

  /// Empty, or for each output a dense tensor to write it into, or null. One may be the very memory of a donated input.
  std::span<const Tensor* const> destinations;
  /// If set, is called once the run can no longer be refused, and has taken its own references to the inputs. A donated
  /// tensor that a run made is written in place only if the caller drops every reference to it here.
  FunctionRef<void()> on_start;
  /// Whether the run may update variables in place. If it then fails, they are lost until the session is reset.
  bool donates_variables = false;
  /// If not 0, the run is queued there, and may still be at work when the call returns.
  StreamHandle stream = 0;
  /// The same on a queue of the session's own. A device that has no fences still waits.
  bool is_queued = false;
  /// Whether idle memory is freed before more is taken. That is slower where sizes keep changing.
  bool saves_memory = false;
  /// Whether the run follows the work that is now queued on the default stream of CUDA.
  bool follows_default_stream = false;

  bool may_stay_queued() const { return stream != 0 || is_queued; }
};

}  // namespace isorun::runtime
