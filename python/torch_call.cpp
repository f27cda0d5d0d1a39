// A call through torch.compile, which may have thousands of tensors. _torch_call.py prepares it, and has the rare
// steps.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "wrapper.h"

namespace isorun {
namespace {

/// All that follows from the sizes of a call.
struct Plan {
  /// A function that gives a new tensor, and then that tensor's bytes, type, stored shape and device.
  using Allocation = std::tuple<nb::object, size_t, isorun_type, std::vector<int64_t>, std::string>;
  /// A place among the arguments and then the outputs, with None or a function that gives a view of that tensor. With
  /// no place, the result itself.
  using Result = std::pair<std::optional<size_t>, nb::object>;

  /// An output whose size depends on data has none.
  std::vector<std::optional<Allocation>> allocations;
  std::vector<Result> results;
};

/// The tensors of one call.
struct Call {
  nb::handle helper;
  const nb::tuple& arguments;
  std::vector<Wrapper::Handle> handles;
  /// By the number of the operand: its tensor, and the copy that holds the memory.
  std::map<size_t, nb::object> stand_ins;
  std::vector<Input> inputs;
  std::vector<nb::object> outputs;
  RunOptions options;

  const Tensor& hold(Wrapper::Handle handle) { return *handles.emplace_back(std::move(handle)); }
  const Tensor& hold(Tensor tensor) { return hold(std::make_shared<const Tensor>(std::move(tensor))); }
};

class Feeder {
 public:
  /// A place among the arguments; a name; the order in which the dimensions are stored, or none for the plain one;
  /// whether the tensor's values are other than its memory's, which DLPack cannot tell; and whether the graph changes
  /// it. Those that it changes are in the order of the session's last outputs.
  using Description = std::tuple<size_t, std::string, std::vector<int32_t>, bool, bool>;
  /// A place, a name, and whether it may be negative. It is passed as the sizes of an empty tensor.
  using Integer = std::tuple<size_t, std::string, bool>;
  /// The place of an integer, or of a tensor with one of its dimensions.
  using Symbol = std::pair<size_t, std::optional<int>>;

  Feeder(nb::handle tensor_type, const std::vector<Description>& tensors, std::vector<Integer> integers,
         std::vector<Symbol> symbols, DlpackTypes types, std::optional<int32_t> gpu)
      : exchange_(Exchange::required_of(tensor_type)),
        types_(std::move(types)),
        integers_(std::move(integers)),
        symbols_(std::move(symbols)),
        gpu_(gpu) {
    for (const auto& [place, name, order, is_lazy, is_changed] : tensors) {
      operands_.push_back({place, name, order, is_lazy, is_changed});
      changes_arguments_ |= is_changed;
    }
  }

  /// `helper` is the package's Caller.
  nb::list call(nb::handle helper, Session& session, const nb::tuple& arguments) {
    const nb::object held_plan = plan_for(helper, arguments);
    const Plan& plan = *nb::inst_ptr<Plan>(held_plan);
    Call call{helper, arguments};
    call.handles.reserve(operands_.size() + integers_.size() + plan.allocations.size());
    call.inputs.reserve(operands_.size() + integers_.size());
    allocate_outputs(plan, call);
    take_tensors(call);
    take_integers(call);
    std::vector<Tensor> made = run(session, call);

    if (changes_arguments_) {
      nb::dict copies;
      for (const auto& [number, pair] : call.stand_ins) copies[nb::int_(number)] = pair[1];
      helper.attr("finish_changes")(arguments, copies);
    }
    for (size_t number = 0; number < call.outputs.size(); ++number) {
      nb::object& output = call.outputs[number];
      if (!output.is_valid()) output = helper.attr("adopt")(HeldTensor{std::move(made[number])}, number);
    }
    nb::list results;
    for (const auto& [source, detail] : plan.results) {
      if (!source) {
        results.append(detail);
        continue;
      }
      const nb::handle base = *source < arguments.size() ? nb::handle(arguments[*source])
                                                         : nb::handle(call.outputs.at(*source - arguments.size()));
      results.append(detail.is_none() ? nb::borrow(base) : detail(base));
    }
    return results;
  }

 private:
  struct Operand {
    size_t place;
    std::string name;
    std::vector<int32_t> order;
    bool is_lazy;
    bool is_changed;
    Wrapper wrapper;
  };

