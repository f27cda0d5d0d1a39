#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace isorun::tools::cli {

/// What kind of file an argument tells a command to write.
enum class Output : uint8_t { None, Report, Module, Skeleton, Weights };

/// One argument of a command, and where its value goes.
struct Argument {
  /// "-d,--device", or "MODEL" for a positional one.
  std::string names;
  /// What help calls the value.
  std::string placeholder;
  /// A bool is a flag, an int is at least 1, and a vector takes one value each time it is given.
  std::variant<bool*, int*, std::string*, std::vector<std::string>*> value;
  std::string help;
  bool required = false;
  Output writes = Output::None;
};

/// An option that names a file for a report.
inline Argument report_option(std::string names, std::string* path, std::string help) {
  return {std::move(names), "FILE", path, std::move(help), false, Output::Report};
}

class Command {
 public:
  Command(std::string name, std::string summary) : name_(std::move(name)), summary_(std::move(summary)) {}
  virtual ~Command() = default;

  const std::string& name() const { return name_; }
  const std::string& summary() const { return summary_; }

  virtual std::vector<Argument> arguments() = 0;
  /// Called once the arguments have their values. Gives 0, or 1 for a failed check; other failures are exceptions.
  virtual int run() = 0;

 private:
  std::string name_;
  std::string summary_;
};

/// All of a `main`: parses the command line, runs the command, and turns an exception into a message and an exit code.
int run_program(const std::string& name, const std::string& summary,
                const std::vector<std::shared_ptr<Command>>& commands, int argc, char** argv);

}  // namespace isorun::tools::cli
