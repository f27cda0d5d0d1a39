#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "format/io/model_file.h"
#include "format/module/file.h"
#include "format/module/signature.h"
#include "format/target/compatibility.h"
#include "runtime/device/trace.h"
#include "runtime/drivers/registry.h"
#include "runtime/session/input_errors.h"
#include "tools/cli/common/commands.h"
#include "tools/cli/common/console.h"
#include "tools/cli/common/inputs.h"
#include "tools/cli/common/outputs.h"
#include "tools/cli/common/run_report.h"

namespace isorun::tools::cli {
namespace {

using runtime::Input;
using runtime::Session;

/// Long enough for a GPU to raise its clocks.
constexpr double kWarmUpSeconds = 0.2;
constexpr int kProfiledRuns = 5;
constexpr double kProfileSeconds = 2;

std::vector<Input> on_device(Session& session, std::vector<Input> inputs) {
  for (Input& input : inputs) input.tensor = session.to_device(std::get<HostTensor>(input.tensor));
  return inputs;
}

std::vector<double> time_runs(Session& session, const std::vector<Input>& inputs, const runtime::RunOptions& options,
                              int count) {
  for (const Stopwatch warm_up; warm_up.seconds() < kWarmUpSeconds;) session.run(inputs, options);
  std::vector<double> seconds;
  for (int i = 0; i < count; ++i) {
    const Stopwatch stopwatch;
    session.run(inputs, options);
    seconds.push_back(stopwatch.seconds());
  }
  std::ranges::sort(seconds);
  return seconds;
}

/// Each launch's least time over a few runs, which leaves out most of the machine's noise.
runtime::Profile profile_runs(Session& session, const std::vector<Input>& inputs, runtime::RunOptions options) {
  runtime::Profile best;
  runtime::Profile latest;
  options.profile = &latest;
  const Stopwatch stopwatch;
  for (int i = 0; i < kProfiledRuns && stopwatch.seconds() < kProfileSeconds; ++i) {
    // From the same state, every run has the same launches.
    session.reset();
    session.run(inputs, options);
    if (best.size() != latest.size()) best = latest;
    for (size_t k = 0; k < best.size(); ++k) best[k].seconds = std::min(best[k].seconds, latest[k].seconds);
  }
  return best;
}

/// A timeline of one run from the initial state, with its copies from and to the host.
std::string trace_run(Session& session, const std::vector<Input>& inputs, const module::Function& entry) {
  runtime::Trace trace;
  session.reset();
  {
    const runtime::TraceSpan span(trace, {entry.name, "run"});
    session.run(inputs, {.entry = entry.name});
  }
  return trace.end();
}

/// Whether a module has native code, none of which runs here, and bytecode to fall back on. If so, says why.
bool needs_fallback(const module::Module& module) {
  const auto has = [&](DeviceKind kind) {
    return std::ranges::any_of(module.executables, [&](const auto& code) { return code.target.kind == kind; });
  };
  if (!has(DeviceKind::Cpu) || !has(DeviceKind::Vm)) return false;
  const runtime::Backend cpu = runtime::survey(DeviceKind::Cpu);
  std::vector<std::string> reasons;
  for (const module::Executable& executable : module.executables) {
    if (executable.target.kind != DeviceKind::Cpu) continue;
    const std::string reason =
        cpu.devices.empty() ? cpu.problem : why_not_runnable(executable.target, cpu.devices[0].target);
    if (reason.empty()) return false;
    reasons.push_back(format("the code for {} ({})", to_string(executable.target), reason));
  }
  note("falling back to bytecode, since this processor cannot run " + join(reasons, ", nor "));
  return true;
}

class RunCommand final : public Command {
 public:
  RunCommand(Compiler compiler, runtime::HostFunctionTable host_functions)
      : Command("run", "Run a model on a device"), compiler_(compiler), host_functions_(host_functions) {}

