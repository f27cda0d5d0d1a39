#pragma once

#include <isorun/isorun.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/// Owning handles and exceptions over isorun.h, which states the contracts. It needs C++17.
namespace isorun {
// Keeps these names apart from the library's own in a program that is built from both.
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(isorun_status status, const char* message) : std::runtime_error(message), status_(status) {}

  isorun_status status() const { return status_; }

 private:
  isorun_status status_;
};

namespace detail {

inline void check(isorun_status status) {
  if (status != ISORUN_OK) throw Error(status, isorun_last_error());
}

/// Calls a function whose last argument receives its result.
template <typename Result, typename Function, typename... Arguments>
Result* make(Function function, Arguments... arguments) {
  Result* result = nullptr;
  check(function(arguments..., &result));
  return result;
}

template <typename Object, void (*kFree)(Object*)>
class Handle {
 public:
  /// Takes ownership.
  explicit Handle(Object* object) : object_(object) {}

  Object* get() const { return object_.get(); }

 private:
  struct Free {
    void operator()(Object* object) const { kFree(object); }
  };

  std::unique_ptr<Object, Free> object_;
};

}  // namespace detail

inline std::string devices_json() {
  return detail::Handle<char, isorun_text_free>(detail::make<char>(isorun_devices_json)).get();
}

inline std::string passed_over_devices() {
  return detail::Handle<char, isorun_text_free>(detail::make<char>(isorun_passed_over_devices)).get();
}

class Tensor : public detail::Handle<isorun_tensor, isorun_tensor_free> {
 public:
  using Handle::Handle;

  /// The `size` bytes must outlive the tensor.
  static Tensor wrap(isorun_type type, const std::vector<int64_t>& shape, const void* data, size_t size,
                     const char* device = "cpu") {
    return Tensor(
        detail::make<isorun_tensor>(isorun_tensor_wrap, type, shape.data(), shape.size(), data, size, device));
  }

  static Tensor from_strings(const std::vector<int64_t>& shape, const std::vector<std::string_view>& strings) {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string_view text : strings) {
      starts.push_back(text.data());
      sizes.push_back(text.size());
    }
    return Tensor(detail::make<isorun_tensor>(isorun_tensor_from_strings, shape.data(), shape.size(), starts.data(),
                                              sizes.data(), strings.size()));
  }

  Tensor to_host() const { return Tensor(detail::make<isorun_tensor>(isorun_tensor_to_host, get())); }

  void wait(void* stream = nullptr) const { detail::check(isorun_tensor_wait(get(), stream)); }
  isorun_type type() const { return isorun_tensor_type(get()); }
  const char* device() const { return isorun_tensor_device(get()); }
  void* data() const { return isorun_tensor_data(get()); }
  size_t byte_size() const { return isorun_tensor_byte_size(get()); }

  std::vector<int64_t> shape() const {
    const int64_t* sizes = isorun_tensor_shape(get());
    return {sizes, sizes + isorun_tensor_rank(get())};
  }

  std::string_view string(size_t index) const {
    const char* text = nullptr;
    size_t size = 0;
    detail::check(isorun_tensor_string(get(), index, &text, &size));
    return {text, size};
  }
};

struct Input {
  const char* name;
  const Tensor& tensor;
  bool is_donated = false;
};

namespace detail {

/// Inputs as the parallel arrays that C takes.
struct InputArrays {
  explicit InputArrays(const std::vector<Input>& inputs) {
    names.reserve(inputs.size());
    tensors.reserve(inputs.size());
    donated.reserve(inputs.size());
    for (const Input& input : inputs) {
      names.push_back(input.name);
      tensors.push_back(input.tensor.get());
      donated.push_back(input.is_donated ? 1 : 0);
    }
  }

  std::vector<const char*> names;
  std::vector<const isorun_tensor*> tensors;
  std::vector<uint8_t> donated;
};

}  // namespace detail

/// The fields of isorun_run.
struct RunOptions {
  bool on_device = false;
  bool donate_variables = false;
  /// For each of the first outputs, a tensor to write it into, or null. Such an output's own handle is null.
  std::vector<const Tensor*> destinations;
  void* stream = nullptr;
  int (*should_stop)(void*) = nullptr;
  void* context = nullptr;
};

class Options : public detail::Handle<isorun_options, isorun_options_free> {
 public:
  Options() : Handle(detail::make<isorun_options>(isorun_options_create)) {}

