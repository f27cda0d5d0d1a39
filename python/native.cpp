// The C API as Python objects. What can be written in Python is in the package beside this file.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <isorun/isorun.hpp>

namespace nb = nanobind;

namespace isorun {
namespace {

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

using WithoutGil = nb::call_guard<GilRelease>;
using DlpackArray = nb::ndarray<nb::ro, nb::c_contig>;

/// A contiguous view of an object's bytes.
class BufferView {
 public:
  explicit BufferView(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_ND) != 0) throw nb::python_error();
  }
  BufferView(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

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

HeldTensor from_buffer(nb::handle object, isorun_type type) {
  auto buffer = std::make_unique<BufferView>(object);
  const BufferView& view = *buffer;
  return {Tensor::wrap(type, {view->shape, view->shape + view->ndim}, view->buf, view->len), std::move(buffer)};
}

HeldTensor from_dlpack(const DlpackArray& array, const nb::callable& type_of, const char* device) {
  const auto type = nb::cast<isorun_type>(type_of(array.dtype().code, array.dtype().bits, array.dtype().lanes));
  const std::vector<int64_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return {Tensor::wrap(type, shape, array.data(), array.nbytes(), device), nullptr, array};
}

nb::ndarray<nb::array_api> to_dlpack(const HeldTensor& self, uint8_t code, uint8_t bits, int kind, int index) {
  const std::vector<int64_t> sizes = self.tensor.shape();
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  return {self.tensor.data(), shape.size(), shape.data(), nb::find(self), nullptr, {code, bits, 1}, kind, index};
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = nb::inst_ptr<HeldTensor>(self)->tensor;
  if (std::string_view(tensor.device()) != "cpu") {
    PyErr_SetString(PyExc_BufferError, "the tensor is not in host memory");
    return -1;
  }
  return PyBuffer_FillInfo(view, self, tensor.data(), static_cast<Py_ssize_t>(tensor.byte_size()), 0, flags);
}

/// Runs signal handlers. One that raises, as that of Ctrl-C does, leaves its exception set.
int was_signalled(void* main_thread) {
  // Handlers run nowhere else. Other threads would only wait for the GIL, or be ended by taking it as Python exits.
  if (PyThread_get_thread_ident() != reinterpret_cast<uintptr_t>(main_thread)) return 0;
  const nb::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

void init_options(Options* self) {
  const auto main_thread = nb::cast<uintptr_t>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  Options options;
  options.set_interrupt(was_signalled, reinterpret_cast<void*>(main_thread));
  new (self) Options(std::move(options));
}

void raise_error(const std::exception_ptr& failure, void*) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;
    const nb::object type = nb::module_::import_("isorun._errors").attr("error_type")(error.status());
    // Messages quote the names in a model, which may be any bytes.
    const std::string_view text = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    if (message.is_valid()) PyErr_SetObject(type.ptr(), message.ptr());
  }
}

nb::list run(Session& session, const nb::dict& feed, bool on_device) {
  std::vector<Input> inputs;
  inputs.reserve(feed.size());
  for (const auto [name, value] : feed) {
    inputs.push_back({nb::cast<const char*>(name), nb::cast<const HeldTensor&>(value).tensor});
  }
  std::vector<Tensor> outputs;
  {
    const GilRelease released;
    outputs = on_device ? session.run_on_device(inputs) : session.run(inputs);
  }
  nb::list results;
  for (Tensor& output : outputs) results.append(HeldTensor{std::move(output)});
  return results;
}

void define_tensor(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  nb::class_<HeldTensor>(module, "Tensor", nb::type_slots(slots))
      .def_prop_ro("type", [](const HeldTensor& self) { return self.tensor.type(); })
      .def_prop_ro("shape", [](const HeldTensor& self) { return self.tensor.shape(); })
      .def_prop_ro("device", [](const HeldTensor& self) { return self.tensor.device(); })
      .def("string", [](const HeldTensor& self, size_t index) { return self.tensor.string(index); })
      .def(
          "to_host", [](const HeldTensor& self) { return HeldTensor{self.tensor.to_host()}; }, WithoutGil())
      .def("to_dlpack", to_dlpack);
  module.def("from_buffer", from_buffer);
  module.def("from_dlpack", from_dlpack, nb::arg().noconvert(), nb::arg(), nb::arg());
  module.def("from_strings", [](const std::vector<int64_t>& shape, const std::vector<nb::bytes>& strings) {
    std::vector<std::string_view> views;
    for (const nb::bytes& text : strings) views.emplace_back(text.c_str(), text.size());
    return HeldTensor{Tensor::from_strings(shape, views)};
  });
}

void define_model(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", init_options)
      .def("set_device", &Options::set_device)
      .def("set_threads", &Options::set_threads)
      .def("set_precision", &Options::set_precision)
      .def("set_seed", &Options::set_seed)
      .def("set_cache", &Options::set_cache)
      .def("set_dimension", &Options::set_dimension)
      .def("set_shape", &Options::set_shape);
  nb::class_<Model>(module, "Model")
      .def_static("from_file", &Model::from_file, WithoutGil())
      .def_static("from_bytes", [](const nb::bytes& bytes) { return Model::from_bytes(bytes.data(), bytes.size()); })
      .def("compile", &Model::compile, WithoutGil())
      .def("save", &Model::save, WithoutGil());
}

void define_session(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", &Port::name)
      .def_prop_ro("type", &Port::type)
      .def_prop_ro("shape", &Port::shape)
      .def_prop_ro("has_default", &Port::has_default)
      .def("dimension_name", &Port::dimension_name);
  nb::class_<Session>(module, "Session")
      .def(nb::init<const Model&, const Options&>(), WithoutGil())
      .def_prop_ro("device", &Session::device)
      .def("for_entry", &Session::for_entry)
      .def("entry_names", &Session::entry_names)
      .def("reset", &Session::reset, WithoutGil())
      .def("inputs", &Session::inputs)
      .def("outputs", &Session::outputs)
      .def("metadata", &Session::metadata)
      .def("run", run);
}

}  // namespace
}  // namespace isorun

NB_MODULE(_native, module) {
  // Daemon threads often hold a session when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(isorun::raise_error);
  module.def("version", isorun_version);
  module.def("devices_json", isorun::devices_json, isorun::WithoutGil());
  isorun::define_tensor(module);
  isorun::define_model(module);
  isorun::define_session(module);
}
