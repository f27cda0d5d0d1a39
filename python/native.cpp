// The C API as Python objects. What can be written in Python is in the package beside this file.

#include <nanobind/stl/optional.h>

#include <algorithm>

#include "binding.h"

namespace isorun {
namespace {

using WithoutGil = nb::call_guard<GilRelease>;
using WritableDlpackArray = nb::ndarray<nb::c_contig>;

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

/// Raises a TypeError, with the name of its type, for an item that is neither str nor bytes.
HeldTensor from_strings(const std::vector<int64_t>& shape, const nb::list& items) {
  std::vector<std::string_view> views;
  views.reserve(items.size());
  for (const nb::handle item : items) {
    const std::optional<std::string_view> text = text_of(item);
    if (!text) throw nb::type_error(nb::str(item.type().attr("__name__")).c_str());
    views.push_back(*text);
  }
  return {Tensor::from_strings(shape, views)};
}

nb::list strings_in(const HeldTensor& self, size_t count) {
  nb::list strings;
  for (size_t index = 0; index < count; ++index) strings.append(self.tensor.string(index));
  return strings;
}

/// A dict for each `keys.size()` of `values`.
nb::list rows_as_dicts(const nb::tuple& keys, const nb::list& values) {
  nb::list rows;
  for (size_t start = 0; !keys.empty() && start + keys.size() <= values.size(); start += keys.size()) {
    const nb::dict row;
    for (size_t column = 0; column < keys.size(); ++column) row[keys[column]] = values[start + column];
    rows.append(row);
  }
  return rows;
}

nb::ndarray<nb::array_api> to_dlpack(const HeldTensor& self, uint8_t code, uint8_t bits, int kind, int index) {
  const std::vector<int64_t> sizes = self.tensor.shape();
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  void* const data = self.tensor.data();
  if (data == nullptr && self.tensor.byte_size() != 0) throw nb::buffer_error(isorun_last_error());
  return {data, shape.size(), shape.data(), nb::find(self), nullptr, {code, bits, 1}, kind, index};
}

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = nb::inst_ptr<HeldTensor>(self)->tensor;
  if (std::string_view(tensor.device()) != "cpu") {
    PyErr_SetString(PyExc_BufferError, "the tensor is not in host memory");
    return -1;
  }
  void* const data = tensor.data();
  if (data == nullptr && tensor.byte_size() != 0) {
    PyErr_SetString(PyExc_BufferError, isorun_last_error());
    return -1;
  }
  return PyBuffer_FillInfo(view, self, data, static_cast<Py_ssize_t>(tensor.byte_size()), 0, flags);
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

/// An exception of the function's is left set, and so ends the call as that of a signal handler does.
void report_progress(void* function, const char* stage, size_t done, size_t total) {
  const nb::gil_scoped_acquire gil;
  if (PyErr_Occurred() != nullptr) return;
  try {
    nb::handle(static_cast<PyObject*>(function))(stage, done, total);
  } catch (nb::python_error& error) {
    error.restore();
  }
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

/// `destinations` has tensors and Nones.
nb::list run(Session& session, const nb::dict& feed, bool on_device, const nb::list& destinations) {
  RunOptions options{.on_device = on_device};
  for (const nb::handle held : destinations)
    options.destinations.push_back(held.is_none() ? nullptr : &nb::cast<const HeldTensor&>(held).tensor);
  return run_with(session, inputs_of(feed), options);
}

/// `parts` has the bytes of each file of external data, by its location. They are copied.
Model model_from_parts(const nb::bytes& bytes, const std::vector<std::pair<nb::bytes, nb::bytes>>& parts) {
  std::vector<std::unique_ptr<char[]>> copies;
  for (const auto& [location, contents] : parts) {
    std::copy_n(contents.c_str(), contents.size(), copies.emplace_back(new char[contents.size()]).get());
  }
  std::vector<isorun_part> given(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    given[i] = {parts[i].first.c_str(), copies[i].release(), parts[i].second.size(),
                [](void* data) { delete[] static_cast<char*>(data); }};
  }
  return Model(detail::make<isorun_model>(isorun_model_from_parts, bytes.data(), bytes.size(), nullptr, given.data(),
                                          given.size()));
}

void define_tensor(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  nb::class_<HeldTensor>(module, "Tensor", nb::type_slots(slots))
      .def_prop_ro("type", [](const HeldTensor& self) { return self.tensor.type(); })
      .def_prop_ro("shape", [](const HeldTensor& self) { return self.tensor.shape(); })
      .def_prop_ro("device", [](const HeldTensor& self) { return self.tensor.device(); })
      .def_prop_ro("address", [](const HeldTensor& self) { return reinterpret_cast<uintptr_t>(self.tensor.data()); })
      .def("strings", strings_in)
      .def(
          "to_host", [](const HeldTensor& self) { return HeldTensor{self.tensor.to_host()}; }, WithoutGil())
      .def(
          "wait", [](const HeldTensor& self, uintptr_t stream) { self.tensor.wait(reinterpret_cast<void*>(stream)); },
          WithoutGil())
      .def("to_dlpack", to_dlpack);
  module.def("from_buffer", from_buffer);
  module.def("from_dlpack", from_dlpack, nb::arg().noconvert(), nb::arg(), nb::arg());
  module.def(
      "from_writable_dlpack",
      [](const WritableDlpackArray& array, const nb::callable& type_of, const char* device) {
        return from_dlpack(DlpackArray(array), type_of, device);
      },
      nb::arg().noconvert(), nb::arg(), nb::arg());
  module.def("from_address", [](uintptr_t address, size_t size, isorun_type type, const std::vector<int64_t>& shape,
                                const char* device) {
    return HeldTensor{Tensor::wrap(type, shape, reinterpret_cast<const void*>(address), size, device)};
  });
  module.def("from_strings", from_strings);
  module.def("rows_as_dicts", rows_as_dicts);
}

void define_model(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", init_options)
      .def("set_device", &Options::set_device)
      .def("set_threads", &Options::set_threads)
      .def("set_precision", &Options::set_precision)
      .def("set_seed", &Options::set_seed)
      .def("set_reproducible", &Options::set_reproducible)
      .def("set_tune", &Options::set_tune)
      .def("set_trace", &Options::set_trace)
      .def(
          "set_progress",
          [](Options& self, const nb::callable& report) { self.set_progress(report_progress, report.ptr()); },
          nb::keep_alive<1, 2>())
      .def("set_cache", &Options::set_cache)
      .def("set_dimension", &Options::set_dimension)
      .def("set_shape", &Options::set_shape)
      .def(
          "set_weights",
          [](Options& self, const nb::dict& weights, const std::string& path) {
            self.set_weights(inputs_of(weights), path);
          },
          nb::keep_alive<1, 2>());
  nb::class_<Model>(module, "Model")
      .def_static("from_file", &Model::from_file, WithoutGil())
      .def_static("from_bytes", [](const nb::bytes& bytes) { return Model::from_bytes(bytes.data(), bytes.size()); })
      .def_static("from_parts", model_from_parts)
      .def("compile", &Model::compile, WithoutGil())
      .def("save", &Model::save, WithoutGil())
      .def("save_weights", &Model::save_weights, WithoutGil());
}

void define_session(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_prop_ro("name", &Port::name)
      .def_prop_ro("type", &Port::type)
      .def_prop_ro("shape", &Port::shape)
      .def_prop_ro("has_default", &Port::has_default)
      .def_prop_ro("has_open_rank", &Port::has_open_rank)
      .def("map_keys", [](const Port& self) { return HeldTensor{self.map_keys()}; })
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
      .def("source_files",
           [](const Session& self) {
             // A location in a model may be any bytes.
             std::vector<nb::bytes> paths;
             for (const std::string& path : self.source_files()) paths.emplace_back(path.data(), path.size());
             return paths;
           })
      .def("clone", &Session::clone, WithoutGil())
      .def("wait", &Session::wait, WithoutGil())
      .def("end_trace", &Session::end_trace, WithoutGil())
      .def("run", run);
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& self) { return self.is_set.load(); },
          [](StopFlag& self, bool value) { self.is_set = value; });
}

void start_generation(Generator& self, const std::vector<std::vector<int32_t>>& prompts, int64_t max_tokens,
                      float temperature, int32_t top_k, float top_p, std::optional<uint64_t> seed,
                      const std::vector<int32_t>& stop_tokens) {
  self.start(prompts, {max_tokens, temperature, top_k, top_p, seed, stop_tokens});
}

Generator create_generator(const Model& model, const Options& options, int64_t context) {
  std::optional<Generator> made;
  {
    const GilRelease released;
    made.emplace(model, options, context);
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::move(*made);
}

void define_generator(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def_static("create", create_generator)
      .def_prop_ro("device", &Generator::device)
      .def_prop_ro("context", &Generator::context)
      .def_prop_ro("reused_tokens", &Generator::reused_tokens)
      .def_prop_ro("stop_tokens", &Generator::stop_tokens)
      .def("start", start_generation, WithoutGil())
      .def("next", &Generator::next, WithoutGil());
}

}  // namespace

std::optional<std::string_view> text_of(nb::handle item) {
  Py_ssize_t size = 0;
  char* bytes = nullptr;
  const char* text = nullptr;
  if (PyUnicode_Check(item.ptr())) {
    text = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
  } else if (!PyBytes_Check(item.ptr())) {
    return std::nullopt;
  } else if (PyBytes_AsStringAndSize(item.ptr(), &bytes, &size) == 0) {
    text = bytes;
  }
  if (text == nullptr) throw nb::python_error();
  return std::string_view(text, size);
}

std::vector<Input> inputs_of(const nb::dict& feed, nb::handle donated) {
  std::vector<Input> inputs;
  inputs.reserve(feed.size());
  for (const auto [name, value] : feed) {
    const bool is_donated = !donated.is_none() && PySet_Contains(donated.ptr(), name.ptr()) == 1;
    inputs.push_back({nb::cast<const char*>(name), nb::cast<const HeldTensor&>(value).tensor, is_donated});
  }
  return inputs;
}

nb::list run_with(Session& session, const std::vector<Input>& inputs, const RunOptions& options) {
  std::vector<Tensor> outputs;
  {
    const GilRelease released;
    outputs = session.run(inputs, options);
  }
  nb::list results;
  for (Tensor& output : outputs)
    results.append(output.get() == nullptr ? nb::none() : nb::cast(HeldTensor{std::move(output)}));
  return results;
}

}  // namespace isorun

NB_MODULE(_native, module) {
  // Daemon threads often hold a session when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(isorun::raise_error);
  module.def("version", isorun_version);
  module.def("devices_json", isorun::devices_json, isorun::WithoutGil());
  module.def("passed_over_devices", isorun::passed_over_devices, isorun::WithoutGil());
  isorun::define_tensor(module);
  isorun::define_model(module);
  isorun::define_session(module);
  isorun::define_generator(module);
  isorun::define_runner(module);
  isorun::define_torch_call(module);
  isorun::define_torch_weights(module);
}