  std::vector<Argument> arguments() override {
    return model_.declare({
        {"-d,--device", "DEVICE", &device_, "KIND[:INDEX][:PROFILE] or auto (default: cpu)"},
        {"-i,--input", "NAME=FILE", &input_files_, "An input, from a .npy, .npz or .pb file"},
        {"--input-dir", "DIR", &input_folder_, "A folder of input_N.pb files"},
        {"-o,--output-dir", "DIR", &output_folder_, "Write the outputs there, as output_N files"},
        {"--format", "npy|pb|npz", &format_, "The format of the output files (default: npy)"},
        {"--weights", "FILE", &weights_path_,
         "Weights to use in place of the model's, from a safetensors or .npz file"},
        {"--entry", "NAME", &entry_, "The entry point (default: the first)"},
        {"--seed", "N", &seed_, "Fix the random operators that have no seed of their own (default: a fresh one)"},
        {"--profile", "", &profile_, "Show the time of each kernel"},
        report_option("--trace", &trace_path_, "Write a timeline of one more run, in Chrome's trace format"),
        {"--repeat", "N", &repeat_, "Time N more runs after a warm-up, with tensors kept on the device"},
        report_option("--json", &json_path_, "Write the results as JSON; - is standard output"),
    });
  }

  int run() override {
    if (format_ != "npy" && format_ != "pb" && format_ != "npz")
      user_error("--format {}: choose npy, pb or npz", format_);
    if (trace_path_ == "-" || (!trace_path_.empty() && trace_path_ == json_path_))
      user_error("--trace {}: the timeline needs a file of its own", trace_path_);
    const Stopwatch load_time;
    const Bytes file = map_file(io::model_file_of(model_.path));
    // Before compiling, so that a mistyped path is reported at once.
    const std::vector<GivenTensor> given = read_given(input_files_, input_folder_);
    if (!weights_path_.empty()) model_.weights = io::read_weight_file(weights_path_);
    model_.examples.emplace();
    model_.entry = entry_.empty() ? "main" : entry_;
    std::unique_ptr<Session> session = open_session(file);
    RunReport results = {.model = model_.path, .load_seconds = load_time.seconds()};

    const std::vector<Input> inputs =
        choose_inputs(module::general_specialization(session->executable(), entry_), given);
    std::vector<runtime::Tensor> outputs;
    try {
      outputs = run_once(*session, inputs, !module::is_module_file(file), results);
    } catch (const runtime::UnservedShapes&) {
      const Stopwatch reload_time;
      model_.examples = runtime::shapes_of(inputs);
      session = open_session(file);
      results.load_seconds += reload_time.seconds();
      outputs = run_once(*session, inputs, false, results);
    }
    const module::Function& entry = module::general_specialization(session->executable(), entry_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.outputs.push_back({entry.outputs[i].name, std::get<HostTensor>(std::move(outputs[i]))});
    }
    std::vector<std::string> read = {model_.path};
    if (!weights_path_.empty()) read.push_back(weights_path_);
    for (const GivenTensor& tensor : given) read.push_back(tensor.path);
    if (!output_folder_.empty()) write_outputs(output_folder_, format_, entry.outputs, results.outputs, read);

    if (repeat_ > 0 || profile_) {
      const std::vector<Input> resident = on_device(*session, inputs);
      const runtime::RunOptions options = {.entry = entry_, .outputs_on_device = true};
      if (repeat_ > 0) results.seconds = time_runs(*session, resident, options, repeat_);
      if (profile_) results.profile = profile_runs(*session, resident, options);
    }
    if (!trace_path_.empty()) write_file(trace_path_, trace_run(*session, inputs, entry));
    report(to_text(results, *session), to_json(results, *session), json_path_);
    return 0;
  }

