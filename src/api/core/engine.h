#pragma once

#include "api/core/compiler.h"
#include "api/core/tensor.h"

namespace isorun::api {

/// Opens the device that `options` name, compiles `model` for it unless that is a module, and loads it.
std::shared_ptr<Engine> start_engine(const isorun_model& model, const isorun_options& options, Purpose purpose);

/// An engine over the same code and weights, with variables of its own.
std::shared_ptr<Engine> clone_engine(const Engine& engine, const isorun_options& options);

}  // namespace isorun::api
