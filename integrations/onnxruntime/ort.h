#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#undef ORT_API_MANUAL_INIT

#include <isorun/isorun.hpp>

/// An execution provider for ONNX Runtime, over isorun's public C API. docs/using/execution-provider.md is its manual.
namespace isorun::ort {

inline constexpr char kProviderName[] = "IsorunExecutionProvider";
/// The version of ONNX Runtime's API that is used, however new the headers are.
inline constexpr uint32_t kApiVersion = 24;

[[noreturn]] inline void refuse(const std::string& message) { throw Error(ISORUN_INVALID, message.c_str()); }

/// The edge towards ONNX Runtime, where exceptions become statuses.
template <typename Action>
OrtStatus* attempt(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Error& error) {
    return Ort::GetApi().CreateStatus(error.status() == ISORUN_INVALID ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                                      error.what());
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

inline void log(const OrtLogger* logger, OrtLoggingLevel level, const std::string& message) {
  const Ort::Status ignored(Ort::GetApi().Logger_LogMessage(logger, level, message.c_str(), "isorun", 0, "provider"));
}

}  // namespace isorun::ort
