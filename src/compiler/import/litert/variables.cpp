#include "compiler/import/litert/variables.h"

#include "compiler/ops/dimensions.h"

namespace isorun::compiler::import::litert {

int Variables::declare(std::string name, DType type, const tensor::Shape& shape, int32_t zero) {
  const int64_t count = ops::fixed(product(shape), isorun::format("the size of variable \"{}\"", name));
  const tensor::ConstantPtr data = count == 0
                                       ? tensor::Constant::stored(type, {})
                                       : tensor::Constant::derived({axis(0, count)}, int_constant(type, zero), {});
  declared_.push_back({std::move(name), {type, shape, data}});
  return static_cast<int>(declared_.size()) - 1;
}

int Variables::of_state(const TensorInfo& info) {
  if (const auto found = states_.find(&info); found != states_.end()) return found->second;
  const int32_t zero = info.is_quantized() ? info.quantization.zero_points[0] : 0;
  return states_[&info] = declare(std::string(info.name), info.type, {info.shape.begin(), info.shape.end()}, zero);
}

int Variables::named(const std::string& name, DType type, const tensor::Shape& shape) {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  return names_[name] = declare(name, type, shape, 0);
}

tensor::Tensor Variables::read(tensor::Builder& b, int number) const {
  return b.read_variable(number, declared_[number].initial);
}

void Variables::write(tensor::Builder& b, int number, const tensor::Tensor& value) const {
  const tensor::Variable& variable = declared_[number];
  const std::string what = isorun::format("the new value of variable \"{}\"", variable.name);
  ops::require_type(value, variable.initial.type, what);
  ops::require_shape(b, value, variable.initial.shape, what);
  b.write_variable(number, b.map(variable.initial.shape, [&](const tensor::Position& p) { return value.at(p); }));
}

void Variables::set_initial(const std::string& name, const TensorInfo& constant) {
  const tensor::Shape shape(constant.shape.begin(), constant.shape.end());
  tensor::Value& initial = declared_[named(name, constant.type, shape)].initial;
  if (initial.type != constant.type || initial.shape != shape) {
    user_error("variable \"{}\" is {}{}, and starts as {}{}", name, to_string(initial.type), to_string(initial.shape),
               to_string(constant.type), to_string(shape));
  }
  initial.constant = constant.data;
}

}  // namespace isorun::compiler::import::litert