  void set_device(const std::string& device) { detail::check(isorun_options_set_device(get(), device.c_str())); }
  void set_threads(int32_t threads) { detail::check(isorun_options_set_threads(get(), threads)); }
  void set_precision(const std::string& name) { detail::check(isorun_options_set_precision(get(), name.c_str())); }
  void set_seed(uint64_t seed) { detail::check(isorun_options_set_seed(get(), seed)); }
  void set_reproducible(bool is_on) { detail::check(isorun_options_set_reproducible(get(), is_on ? 1 : 0)); }
  void set_tune(bool is_on) { detail::check(isorun_options_set_tune(get(), is_on ? 1 : 0)); }
  void set_trace(bool is_on) { detail::check(isorun_options_set_trace(get(), is_on ? 1 : 0)); }
  void set_cache(const std::string& folder) { detail::check(isorun_options_set_cache(get(), folder.c_str())); }

  void set_dimension(const std::string& name, int64_t size) {
    detail::check(isorun_options_set_dimension(get(), name.c_str(), size));
  }

  void set_shape(const std::string& input, const std::vector<int64_t>& shape) {
    detail::check(isorun_options_set_shape(get(), input.c_str(), shape.data(), shape.size()));
  }

  void set_weights(const std::vector<Input>& weights = {}, const std::string& path = "") {
    const detail::InputArrays arrays(weights);
    detail::check(isorun_options_set_weights(get(), path.empty() ? nullptr : path.c_str(), arrays.names.data(),
                                             arrays.tensors.data(), weights.size()));
  }
  void set_interrupt(int (*should_stop)(void*), void* context) {
    detail::check(isorun_options_set_interrupt(get(), should_stop, context));
  }
  void set_progress(void (*report)(void*, const char*, size_t, size_t), void* context) {
    detail::check(isorun_options_set_progress(get(), report, context));
  }
};

class Model : public detail::Handle<isorun_model, isorun_model_free> {
 public:
  using Handle::Handle;

  static Model from_file(const std::string& path) {
    return Model(detail::make<isorun_model>(isorun_model_from_file, path.c_str()));
  }

  static Model from_bytes(const void* bytes, size_t size, const std::string& name = "model") {
    return Model(detail::make<isorun_model>(isorun_model_from_bytes, bytes, size, name.c_str()));
  }

  Model compile(const std::vector<std::string>& targets, const Options& options = {}) const {
    std::vector<const char*> names;
    for (const std::string& target : targets) names.push_back(target.c_str());
    return Model(detail::make<isorun_model>(isorun_model_compile, get(), names.data(), names.size(), options.get()));
  }

  void save(const std::string& path) const { detail::check(isorun_model_save(get(), path.c_str())); }
  void save_weights(const std::string& path) const { detail::check(isorun_model_save_weights(get(), path.c_str())); }
};

/// It lasts as long as its session.
class Port {
 public:
  explicit Port(const isorun_port* port) : port_(port) {}

  const char* name() const { return isorun_port_name(port_); }
  isorun_type type() const { return isorun_port_type(port_); }
  const char* dimension_name(size_t axis) const { return isorun_port_dimension_name(port_, axis); }
  bool has_default() const { return isorun_port_has_default(port_) != 0; }
  bool has_open_rank() const { return isorun_port_has_open_rank(port_) != 0; }
  Tensor map_keys() const { return Tensor(detail::make<isorun_tensor>(isorun_port_map_keys, port_)); }

  std::vector<int64_t> shape() const {
    const int64_t* sizes = isorun_port_shape(port_);
    return {sizes, sizes + isorun_port_rank(port_)};
  }

 private:
  const isorun_port* port_;
};

class Session : public detail::Handle<isorun_session, isorun_session_free> {
 public:
  using Handle::Handle;

  explicit Session(const Model& model, const Options& options = {})
      : Handle(detail::make<isorun_session>(isorun_session_create, model.get(), options.get())) {}

  Session for_entry(const std::string& entry) const {
    return Session(detail::make<isorun_session>(isorun_session_for_entry, get(), entry.c_str()));
  }

  void reset() { detail::check(isorun_session_reset(get())); }

  Session clone(const Options& options = {}) const {
    return Session(detail::make<isorun_session>(isorun_session_clone, get(), options.get()));
  }
  void wait() { detail::check(isorun_session_wait(get())); }
  std::string end_trace() {
    return detail::Handle<char, isorun_text_free>(detail::make<char>(isorun_session_end_trace, get())).get();
  }

