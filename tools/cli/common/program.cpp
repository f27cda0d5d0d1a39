#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdlib>

#include "base/error.h"
#include "base/os/standard_streams.h"
#include "tools/cli/common/command.h"
#include "tools/cli/common/console.h"
#include "tools/cli/common/overwrite_check.h"

namespace isorun::tools::cli {
namespace {

enum ExitCode : uint8_t { kUserError = 2, kDeviceError = 3, kInternalError = 4 };

CLI::Option* add(CLI::App& app, const Argument& argument, bool* value) {
  return app.add_flag(argument.names, *value, argument.help);
}

CLI::Option* add(CLI::App& app, const Argument& argument, int* value) {
  return app.add_option(argument.names, *value, argument.help)->check(CLI::Range(1, 1 << 30).description(""));
}

CLI::Option* add(CLI::App& app, const Argument& argument, std::string* value) {
  return app.add_option(argument.names, *value, argument.help);
}

CLI::Option* add(CLI::App& app, const Argument& argument, std::vector<std::string>* values) {
  // A repeated option must not swallow the positional argument after it.
  return app.add_option(argument.names, *values, argument.help)->allow_extra_args(!argument.names.starts_with('-'));
}

int parse_and_run(CLI::App& app, const std::vector<std::shared_ptr<Command>>& commands, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " ISORUN_VERSION);
  app.require_subcommand(0, 1);
  for (const auto& command : commands) {
    CLI::App& parser = *app.add_subcommand(command->name(), command->summary());
    for (const Argument& argument : command->arguments()) {
      CLI::Option* option = std::visit([&](auto* value) { return add(parser, argument, value); }, argument.value);
      option->type_name(argument.placeholder)->required(argument.required);
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    user_error("{}\nsee `{}{} --help`", error.what(), app.get_name(),
               chosen.empty() ? "" : " " + chosen[0]->get_name());
  }
  for (const auto& command : commands) {
    if (!app.got_subcommand(command->name())) continue;
    require_safe_outputs(command->arguments());
    return command->run();
  }
  user_error("no command given\n\n{}", app.help());
}

}  // namespace

int run_program(const std::string& name, const std::string& summary,
                const std::vector<std::shared_ptr<Command>>& commands, int argc, char** argv) {
  // A limit on file sizes then fails a write, with a message, instead of killing the process.
  os::survive_file_size_limit();
  // With no desktop session, Mesa's layer for choosing the display's GPU only prints errors.
  if (std::getenv("XDG_RUNTIME_DIR") == nullptr) setenv("NODEVICE_SELECT", "1", /*replace=*/0);
  const auto fail = [&](ExitCode code, std::string_view message) {
    note(format("{}: {}: {}", name, code == kInternalError ? "internal error (please report it)" : "error", message));
    return code;
  };
  try {
    CLI::App app(summary, name);
    return parse_and_run(app, commands, argc, argv);
  } catch (const UserError& error) {
    return fail(kUserError, error.what());
  } catch (const DeviceError& error) {
    return fail(kDeviceError, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kDeviceError, "out of host memory");
  } catch (const std::exception& error) {
    return fail(kInternalError, error.what());
  }
}

}  // namespace isorun::tools::cli
