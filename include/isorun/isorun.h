#pragma once

/* The C interface of isorun. docs/using/c-api.md is its manual.
 *
 * A function that can fail returns a status, and leaves its results untouched unless that is ISORUN_OK. The others
 * need valid handles. Each `_free` accepts NULL, and handles may be freed in any order. Text is UTF-8. A pointer that
 * a handle gives lasts as long as that handle. Any number of threads may use a handle, except to set options. */

#include <stddef.h>
#include <stdint.h>

#define ISORUN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct isorun_options isorun_options;
typedef struct isorun_model isorun_model;
typedef struct isorun_session isorun_session;
typedef struct isorun_port isorun_port;
typedef struct isorun_tensor isorun_tensor;
typedef struct isorun_generator isorun_generator;

/* Later releases may add statuses and types. None is ever renumbered. */
typedef int32_t isorun_status;
enum {
  ISORUN_OK = 0,
  ISORUN_INTERRUPTED = 1,   /* See isorun_options_set_interrupt and isorun_run. */
  ISORUN_INVALID = 2,       /* Bad usage, or an invalid or unsupported model or input. */
  ISORUN_DEVICE_FAILED = 3, /* The device is missing, has failed or is out of memory. */
  ISORUN_INTERNAL = 4       /* A bug in isorun. */
};

/* An element takes a whole number of bytes: a bool is a byte holding 0 or 1, and types of 2 to 6 bits take a byte
 * each, signed integers sign-extended. */
typedef int32_t isorun_type;
enum {
  ISORUN_BOOL = 1,
  ISORUN_I8 = 2,
  ISORUN_I16 = 3,
  ISORUN_I32 = 4,
  ISORUN_I64 = 5,
  ISORUN_U8 = 6,
  ISORUN_U16 = 7,
  ISORUN_U32 = 8,
  ISORUN_U64 = 9,
  ISORUN_F16 = 10,
  ISORUN_BF16 = 11,
  ISORUN_F32 = 12,
  ISORUN_F64 = 13,
  ISORUN_STRING = 14,
  ISORUN_I4 = 15,
  ISORUN_U4 = 16,
  ISORUN_I2 = 17,
  ISORUN_U2 = 18,
  ISORUN_F8E4M3FN = 19,
  ISORUN_F8E4M3FNUZ = 20,
  ISORUN_F8E5M2 = 21,
  ISORUN_F8E5M2FNUZ = 22,
  ISORUN_F8E8M0 = 23,
  ISORUN_F4E2M1 = 24,
  ISORUN_F6E2M3 = 25,
  ISORUN_F6E3M2 = 26
};

/* "MAJOR.MINOR.PATCH" */
ISORUN_API const char* isorun_version(void);

/* The message of this thread's latest failure. It lasts until the next one. */
ISORUN_API const char* isorun_last_error(void);

/* This machine's devices, as `isorun devices --json` gives them. */
ISORUN_API isorun_status isorun_devices_json(char** json);
/* A line for each GPU that "auto" passes over because no code can be made for it, with the reason; "" if there is none.
 * Free either text with isorun_text_free. */
ISORUN_API isorun_status isorun_passed_over_devices(char** text);
ISORUN_API void isorun_text_free(char* text);

/* Options. Whatever takes them copies them, and takes NULL for the defaults. */

ISORUN_API isorun_status isorun_options_create(isorun_options** options);
ISORUN_API void isorun_options_free(isorun_options* options);
/* KIND[:INDEX][:PROFILE] or "auto". The default is "cpu". */
ISORUN_API isorun_status isorun_options_set_device(isorun_options* options, const char* device);
/* The default, 0, is one for each available CPU. */
ISORUN_API isorun_status isorun_options_set_threads(isorun_options* options, int32_t threads);
/* "model" (the default), "tf32", "f16" or "bf16". */
ISORUN_API isorun_status isorun_options_set_precision(isorun_options* options, const char* precision);
/* Compiles code that gives the same bits on every device. A module must have been compiled so. */
ISORUN_API isorun_status isorun_options_set_reproducible(isorun_options* options, int is_on);
/* Times candidate schedules on this machine's device, takes the fastest, and remembers them in the cache folder. */
ISORUN_API isorun_status isorun_options_set_tune(isorun_options* options, int is_on);
/* Compiles for one size of every input dimension of that name. */
ISORUN_API isorun_status isorun_options_set_dimension(isorun_options* options, const char* name, int64_t size);
/* Compiles for one shape of an input. */
ISORUN_API isorun_status isorun_options_set_shape(isorun_options* options, const char* input, const int64_t* shape,
                                                  size_t rank);
