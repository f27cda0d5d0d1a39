#include "tools/harness/check/trial.h"

#include <regex.h>

#include "base/error.h"
#include "base/stopwatch.h"
#include "tools/harness/cases/self_checking.h"
#include "tools/harness/check/digest.h"
#include "tools/harness/onnx/variants.h"

namespace isorun::tools::harness {
namespace {

using protocol::Values;

bool has_match(const std::string& pattern, const std::string& text) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
    user_error("expect.txt holds no regular expression: {}", pattern);
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

/// A case that cannot be judged.
struct Skipped {
  std::string reason;
};

class Trial {
 public:
  Trial(const Case& test, Mode mode, Engine& engine, Engine* reference)
      : test_(test), mode_(mode), engine_(engine), reference_(reference) {}

  void run(Result& result) {
    if (mode_ != Mode::Plain && (!test_.outline || !test_.refusal.empty()))
      throw Skipped{format("only valid ONNX models have the {} mode", to_string(mode_))};
    engine_.begin_case();
    const Stopwatch stopwatch;
    try {
      judge(result);
    } catch (const EngineFailure& failure) {
      const bool is_wanted = !test_.refusal.empty() && failure.is_refusal() && has_match(test_.refusal, failure.what());
      const bool is_mismatch = failure.stage == Stage::Run && reports_mismatch(failure.what());
      if (!is_wanted) fail(result, is_mismatch ? Stage::Numeric : failure.stage, failure.what());
      if (!is_wanted && !test_.refusal.empty()) result.message += "\nit should be refused with: " + test_.refusal;
    }
    result.seconds = stopwatch.seconds();
  }

  static void fail(Result& result, Stage stage, std::string message) {
    result.status = Status::Fail;
    result.stage = stage;
    result.message = std::move(message);
  }

 private:
  void judge(Result& result) {
    load();
    for (const DataSet& set : test_.data_sets) {
      const Values inputs = read_inputs(test_, set, slots_);
      const Values got = run_engine(inputs);
      result.host_operators = engine_.host_operators();
      if (engine_.options().is_reproducible && engine_.identity().engine == "isorun")
        result.digests.push_back(to_string(digest_of(got)));
      if (!test_.refusal.empty())
        return fail(result, Stage::Run, "it ran, and should be refused with: " + test_.refusal);
      if (set.outputs.empty() && checks_itself(test_.model)) continue;
      const Values want = set.outputs.empty() ? ask_reference(inputs, result) : read_outputs(test_, set);
      if (std::optional<Mismatch> mismatch = compare(got, want, test_.settings)) {
        result.data_set = set.name;
        result.worst = std::move(mismatch->worst);
        return fail(result, Stage::Numeric, format("{}: {}", set.name, mismatch->message));
      }
    }
  }

  void load() {
    if (test_.outline) slots_ = test_.outline->inputs;
    if (mode_ == Mode::Constants) return;
    ModelSource source = {test_.model};
    if (mode_ == Mode::Symbolic) source.contents = onnx::with_symbolic_sizes(map_file(test_.model));
    std::vector<protocol::Port> ports = engine_.load(source);
    if (test_.outline) return;
    for (protocol::Port& port : ports) slots_.push_back({std::move(port)});
  }

  Values run_engine(Values inputs) {
    if (mode_ == Mode::Constants)
      engine_.load({test_.model, onnx::with_constant_inputs(map_file(test_.model), inputs)});
    return engine_.run(inputs);
  }

  Values ask_reference(const Values& inputs, Result& result) {
    result.reference = reference_->spec().name;
    try {
      reference_->begin_case();
      result.consistency_only = reference_->identity().engine == engine_.identity().engine;
      reference_->load({test_.model});
      return reference_->run(inputs);
    } catch (const EngineFailure& failure) {
      throw Skipped{format("the reference, {}, failed: {}", result.reference, failure.what())};
    }
  }

  const Case& test_;
  Mode mode_;
  Engine& engine_;
  Engine* reference_;
  std::vector<onnx::Slot> slots_;
};

}  // namespace

Result try_case(const Case& test, Mode mode, Engine& engine, Engine* reference) {
  Result result;
  try {
    Trial(test, mode, engine, reference).run(result);
  } catch (const Skipped& skipped) {
    result.status = Status::Skip;
    result.message = skipped.reason;
  } catch (const EngineFailure& failure) {
    Trial::fail(result, failure.stage, failure.what());
  } catch (const UserError& error) {
    Trial::fail(result, Stage::Import, format("the case cannot be read: {}", error.what()));
  }
  return result;
}

}  // namespace isorun::tools::harness
