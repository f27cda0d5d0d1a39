#include "base/error.h"
#include "base/output_file.h"
#include "base/units.h"
#include "tools/cli/common/console.h"
#include "tools/cli/harness/commands.h"
#include "tools/harness/onnx/fields.h"
#include "tools/harness/onnx/skeleton.h"

namespace isorun::tools::cli {
namespace {

class StripCommand final : public Command {
 public:
  StripCommand() : Command("strip", "Take the weights out of an ONNX model; `bench` fills in seeded ones") {}

  std::vector<Argument> arguments() override {
    return {{"MODEL", "", &model_path_, "The model file", true},
            {"-o,--output", "FILE", &output_path_, "The skeleton to write", true, Output::Skeleton}};
  }

  int run() override {
    const Bytes model = map_file(model_path_);
    Bytes skeleton;
    try {
      skeleton = harness::onnx::strip_weights(model);
    } catch (const UserError& error) {
      user_error("{}: {}", model_path_, error.what());
    }
    write_file(output_path_, harness::onnx::as_text(skeleton));
    print(format("wrote {}: {} of {}\n", output_path_, bytes_text(skeleton.size()), bytes_text(model.size())));
    return 0;
  }

 private:
  std::string model_path_;
  std::string output_path_;
};

}  // namespace

std::shared_ptr<Command> strip_command() { return std::make_shared<StripCommand>(); }

}  // namespace isorun::tools::cli
