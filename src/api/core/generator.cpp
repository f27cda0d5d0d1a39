#include "runtime/generation/generator.h"

#include "api/core/engine.h"
#include "api/core/status.h"
#include "base/os/program.h"

using namespace isorun;
using api::required;

struct isorun_generator {
  std::shared_ptr<api::Engine> engine;
  isorun_options options;
  std::unique_ptr<runtime::Generator> generator;
  uint64_t next_seed = 0;
};

namespace {

runtime::GenerationRequest request_of(const isorun_generation& given, uint64_t usual_seed) {
  if (given.size != sizeof(isorun_generation))
    user_error("the generation's size is {}; set it to sizeof(isorun_generation)", given.size);
  runtime::GenerationRequest request{.max_tokens = given.max_tokens == 0 ? INT64_MAX : given.max_tokens,
                                     .sampling = {given.temperature, given.top_k, given.top_p == 0 ? 1 : given.top_p,
                                                  given.seed != nullptr ? *given.seed : usual_seed}};
  const auto prompts = required(given.prompts, given.prompt_count, "prompts");
  const auto lengths = required(given.prompt_lengths, given.prompt_count, "prompt_lengths");
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::span<const int32_t> prompt = required(prompts[i], lengths[i], "prompts");
    request.prompts.emplace_back(prompt.begin(), prompt.end());
  }
  if (const int32_t* first = given.stop_tokens) request.stop_tokens.emplace(first, first + given.stop_token_count);
  return request;
}

}  // namespace

isorun_status isorun_generator_create(const isorun_model* model, const isorun_options* options, int64_t context,
                                      isorun_generator** generator) {
  return api::create(generator, [&] {
    if (context < 0) user_error("the context is {}, and cannot be negative", context);
    isorun_options settings = api::or_defaults(options);
    settings.threads = settings.thread_count();
    const std::shared_ptr<api::Engine> engine =
        api::start_engine(*required(model, "model"), settings, api::Purpose::Generator);
    settings.weights.reset();
    return isorun_generator{engine, settings, std::make_unique<runtime::Generator>(engine->session, context),
                            settings.seed ? *settings.seed : os::random_seed()};
  });
}

void isorun_generator_free(isorun_generator* generator) {
  // As with a session, a GPU's memory is not the child's to free.
  if (generator == nullptr || !generator->engine->session.is_lost_to_fork()) delete generator;
}

isorun_status isorun_generator_start(isorun_generator* generator, const isorun_generation* generation) {
  return api::attempt([&] {
    required(generator, "generator");
    generator->generator->start(request_of(*required(generation, "generation"), generator->next_seed));
    if (generation->seed == nullptr) ++generator->next_seed;
  });
}

isorun_status isorun_generator_next(isorun_generator* generator, int32_t* tokens, size_t count, int* is_over) {
  return api::attempt([&] {
    required(is_over, "is_over");
    api::InterruptPoll poll(required(generator, "generator")->options);
    *is_over = generator->generator->next(required(tokens, count, "tokens"), [&] { poll(); }) ? 0 : 1;
  });
}

const char* isorun_generator_device(const isorun_generator* generator) {
  return generator->engine->session.device()->info().id.c_str();
}

int64_t isorun_generator_context(const isorun_generator* generator) { return generator->generator->context(); }

int64_t isorun_generator_reused_tokens(const isorun_generator* generator) {
  return generator->generator->reused_tokens();
}

int32_t isorun_generator_stop_token(const isorun_generator* generator, size_t index) {
  const std::vector<int32_t>& tokens = generator->generator->model().stop_tokens;
  return index < tokens.size() ? tokens[index] : -1;
}