  nb::object plan_for(nb::handle helper, const nb::tuple& arguments) {
    if (fixed_plan_.is_valid()) return fixed_plan_;
    nb::list sizes;
    for (const auto& [place, axis] : symbols_) {
      sizes.append(axis ? arguments[place].attr(size_name_)(*axis) : nb::borrow(arguments[place]));
    }
    nb::object plan = helper.attr(plan_name_)(*sizes);
    if (!nb::isinstance<Plan>(plan)) throw nb::type_error("a call needs a Plan");
    if (symbols_.empty()) fixed_plan_ = plan;
    return plan;
  }

  void allocate_outputs(const Plan& plan, Call& call) const {
    call.outputs.resize(plan.allocations.size());
    call.options.destinations.resize(plan.allocations.size());
    for (size_t number = 0; number < plan.allocations.size(); ++number) {
      if (!plan.allocations[number]) continue;
      const auto& [allocate, size, type, shape, device] = *plan.allocations[number];
      call.outputs[number] = allocate();
      const void* data = exchange_.layout_of(call.outputs[number]).data;
      call.options.destinations[number] = &call.hold(Tensor::wrap(type, shape, data, size, device.c_str()));
    }
  }

  /// Null if the tensor cannot be used where it lies.
  Wrapper::Handle in_place(Operand& operand, nb::handle tensor) {
    if (operand.is_lazy) return nullptr;
    const Layout layout = exchange_.layout_of(tensor);
    if (!operand.is_changed) return operand.wrapper.wrap(layout, operand.order, types_);
    // The handle of a destination remembers the run that writes it.
    return Wrapper::is_aligned(layout) ? Wrapper().wrap(layout, operand.order, types_) : nullptr;
  }

  void take_tensors(Call& call) {
    for (size_t number = 0; number < operands_.size(); ++number) {
      Operand& operand = operands_[number];
      const Tensor* tensor = nullptr;
      if (Wrapper::Handle handle = in_place(operand, call.arguments[operand.place])) {
        tensor = &call.hold(std::move(handle));
      } else {
        const nb::object& pair = call.stand_ins[number] = call.helper.attr("stand_in")(call.arguments, number);
        tensor = &nb::cast<const HeldTensor&>(pair[0]).tensor;
      }
      call.inputs.push_back({operand.name.c_str(), *tensor, operand.is_changed});
      if (operand.is_changed) call.options.destinations.push_back(tensor);
    }
  }

  void take_integers(Call& call) const {
    for (const auto& [place, name, may_be_negative] : integers_) {
      const auto value = nb::cast<int64_t>(nb::int_(call.arguments[place]));
      const std::vector<int64_t> shape =
          may_be_negative ? std::vector<int64_t>{std::max<int64_t>(value, 0), -std::min<int64_t>(value, 0), 0}
                          : std::vector<int64_t>{value, 0};
      call.inputs.push_back({name.c_str(), call.hold(Tensor::wrap(ISORUN_U8, shape, nullptr, 0))});
    }
  }

  std::vector<Tensor> run(Session& session, Call& call) const {
    call.options.on_device = gpu_.has_value();
    if (gpu_) call.options.stream = reinterpret_cast<void*>(exchange_.current_stream(*gpu_));
    try {
      const GilRelease released;
      return session.run(call.inputs, call.options);
    } catch (const Error& error) {
      // The session's own words for an overlap would be of donated inputs.
      if (error.status() == ISORUN_INVALID) call.helper.attr("require_apart")(call.arguments);
      throw;
    }
  }

  Exchange exchange_;
  DlpackTypes types_;
  std::vector<Operand> operands_;
  std::vector<Integer> integers_;
  std::vector<Symbol> symbols_;
  std::optional<int32_t> gpu_;
  bool changes_arguments_ = false;
  /// Set after the first call, if there are no symbols.
  nb::object fixed_plan_;
  nb::object plan_name_ = interned("plan_for");
  nb::object size_name_ = interned("size");
};

}  // namespace

void define_torch_call(nb::module_& module) {
  nb::class_<Plan>(module, "Plan").def(nb::init<decltype(Plan::allocations), decltype(Plan::results)>());
  nb::class_<Feeder>(module, "Feeder")
      .def(nb::init<nb::handle, const std::vector<Feeder::Description>&, std::vector<Feeder::Integer>,
                    std::vector<Feeder::Symbol>, DlpackTypes, std::optional<int32_t>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("call", &Feeder::call);
}

}  // namespace isorun