 private:
  std::unique_ptr<Session> open_session(const Bytes& file) {
    std::shared_ptr<module::Module> module;
    if (compiler_ == nullptr || module::is_module_file(file))
      module = std::make_shared<module::Module>(read_compiled(model_, file));
    note_passed_over(device_);
    const runtime::DeviceName name = choose_device(module.get());
    const int threads = model_.thread_count();
    const std::shared_ptr<runtime::Device> device = runtime::open_device(name, {threads});

    const Target target = name.profile.empty() ? device->info().target : runtime::find_target(name);
    model_.device = device;
    if (!module) module = std::make_shared<module::Module>(compiler_(model_, file, {target}));
    runtime::SessionOptions options{name.profile, threads, host_functions_, seed()};
    for (const io::NamedTensor& weight : model_.weights.value_or(std::vector<io::NamedTensor>()))
      options.weights.push_back({weight.name, weight.tensor});
    auto session = std::make_unique<Session>(module, device, options);
    if (device_ == "auto" || (module->executables.size() > 1 && name.profile.empty())) {
      note(format("running on {} ({}), with the code for {}", device->info().id, device->info().name,
                  to_string(session->executable().target)));
    }
    return session;
  }

  /// `module` is null for a model that is still to be compiled.
  runtime::DeviceName choose_device(const module::Module* module) const {
    if (!device_.empty()) return runtime::choose_device(device_, module);
    return {module != nullptr && needs_fallback(*module) ? DeviceKind::Vm : DeviceKind::Cpu};
  }

  std::vector<Input> choose_inputs(const module::Function& entry, const std::vector<GivenTensor>& given) const {
    if (!input_files_.empty() || !input_folder_.empty()) return bind_inputs(entry, given);
    std::vector<Input> inputs = seeded_inputs(entry, model_);
    if (inputs.empty()) return inputs;
    note("no inputs given, so using seeded random ones: " + join(inputs, ", ", [](const Input& input) {
           const auto& tensor = std::get<HostTensor>(input.tensor);
           return format("\"{}\" {}", input.name, type_text(tensor));
         }));
    return inputs;
  }

  std::vector<runtime::Tensor> run_once(Session& session, const std::vector<Input>& inputs, bool can_compile_again,
                                        RunReport& results) const {
    try {
      const Stopwatch stopwatch;
      std::vector<runtime::Tensor> outputs = session.run(inputs, {.entry = entry_});
      results.first_run_seconds = stopwatch.seconds();
      return outputs;
    } catch (const UserError& error) {
      if (can_compile_again && dynamic_cast<const runtime::UnservedShapes*>(&error) != nullptr) throw;
      const bool has_path = std::string_view(error.what()).starts_with(model_.path);
      const bool is_seeded = input_files_.empty() && input_folder_.empty() && !inputs.empty();
      user_error("{}{}{}", has_path ? "" : model_.path + ": ", error.what(),
                 is_seeded ? "\nchoose the sizes of seeded inputs with --dim or --shape, or give inputs with -i" : "");
    }
  }

  std::optional<uint64_t> seed() const {
    if (seed_.empty()) return std::nullopt;
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(seed_.data(), seed_.data() + seed_.size(), value);
    if (error != std::errc() || *end != '\0') user_error("--seed {}: give a whole number from 0 to 2^64 - 1", seed_);
    return value;
  }

  Compiler compiler_;
  runtime::HostFunctionTable host_functions_;
  ModelArguments model_;
  std::string device_;
  std::vector<std::string> input_files_;
  std::string input_folder_;
  std::string output_folder_;
  std::string format_ = "npy";
  std::string weights_path_;
  std::string entry_;
  std::string seed_;
  std::string json_path_;
  std::string trace_path_;
  bool profile_ = false;
  int repeat_ = 0;
};

}  // namespace

std::shared_ptr<Command> run_command(Compiler compiler, runtime::HostFunctionTable host_functions) {
  return std::make_shared<RunCommand>(compiler, host_functions);
}

}  // namespace isorun::tools::cli