  std::vector<Tensor> run(const std::vector<Input>& inputs, const RunOptions& options = {}) {
    const detail::InputArrays arrays(inputs);
    std::vector<isorun_tensor*> results(isorun_session_output_count(get()));
    if (options.destinations.size() > results.size())
      throw Error(ISORUN_INVALID, "there are more destinations than outputs");
    std::vector<const isorun_tensor*> destinations(options.destinations.empty() ? 0 : results.size());
    for (size_t i = 0; i < options.destinations.size(); ++i) {
      if (options.destinations[i] != nullptr) destinations[i] = options.destinations[i]->get();
    }
    isorun_run run = {};
    run.size = sizeof(run);
    run.input_count = inputs.size();
    run.names = arrays.names.data();
    run.inputs = arrays.tensors.data();
    run.donated = arrays.donated.data();
    run.destinations = destinations.empty() ? nullptr : destinations.data();
    run.stream = options.stream;
    run.should_stop = options.should_stop;
    run.context = options.context;
    run.on_device = options.on_device ? 1 : 0;
    run.donate_variables = options.donate_variables ? 1 : 0;
    std::vector<Tensor> outputs;
    // Reserved first, so that nothing can throw while the results have no owner.
    outputs.reserve(results.size());
    detail::check(isorun_session_execute(get(), &run, results.data(), results.size()));
    for (isorun_tensor* result : results) outputs.emplace_back(result);
    return outputs;
  }
  std::vector<Tensor> run_on_device(const std::vector<Input>& inputs) {
    RunOptions options;
    options.on_device = true;
    return run(inputs, options);
  }

  const char* device() const { return isorun_session_device(get()); }
  std::vector<Port> inputs() const { return ports(isorun_session_input); }
  std::vector<Port> outputs() const { return ports(isorun_session_output); }

  std::vector<std::string> entry_names() const {
    std::vector<std::string> names;
    while (const char* name = isorun_session_entry_name(get(), names.size())) names.emplace_back(name);
    return names;
  }

  std::vector<std::string> source_files() const {
    std::vector<std::string> paths;
    while (const char* path = isorun_session_source_file(get(), paths.size())) paths.emplace_back(path);
    return paths;
  }

  std::vector<std::pair<std::string, std::string>> metadata() const {
    std::vector<std::pair<std::string, std::string>> entries;
    while (const char* key = isorun_session_metadata_key(get(), entries.size())) {
      entries.emplace_back(key, isorun_session_metadata_value(get(), entries.size()));
    }
    return entries;
  }

 private:
  std::vector<Port> ports(decltype(isorun_session_input)* port_at) const {
    std::vector<Port> found;
    while (const isorun_port* port = port_at(get(), found.size())) found.emplace_back(port);
    return found;
  }
};

/// The fields of isorun_generation, but for the prompts.
struct GenerationOptions {
  int64_t max_tokens = 0;
  float temperature = 0;
  int32_t top_k = 0;
  float top_p = 0;
  std::optional<uint64_t> seed;
  std::optional<std::vector<int32_t>> stop_tokens;
};

class Generator : public detail::Handle<isorun_generator, isorun_generator_free> {
 public:
  explicit Generator(const Model& model, const Options& options = {}, int64_t context = 0)
      : Handle(detail::make<isorun_generator>(isorun_generator_create, model.get(), options.get(), context)) {}

  void start(const std::vector<std::vector<int32_t>>& prompts, const GenerationOptions& options = {}) {
    std::vector<const int32_t*> starts;
    std::vector<size_t> lengths;
    for (const std::vector<int32_t>& prompt : prompts) {
      starts.push_back(prompt.data());
      lengths.push_back(prompt.size());
    }
    isorun_generation generation = {};
    generation.size = sizeof(generation);
    generation.prompt_count = prompts.size();
    generation.prompts = starts.data();
    generation.prompt_lengths = lengths.data();
    generation.max_tokens = options.max_tokens;
    generation.temperature = options.temperature;
    generation.top_k = options.top_k;
    generation.top_p = options.top_p;
    generation.seed = options.seed ? &*options.seed : nullptr;
    const int32_t unused = 0;
    if (options.stop_tokens) {
      generation.stop_tokens = options.stop_tokens->empty() ? &unused : options.stop_tokens->data();
      generation.stop_token_count = options.stop_tokens->size();
    }
    detail::check(isorun_generator_start(get(), &generation));
    count_ = prompts.size();
  }

  /// A token for each prompt, or -1 for one that has ended. It is empty once all have.
  std::vector<int32_t> next() {
    std::vector<int32_t> tokens(count_);
    int is_over = 0;
    detail::check(isorun_generator_next(get(), tokens.data(), tokens.size(), &is_over));
    if (is_over != 0) tokens.clear();
    return tokens;
  }

  const char* device() const { return isorun_generator_device(get()); }
  int64_t context() const { return isorun_generator_context(get()); }
  int64_t reused_tokens() const { return isorun_generator_reused_tokens(get()); }

  std::vector<int32_t> stop_tokens() const {
    std::vector<int32_t> tokens;
    while (isorun_generator_stop_token(get(), tokens.size()) >= 0)
      tokens.push_back(isorun_generator_stop_token(get(), tokens.size()));
    return tokens;
  }

 private:
  size_t count_ = 0;
};

}  // namespace v1
}  // namespace isorun
