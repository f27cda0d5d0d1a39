#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <isorun/isorun.hpp>

namespace nb = nanobind;

namespace isorun {

/// Unlike nanobind's, it survives the end of the interpreter.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;

  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // An exiting Python ends a daemon thread here by unwinding it, which would abort. Python 3.14 parks it too.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// For the name of an attribute that is read in each call.
inline nb::object interned(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

using DlpackArray = nb::ndarray<nb::ro, nb::c_contig>;

/// A view of an object's bytes, which by default must be contiguous.
class BufferView {
 public:
  explicit BufferView(nb::handle object, int flags = PyBUF_ND) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  BufferView(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  const Py_buffer& operator*() const { return view_; }
  const Py_buffer* operator->() const { return &view_; }

 private:
  Py_buffer view_{};
};

/// A tensor, and whatever holds the memory that it wraps.
struct HeldTensor {
  Tensor tensor;
  std::unique_ptr<BufferView> buffer;
  DlpackArray array;
};

/// Read by a run that does not hold the GIL.
struct StopFlag {
  std::atomic<bool> is_set = false;

  void watch_in(RunOptions& options) {
    options.should_stop = [](void* flag) { return static_cast<StopFlag*>(flag)->is_set ? 1 : 0; };
    options.context = this;
  }
};

/// The bytes of a str or of bytes, which last as long as it does. Nothing for any other object.
std::optional<std::string_view> text_of(nb::handle item);

/// `feed` holds the names and tensors, and must not change while they are used.
std::vector<Input> inputs_of(const nb::dict& feed, nb::handle donated = nb::none());

/// Lets go of the GIL meanwhile. An output that has a destination is None.
nb::list run_with(Session& session, const std::vector<Input>& inputs, const RunOptions& options);

void define_runner(nb::module_& module);
void define_torch_call(nb::module_& module);
void define_torch_weights(nb::module_& module);

}  // namespace isorun