/* Where sessions keep compiled models; "" for nowhere. The default is the isorun command's cache. A model that
 * was given as bytes is never kept. */
ISORUN_API isorun_status isorun_options_set_cache(isorun_options* options, const char* folder);
/* Fixes the random operators that have no seed of their own. By default each session draws one. */
ISORUN_API isorun_status isorun_options_set_seed(isorun_options* options, uint64_t seed);
/* If nonzero, a session records a timeline of its runs until isorun_session_end_trace. That slows them. */
ISORUN_API isorun_status isorun_options_set_trace(isorun_options* options, int is_on);
/* Binds weights when a session is made, so that one compiled module serves any values: those in the safetensors or
 * .npz file at `path`, which may be NULL, and then `tensors`, whose memory must last until the session is made. The
 * rest keep the model's values. A name may also be that of an input with a default. isorun_model_compile then leaves
 * the weights out of the module, even if none is given here. */
ISORUN_API isorun_status isorun_options_set_weights(isorun_options* options, const char* path, const char* const* names,
                                                    const isorun_tensor* const* tensors, size_t count);
/* Long calls ask `should_stop` now and then, on the thread that made the call, and end with ISORUN_INTERRUPTED if it
 * gives nonzero. The session that is asking refuses to be run or reset from it. */
ISORUN_API isorun_status isorun_options_set_interrupt(isorun_options* options, int (*should_stop)(void* context),
                                                      void* context);
/* Tells `report` how loading goes: the stage, and how many of its steps are done. Calls may come from any thread, and
 * do not overlap. */
ISORUN_API isorun_status isorun_options_set_progress(isorun_options* options,
                                                     void (*report)(void* context, const char* stage, size_t done,
                                                                    size_t total),
                                                     void* context);

/* Models: either a source model, such as ONNX, or a compiled module. They are told apart by content. */

/* The file is mapped, so rewriting it in place makes the model, and the sessions of a module, fail from then on. */
ISORUN_API isorun_status isorun_model_from_file(const char* path, isorun_model** model);
/* Copies the bytes. Messages call the model `name`. External data is read only if that is the path of a file. */
ISORUN_API isorun_status isorun_model_from_bytes(const void* bytes, size_t size, const char* name,
                                                 isorun_model** model);
/* Compiles a source model for targets that are named as in `isorun compile -t`. isorun::runtime refuses. */
ISORUN_API isorun_status isorun_model_compile(const isorun_model* model, const char* const* targets, size_t count,
                                              const isorun_options* options, isorun_model** compiled);
/* Writes a compiled module as a .isorun file. */
ISORUN_API isorun_status isorun_model_save(const isorun_model* compiled, const char* path);
/* Writes the weights that isorun_model_compile left out of the module as a safetensors file. */
ISORUN_API isorun_status isorun_model_save_weights(const isorun_model* compiled, const char* path);
ISORUN_API void isorun_model_free(isorun_model* model);

/* Tensors: dense and row-major. */

/* Refers to the caller's `size` bytes, which must outlive the tensor. Only a destination is written. `device` is "cpu"
 * or "cuda:INDEX". Host memory is used in place if it is aligned to 64 bytes; CUDA memory must be so aligned. */
ISORUN_API isorun_status isorun_tensor_wrap(isorun_type type, const int64_t* shape, size_t rank, const void* data,
                                            size_t size, const char* device, isorun_tensor** tensor);
/* Copies `count` strings. None may end with a zero byte. */
ISORUN_API isorun_status isorun_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings,
                                                    const size_t* sizes, size_t count, isorun_tensor** tensor);
