#include <cstring>
#include <numeric>

#include "base/error.h"
#include "runtime/session/session.h"
#include "tools/cli/compiling/commands.h"

namespace isorun::tools::cli {
namespace {

/// Several workgroups, and not a whole number of them.
constexpr int64_t kElements = 3001;

}  // namespace

void run_self_test(const std::shared_ptr<runtime::Device>& device, const Target& target) {
  std::vector<float> values(kElements);
  std::iota(values.begin(), values.end(), 0.0F);
  const runtime::Input input = {"x",
                                HostTensor{DType::F32, {kElements}, Bytes::copy_of(std::as_bytes(std::span(values)))}};
  runtime::Session session(std::make_shared<module::Module>(library_compiler().compile_squares(kElements, target)),
                           device);
  const Bytes squares = std::get<HostTensor>(session.run({&input, 1})[0]).bytes;
  std::memcpy(values.data(), squares.data(), squares.size());
  for (int64_t i = 0; i < kElements; ++i) {
    if (values[i] != static_cast<float>(i * i)) {
      device_error("{} gives wrong answers: it says that {} squared is {}", device->info().id, i, values[i]);
    }
  }
}

}  // namespace isorun::tools::cli
