#pragma once

#include <optional>
#include "format/io/tensor_file.h"
#include "format/module/module.h"
#include "runtime/device/device.h"
#include "tools/cli/common/command.h"

namespace isorun::tools::cli {

/// The arguments of every command that takes a model.
struct ModelArguments {
  std::string path;
  std::vector<std::string> dimension_texts;
  std::vector<std::string> shape_texts;
  std::string precision = "model";
  bool is_reproducible = false;
  bool tunes = false;
  /// 0 if it was not given.
  int threads = 0;
  bool no_cache = false;
  /// The entry point that is wanted; "" for all that a model usually gets.
  std::string entry;
  /// The device that will run the model, if that is known.
  std::shared_ptr<runtime::Device> device;
  /// Set by a command that binds weights at load.
  std::optional<std::vector<io::NamedTensor>> weights;
  /// Set by a command that can compile again for the shapes of its inputs; empty at first.
  std::optional<std::vector<std::pair<std::string, std::vector<int64_t>>>> examples;

  /// The declarations of these, followed by `others`.
  std::vector<Argument> declare(const std::vector<Argument>& others);

  /// Each name once, with the last size or shape that it was given.
  std::vector<std::pair<std::string, int64_t>> dimensions() const;
  std::vector<std::pair<std::string, std::vector<int64_t>>> shapes() const;
  int thread_count() const;
};

/// If `device` is "auto", notes each GPU that it passes over.
void note_passed_over(std::string_view device);

/// Compiles the model in `file`. A program without the compiler has none.
using Compiler = module::Module (*)(const ModelArguments& model, const Bytes& file, const std::vector<Target>& targets);

/// The module in `file`. Throws a UserError that says what to do if it holds something else.
module::Module read_compiled(const ModelArguments& model, const Bytes& file);

}  // namespace isorun::tools::cli
