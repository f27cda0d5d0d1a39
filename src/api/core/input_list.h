#pragma once

#include <atomic>

#include "api/core/tensor.h"

namespace isorun::api {

/// The inputs of a run, as the runtime takes them. A model may have hundreds of weights for inputs, so those that wrap
/// the caller's memory stay in the list, and the next run that brings the same handles finds them ready.
class InputList {
 public:
  /// The list that a session keeps between runs.
  class Shelf {
   private:
    friend InputList;

    struct Note {
      /// See isorun_tensor::wrap_number.
      uint64_t wrap_number = 0;
      bool is_exposed = false;
    };

    std::atomic<bool> is_taken_ = false;
    std::vector<runtime::Input> inputs_;
    std::vector<Note> notes_;
  };

  /// Starts afresh if another run has `shelf`.
  explicit InputList(Shelf& shelf) : list_(shelf.is_taken_.exchange(true) ? spare_ : shelf) {}
  InputList(const InputList&) = delete;
  InputList& operator=(const InputList&) = delete;
  ~InputList();

  /// Gives whether other libraries know the address on a device of any input. `device` is the same for each use of a
  /// shelf.
  bool admit(const isorun_run& request, const std::shared_ptr<runtime::Device>& device);
  std::span<runtime::Input> inputs() { return list_.inputs_; }

 private:
  Shelf spare_;
  Shelf& list_;
};

}  // namespace isorun::api
