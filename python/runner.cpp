// A run of an InferenceSession. Values that can be read or given where they lie pass with no Python at all. The rest go
// through the package's ports, which also have the words for every refusal.

#include <nanobind/stl/map.h>

#include <algorithm>

#include "wrapper.h"

namespace isorun {
namespace {

bool is_true(nb::handle value) {
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

/// An input or output, from the package's Port.
struct Value {
  explicit Value(nb::handle described)
      : port(nb::borrow(described)),
        name(port.attr("name")),
        text(nb::cast<std::string>(name)),
        place(nb::cast<size_t>(port.attr("place"))),
        type(nb::cast<isorun_type>(port.attr("element").attr("number"))),
        is_tensor(is_true(port.attr("is_tensor"))),
        is_optional(is_true(port.attr("is_optional"))),
        is_scalar(is_true(port.attr("is_scalar"))) {
    if (is_tensor && port.attr("element").attr("stored_as").is_none()) dtype = port.attr("element").attr("dtype");
  }

  nb::object port;
  nb::object name;
  std::string text;
  size_t place;
  isorun_type type;
  bool is_tensor;
  bool is_optional;
  bool is_scalar;
  /// Set if an array of this type has the tensor's very bytes, or its strings.
  nb::object dtype;
  Wrapper wrapper;
};

/// What a run has wrapped, and the owner of its memory.
struct Hold {
  nb::object owner;
  Wrapper::Handle handle;
};

/// The tensors of one run.
struct Call {
  uintptr_t stream = 0;
  std::vector<Hold> holds;
  std::vector<Input> inputs;
  /// What the ports have packed, by name. It is made when the first does.
  nb::object packed;

  nb::handle feed() { return packed.is_valid() ? packed : packed = nb::dict(); }
};

class Runner {
 public:
  /// `ports` is the package's Ports, and `tensor_type` its Tensor.
  Runner(nb::object session, nb::object ports, nb::object tensor_type, DlpackTypes types)
      : held_session_(std::move(session)),
        session_(nb::cast<Session&>(held_session_)),
        ports_(std::move(ports)),
        tensor_type_(std::move(tensor_type)),
        types_(std::move(types)) {
    for (const nb::handle port : ports_.attr("inputs")) add(port, inputs_, input_numbers_);
    for (const nb::handle port : ports_.attr("outputs")) add(port, outputs_, output_numbers_);
    has_optionals_ = std::ranges::any_of(inputs_, &Value::is_optional);
  }

  nb::list run(nb::handle names, nb::handle values, bool on_device) {
    return perform(names, values, {.on_device = on_device}, nb::none(), nb::none());
  }

  nb::list execute(nb::handle names, nb::handle values, bool on_device, nb::handle out, nb::handle donated,
                   bool donate_variables, uintptr_t stream, StopFlag* stop) {
    RunOptions options{
        .on_device = on_device, .donate_variables = donate_variables, .stream = reinterpret_cast<void*>(stream)};
    if (stop != nullptr) stop->watch_in(options);
    return perform(names, values, std::move(options), out, donated);
  }

 private:
  static void add(nb::handle port, std::vector<Value>& values, nb::dict& numbers) {
    const size_t number = values.size();
    numbers[values.emplace_back(port).name] = number;
  }

  static Value* find(nb::handle name, std::vector<Value>& values, const nb::dict& numbers) {
    PyObject* const number = PyDict_GetItemWithError(numbers.ptr(), name.ptr());
    if (number == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
    return number == nullptr ? nullptr : &values[PyLong_AsSize_t(number)];
  }

  static nb::dict as_dict(nb::handle mapping) {
    if (PyDict_CheckExact(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
    return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping.attr("items")()));
  }

  Value& output_named(nb::handle name) {
    Value* const found = find(name, outputs_, output_numbers_);
    if (found != nullptr) return *found;
    ports_.attr("require_output")(name);
    throw nb::key_error();
  }

  /// `out` is None or a mapping, and `donated` None or a set.
  nb::list perform(nb::handle names, nb::handle values, RunOptions options, nb::handle out, nb::handle donated) {
    std::vector<const Value*> wanted;
    if (!names.is_none()) {
      for (const nb::handle name : names) wanted.push_back(&output_named(name));
    }
    Call call{reinterpret_cast<uintptr_t>(options.stream)};
    take_inputs(as_dict(values), donated, call);
    std::vector<nb::object> buffers;
    if (!out.is_none()) buffers = take_buffers(as_dict(out), call, options.destinations);
    const nb::list tensors = run_with(session_, call.inputs, options);

    nb::list results;
    const auto give = [&](const Value& output) {
      const bool has_buffer = output.place < buffers.size() && buffers[output.place].is_valid();
      results.append(has_buffer ? buffers[output.place] : result_of(output, tensors, options.on_device));
    };
    for (const Value* output : wanted) give(*output);
    if (wanted.empty()) std::ranges::for_each(outputs_, give);
    return results;
  }

  void take_inputs(const nb::dict& values, nb::handle donated, Call& call) {
    call.holds.reserve(values.size());
    call.inputs.reserve(values.size());
    if (has_optionals_) ports_.attr("pack_absent")(call.feed());
    for (const auto [key, item] : values) {
      // Python may run, and change the dictionary.
      const nb::object name = nb::borrow(key);
      const nb::object value = nb::borrow(item);
      Value* const input = find(name, inputs_, input_numbers_);
      const Tensor* tensor = nullptr;
      const bool is_donated = !donated.is_none() && PySet_Contains(donated.ptr(), name.ptr()) == 1;
      if (input != nullptr && input->is_tensor) {
        // A run uses up the handle of a donated input.
        Wrapper once;
        tensor = in_place(*input, value, is_donated ? once : input->wrapper, false, call);
      }
      if (tensor != nullptr) {
        call.inputs.push_back({input->text.c_str(), *tensor, is_donated});
      } else {
        ports_.attr("pack")(name, value, call.feed(), call.stream);
      }
    }
    if (!call.packed.is_valid()) return;
    for (const Input& input : inputs_of(nb::borrow<nb::dict>(call.packed), donated)) call.inputs.push_back(input);
  }

  /// Gives them by the places of their outputs.
  std::vector<nb::object> take_buffers(const nb::dict& out, Call& call, std::vector<const Tensor*>& destinations) {
    std::vector<nb::object> buffers;
    for (const auto [name, item] : out) {
      const nb::object buffer = nb::borrow(item);
      const Value& output = output_named(name);
      // The handle of a destination remembers the run that writes it.
      Wrapper once;
      const Tensor* tensor = output.is_tensor ? in_place(output, buffer, once, true, call) : nullptr;
      if (tensor == nullptr) tensor = hold_native(output.port.attr("destination")(buffer, call.stream), call);
      buffers.resize(std::max(buffers.size(), output.place + 1));
      destinations.resize(buffers.size());
      buffers[output.place] = buffer;
      destinations[output.place] = tensor;
    }
    return buffers;
  }

  static const Tensor* hold_native(nb::object native, Call& call) {
    return &nb::cast<const HeldTensor&>(call.holds.emplace_back(Hold{std::move(native)}).owner).tensor;
  }

  /// Null if the value needs converting or explaining.
  const Tensor* in_place(const Value& port, const nb::object& value, Wrapper& wrapper, bool is_written, Call& call) {
    const nb::handle type = value.type();
    if (type.is(tensor_type_)) return hold_native(value.attr(native_name_), call);
    Wrapper::Handle handle;
    try {
      handle = type.is(array_type_) ? from_array(port, value, wrapper, is_written)
                                    : from_library(value, wrapper, is_written, call.stream);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
    }
    return handle ? call.holds.emplace_back(Hold{value, std::move(handle)}).handle.get() : nullptr;
  }

  Wrapper::Handle from_array(const Value& port, nb::handle array, Wrapper& wrapper, bool is_written) const {
    if (!port.dtype.is_valid()) return nullptr;
    if (const nb::object dtype = array.attr(dtype_name_); !dtype.is(port.dtype) && !dtype.equal(port.dtype))
      return nullptr;
    const BufferView view(array, PyBUF_STRIDES);
    if (PyBuffer_IsContiguous(&*view, 'C') == 0 || (port.is_scalar && view->ndim != 0)) return nullptr;
    if (is_written && (view->readonly != 0 || port.type == ISORUN_STRING)) return nullptr;
    if (port.type != ISORUN_STRING) return wrapper.wrap(port.type, *view);
    const std::span items(static_cast<PyObject* const*>(view->buf), view->len / sizeof(PyObject*));
    std::vector<std::string_view> strings;
    strings.reserve(items.size());
    for (PyObject* const item : items) {
      const std::optional<std::string_view> text = item != nullptr ? text_of(item) : std::nullopt;
      if (!text) return nullptr;
      strings.push_back(*text);
    }
    return std::make_shared<const Tensor>(Tensor::from_strings({view->shape, view->shape + view->ndim}, strings));
  }

  Wrapper::Handle from_library(nb::handle tensor, Wrapper& wrapper, bool is_written, uintptr_t stream) {
    const Library* library = library_of(tensor.type());
    if (!library->exchange) return nullptr;
    if (library->has_gradients && is_true(tensor.attr(gradient_name_))) return nullptr;
    if (library->is_negated.is_valid() && is_true(library->is_negated(tensor))) return nullptr;
    if (is_written && !library->exchange->is_writable(tensor)) return nullptr;
    const Layout layout = library->exchange->layout_of(tensor);
    Wrapper::Handle handle = wrapper.wrap(layout, {}, types_);
    return handle && library->exchange->is_ordered_before(layout.device, stream) ? std::move(handle) : nullptr;
  }

  /// A type of value, and what DLPack does not tell of PyTorch's.
  struct Library {
    nb::object type;
    std::optional<Exchange> exchange;
    bool has_gradients = false;
    nb::object is_negated;
  };

  const Library* library_of(nb::handle type) {
    if (const auto known = libraries_.find(type.ptr()); known != libraries_.end()) return &known->second;
    Library library{nb::borrow(type), Exchange::of(type), nb::hasattr(type, gradient_name_)};
    if (nb::hasattr(type, "is_neg")) library.is_negated = type.attr("is_neg");
    return &libraries_.emplace(type.ptr(), std::move(library)).first->second;
  }

  nb::object result_of(const Value& output, const nb::list& tensors, bool on_device) const {
    if (output.is_tensor && on_device) return package_tensor(tensors[output.place]);
    if (output.dtype.is_valid() && output.type != ISORUN_STRING) {
      const nb::object native = tensors[output.place];
      const Tensor& tensor = nb::inst_ptr<HeldTensor>(native)->tensor;
      if (tensor.type() == output.type) return array_type_(shape_of(tensor), output.dtype, native);
    }
    return output.port.attr(unpack_name_)(tensors, on_device);
  }

  /// Does the work of its `__init__`.
  nb::object package_tensor(nb::handle native) const {
    nb::object tensor = nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(tensor_type_.ptr()), 0));
    if (!tensor.is_valid()) throw nb::python_error();
    nb::setattr(tensor, native_name_, native);
    return tensor;
  }

  static nb::object shape_of(const Tensor& tensor) {
    const std::span sizes(isorun_tensor_shape(tensor.get()), isorun_tensor_rank(tensor.get()));
    nb::object shape = nb::steal(PyTuple_New(std::ssize(sizes)));
    if (!shape.is_valid()) throw nb::python_error();
    for (Py_ssize_t axis = 0; axis < std::ssize(sizes); ++axis) {
      PyTuple_SetItem(shape.ptr(), axis, nb::int_(sizes[axis]).release().ptr());
    }
    return shape;
  }

  nb::object held_session_;
  Session& session_;
  nb::object ports_;
  nb::object tensor_type_;
  nb::object array_type_ = nb::module_::import_("numpy").attr("ndarray");
  DlpackTypes types_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  /// By name.
  nb::dict input_numbers_;
  nb::dict output_numbers_;
  bool has_optionals_ = false;
  std::map<const PyObject*, Library> libraries_;

  nb::object dtype_name_ = interned("dtype");
  nb::object gradient_name_ = interned("requires_grad");
  nb::object native_name_ = interned("_native");
  nb::object unpack_name_ = interned("unpack");
};

}  // namespace

void define_runner(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<nb::object, nb::object, nb::object, DlpackTypes>())
      .def("run", &Runner::run, any, any, nb::arg())
      .def("execute", &Runner::execute, any, any, nb::arg(), any, any, nb::arg(), nb::arg(), any);
}

}  // namespace isorun