/* A tensor in host memory with the same elements. If `tensor` is there already, the two share them. */
ISORUN_API isorun_status isorun_tensor_to_host(const isorun_tensor* tensor, isorun_tensor** host);
/* Waits for the queued run that writes `tensor`, if one does, and gives that run's failure. With a CUDA `stream`, only
 * that stream waits. */
ISORUN_API isorun_status isorun_tensor_wait(const isorun_tensor* tensor, void* stream);
ISORUN_API void isorun_tensor_free(isorun_tensor* tensor);

ISORUN_API isorun_type isorun_tensor_type(const isorun_tensor* tensor);
ISORUN_API size_t isorun_tensor_rank(const isorun_tensor* tensor);
ISORUN_API const int64_t* isorun_tensor_shape(const isorun_tensor* tensor);
/* "cpu" for host memory; else a device, such as "cuda:0". */
ISORUN_API const char* isorun_tensor_device(const isorun_tensor* tensor);
/* The address of the elements in host or CUDA memory; NULL on other devices, and for strings. An output's elements are
 * the caller's to write. Once a CUDA output's address is taken, its memory is used again only after the work that was
 * queued on that GPU when it was freed. This closes up the spare room of a cache, and gives NULL if that fails. */
ISORUN_API void* isorun_tensor_data(const isorun_tensor* tensor);
/* Of all the elements; 0 for strings. */
ISORUN_API size_t isorun_tensor_byte_size(const isorun_tensor* tensor);
/* One string of a tensor in host memory, by its row-major place. No zero byte need follow it. */
ISORUN_API isorun_status isorun_tensor_string(const isorun_tensor* tensor, size_t index, const char** text,
                                              size_t* size);

/* Sessions: one entry point of a model that is loaded on a device. Runs from several threads overlap, unless the
 * model has variables. */

/* For the model's first entry point. A source model is compiled first, through the cache; isorun::runtime takes
 * compiled modules only. */
ISORUN_API isorun_status isorun_session_create(const isorun_model* model, const isorun_options* options,
                                               isorun_session** session);
/* A session for another entry point, such as a LiteRT signature. It shares the loaded model with `session`: weights,
 * variables and tensors on the device. */
ISORUN_API isorun_status isorun_session_for_entry(const isorun_session* session, const char* entry,
                                                  isorun_session** other);
/* A session that shares the code and weights of `session`, and has variables of its own. Of `options`, only the seed
 * and the weights count, and those may only name inputs that have a default. */
ISORUN_API isorun_status isorun_session_clone(const isorun_session* session, const isorun_options* options,
                                              isorun_session** clone);
ISORUN_API void isorun_session_free(isorun_session* session);

/* Gives the model's variables, which last from run to run, their initial values again. */
ISORUN_API isorun_status isorun_session_reset(isorun_session* session);

/* Fills `outputs`, whose length is isorun_session_output_count, with new and complete tensors in host memory. Inputs in
 * the caller's CUDA memory are read after the work queued on the legacy default stream. A failed run changes nothing.
 */
ISORUN_API isorun_status isorun_session_run(isorun_session* session, const char* const* names,
                                            const isorun_tensor* const* inputs, size_t input_count,
                                            isorun_tensor** outputs, size_t output_count);
/* The same, but the outputs stay in the device's memory, and keep the session's resources alive. */
ISORUN_API isorun_status isorun_session_run_on_device(isorun_session* session, const char* const* names,
                                                      const isorun_tensor* const* inputs, size_t input_count,
                                                      isorun_tensor** outputs, size_t output_count);

