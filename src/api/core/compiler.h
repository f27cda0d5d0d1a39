#pragma once

#include "api/core/model.h"
#include "api/core/options.h"
#include "runtime/device/device.h"

/// What differs between the two libraries. Each links one definition.
namespace isorun::api {

/// Only a compile for a session or a generator goes through the cache, and leaves out large weights unasked.
enum class Purpose : uint8_t { Module, Session, Generator };

/// `device` is the one that will run the code, if that is known.
isorun_model compile(const isorun_model& model, const std::vector<Target>& targets, const isorun_options& options,
                     Purpose purpose, const std::shared_ptr<runtime::Device>& device = nullptr);

/// See isorun_model_check.
void check(const isorun_model& model, const std::function<void(std::string_view, std::string_view)>& on_refused_node);

}  // namespace isorun::api
