#pragma once

#include <map>

#include "compiler/import/litert/model.h"
#include "compiler/ir/tensor/builder.h"

namespace isorun::compiler::import::litert {

/// The program's variables, which all entry points share. Each is declared by its first use, and starts as zero.
class Variables {
 public:
  explicit Variables(std::vector<tensor::Variable>& declared) : declared_(declared) {}

  /// The number of the variable that holds a tensor with `is_state`.
  int of_state(const TensorInfo& info);
  /// The number of the variable `name`. If it is new, it takes `type` and `shape`.
  int named(const std::string& name, DType type, const tensor::Shape& shape);

  tensor::Tensor read(tensor::Builder& b, int number) const;
  void write(tensor::Builder& b, int number, const tensor::Tensor& value) const;
  void set_initial(const std::string& name, const TensorInfo& constant);

 private:
  int declare(std::string name, DType type, const tensor::Shape& shape, int32_t zero);

  std::vector<tensor::Variable>& declared_;
  std::map<const TensorInfo*, int> states_;
  std::map<std::string, int> names_;
};

}  // namespace isorun::compiler::import::litert