/* A run in full. Zero it, and set `size` and the fields that are wanted. docs/using/serving.md explains them. */
typedef struct isorun_run {
  size_t size; /* sizeof(isorun_run) */
  size_t input_count;
  const char* const* names;
  const isorun_tensor* const* inputs;
  /* NULL, or nonzero for each input whose memory the run may take. Once the run has started, such a tensor can only be
   * freed, unless it is also a destination. */
  const uint8_t* donated;
  /* NULL, or for each output a tensor to write it into, or NULL. One may be the very memory of a donated input. */
  const isorun_tensor* const* destinations;
  /* NULL, or a CUstream or cudaStream_t. The run is queued there, and the call does not wait for it if all the outputs
   * are on the device. CU_STREAM_LEGACY names the default stream. */
  void* stream;
  /* NULL, or asked before the run and often during it, on the calling thread. Nonzero gives ISORUN_INTERRUPTED. */
  int (*should_stop)(void* context);
  void* context;
  int on_device;        /* Whether new outputs stay in the device's memory. */
  int donate_variables; /* Whether variables are updated in place. A run that fails then loses them until a reset. */
} isorun_run;
/* An output that has a destination is NULL in `outputs`. */
ISORUN_API isorun_status isorun_session_execute(isorun_session* session, const isorun_run* run, isorun_tensor** outputs,
                                                size_t output_count);
/* Waits for the runs that have been queued, and gives the failure of one that has not been reported yet. */
ISORUN_API isorun_status isorun_session_wait(isorun_session* session);
/* Stops the recording that the session shares with its clones and other entry points, and gives it as JSON in Chrome's
 * trace format. Free that with isorun_text_free. */
ISORUN_API isorun_status isorun_session_end_trace(isorun_session* session, char** json);
/* The device in use, such as "cuda:0". */
ISORUN_API const char* isorun_session_device(const isorun_session* session);
ISORUN_API size_t isorun_session_input_count(const isorun_session* session);
ISORUN_API size_t isorun_session_output_count(const isorun_session* session);
/* These six give NULL for an index past the end. The first names all the model's entry points. */
ISORUN_API const char* isorun_session_entry_name(const isorun_session* session, size_t index);
ISORUN_API const isorun_port* isorun_session_input(const isorun_session* session, size_t index);
ISORUN_API const isorun_port* isorun_session_output(const isorun_session* session, size_t index);
ISORUN_API const char* isorun_session_metadata_key(const isorun_session* session, size_t index);
ISORUN_API const char* isorun_session_metadata_value(const isorun_session* session, size_t index);
/* The file of a source model, and then those of its external data. */
ISORUN_API const char* isorun_session_source_file(const isorun_session* session, size_t index);

/* Ports: what a session takes and gives. */

ISORUN_API const char* isorun_port_name(const isorun_port* port);
ISORUN_API isorun_type isorun_port_type(const isorun_port* port);
ISORUN_API size_t isorun_port_rank(const isorun_port* port);
/* A size that is not fixed is -1. */
ISORUN_API const int64_t* isorun_port_shape(const isorun_port* port);
/* The model's name for a dimension, or "". */
ISORUN_API const char* isorun_port_dimension_name(const isorun_port* port, size_t axis);
/* Nonzero for an input that may be left out. */
ISORUN_API int isorun_port_has_default(const isorun_port* port);
/* Nonzero for an input whose rank the model does not give. Its rank and shape are then only a guess. */
ISORUN_API int isorun_port_has_open_rank(const isorun_port* port);
/* A new list of integers or strings. Unless it is empty, each row of this output stands for a map, as ZipMap gives it,
 * and these are the keys of the columns. */
ISORUN_API isorun_status isorun_port_map_keys(const isorun_port* port, isorun_tensor** keys);

/* Generators: a language model that is loaded on a device, with its cache. docs/models/language-models.md explains
 * them. One thread may use a generator at a time. */

/* `model` is a GGUF file, a checkpoint, an ONNX decoder, or a module that was compiled from one. `context` is the most
 * tokens of one sequence, its prompt included; 0 is the model's own, up to 4,096. */
ISORUN_API isorun_status isorun_generator_create(const isorun_model* model, const isorun_options* options,
                                                 int64_t context, isorun_generator** generator);
ISORUN_API void isorun_generator_free(isorun_generator* generator);

