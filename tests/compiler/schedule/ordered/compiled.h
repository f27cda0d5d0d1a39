#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "compiler/ir/tensor/builder.h"
#include "runtime/session/session.h"

namespace isorun::compiler::testing {

/// The sizes of a test's matrices.
struct Size {
  int64_t rows;
  int64_t length;

  int64_t elements() const { return rows * length; }
};

template <typename T>
HostTensor matrix(DType type, Size size, const std::vector<T>& elements) {
  return {type, {size.rows, size.length}, Bytes::copy_of(std::as_bytes(std::span(elements)))};
}

template <typename T>
std::vector<T> elements_of(const HostTensor& tensor) {
  std::vector<T> elements(tensor.bytes.size() / sizeof(T));
  if (!elements.empty()) std::memcpy(elements.data(), tensor.bytes.data(), tensor.bytes.size());
  return elements;
}

/// Scattered numbers from 0 below `limit`, the same on every run.
template <typename T>
std::vector<T> noise(int64_t count, uint64_t limit, uint64_t seed = 1) {
  std::vector<T> numbers(count);
  for (T& number : numbers) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    number = static_cast<T>((seed >> 33) % limit);
  }
  return numbers;
}

/// A function that runs on one device. Inputs are named "0", "1", ...
class Compiled {
 public:
  Compiled(const std::string& device, FunctionRef<tensor::Tensors(tensor::Builder&)> build);

  std::vector<HostTensor> run(const std::vector<HostTensor>& inputs);

 private:
  std::unique_ptr<runtime::Session> session_;
};

/// A test that runs on each device, and is skipped for a GPU that this machine lacks.
class Schedules : public ::testing::TestWithParam<std::string> {
 protected:
  using Build = FunctionRef<tensor::Tensors(tensor::Builder&, const Expr& rows, const Expr& length)>;

  void SetUp() override;

  /// Checks the `open` sizes with one function compiled for all sizes, and each of the `fixed` with its own.
  void for_sizes(const std::vector<Size>& open, const std::vector<Size>& fixed, Build build,
                 FunctionRef<void(Compiled&, Size)> check);
};

}  // namespace isorun::compiler::testing