/* What to generate. Zero it, and set `size`, the prompts and the fields that are wanted. */
typedef struct isorun_generation {
  size_t size; /* sizeof(isorun_generation) */
  size_t prompt_count;
  const int32_t* const* prompts;
  const size_t* prompt_lengths;
  int64_t max_tokens;   /* For each sequence; 0 for as many as the context has room for. */
  float temperature;    /* 0 takes the likeliest token. */
  int32_t top_k;        /* Draws from so many of the likeliest tokens; 0 for all. */
  float top_p;          /* Of those, draws from the likeliest that reach this share of the probability; 0 for all. */
  const uint64_t* seed; /* NULL for the next of a series that starts at the seed of the options. */
  const int32_t* stop_tokens; /* These end a sequence, and are not given out. NULL stands for the model's own. */
  size_t stop_token_count;
} isorun_generation;
/* Ends the generation before, and copies the prompts. Where one starts as the last sequence in its place did, the cache
 * is used again. */
ISORUN_API isorun_status isorun_generator_start(isorun_generator* generator, const isorun_generation* generation);
/* Gives a token for each of the `count` prompts, or -1 for one that has ended. `is_over` becomes nonzero if all have. A
 * failure ends the generation. */
ISORUN_API isorun_status isorun_generator_next(isorun_generator* generator, int32_t* tokens, size_t count,
                                               int* is_over);
ISORUN_API const char* isorun_generator_device(const isorun_generator* generator);
ISORUN_API int64_t isorun_generator_context(const isorun_generator* generator);
/* How many tokens of the latest prompts were found in the cache. */
ISORUN_API int64_t isorun_generator_reused_tokens(const isorun_generator* generator);
/* The model's own stop tokens; -1 for an index past the end. */
ISORUN_API int32_t isorun_generator_stop_token(const isorun_generator* generator, size_t index);

/* For a program that has graphs and memory of its own, as ONNX Runtime does. */

/* Stands for the file of external data at `location`. If `release` is NULL, the bytes must outlive the model and its
 * sessions. Otherwise it is given `data` once they are no longer needed, even if the call fails. */
typedef struct isorun_part {
  const char* location;
  const void* data;
  size_t size;
  void (*release)(void* data);
} isorun_part;
/* Copies the bytes of an ONNX model that has external data in `parts`. `path` is NULL, or the file that the model
 * was made from: other external data then lies beside that, and sessions use the cache. */
ISORUN_API isorun_status isorun_model_from_parts(const void* bytes, size_t size, const char* path,
                                                 const isorun_part* parts, size_t count, isorun_model** model);
/* Fails if a source model is invalid or unsupported, and generates no code. `refused` is NULL, or hears of each node of
 * an ONNX model whose operator is unknown, or else of the first that cannot be imported. */
ISORUN_API isorun_status isorun_model_check(const isorun_model* model,
                                            void (*refused)(void* context, const char* node, const char* reason),
                                            void* context);
/* Fills `shapes` with a new list of ISORUN_I64 for each output: the shape that a run of these inputs would give it. It
 * is NULL where that depends on more than the inputs' shapes, for strings, and if the run would be refused. */
ISORUN_API isorun_status isorun_session_output_shapes(isorun_session* session, const char* const* names,
                                                      const isorun_tensor* const* inputs, size_t input_count,
                                                      isorun_tensor** shapes, size_t output_count);
/* A list of `size` ISORUN_U8 with no values yet, on the session's GPU. `address` gets 0 unless that is CUDA. */
ISORUN_API isorun_status isorun_session_allocate(isorun_session* session, size_t size, uint64_t* address,
                                                 isorun_tensor** tensor);
/* A tensor in the memory of `whole`, which is on a GPU, from byte `offset`, a multiple of 64. */
ISORUN_API isorun_status isorun_tensor_view(const isorun_tensor* whole, size_t offset, isorun_type type,
                                            const int64_t* shape, size_t rank, isorun_tensor** view);
/* Copies each source to its destination, of the same size in bytes, and waits for that. They are in host memory or on
 * the session's device. `stream` is NULL, or a CUDA stream whose work comes first. */
ISORUN_API isorun_status isorun_session_copy(isorun_session* session, const isorun_tensor* const* sources,
                                             const isorun_tensor* const* destinations, size_t count, void* stream);

#ifdef __cplusplus
}
#endif
