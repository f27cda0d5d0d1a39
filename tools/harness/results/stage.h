#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace isorun::tools::harness {

/// Where a case failed.
enum class Stage : uint8_t { None, Import, Compile, Run, Numeric, Crash, Timeout };
inline constexpr std::array<std::string_view, 7> kStageNames = {"",        "import", "compile", "run",
                                                                "numeric", "crash",  "timeout"};

/// What a failure is blamed on.
enum class Cause : uint8_t { Model, Device, Internal };

/// How a case's model is given to the engine.
enum class Mode : uint8_t { Plain, Constants, Symbolic };
inline constexpr std::array<std::string_view, 3> kModeNames = {"plain", "constants", "symbolic"};

enum class Status : uint8_t {
  Pass,
  /// It failed as an expectation says, or is known to be flaky and did fail.
  ExpectedFailure,
  Skip,
  Fail,
  UnexpectedPass,
  /// It failed, and passed when it was run again.
  Flaky,
};
inline constexpr std::array<std::string_view, 6> kStatusNames = {"pass", "expected-failure", "skip",
                                                                 "fail", "unexpected-pass",  "flaky"};

/// Whether such a result fails the run.
inline bool is_bad(Status status) { return status >= Status::Fail; }

inline std::string_view to_string(Stage stage) { return kStageNames[static_cast<size_t>(stage)]; }
inline std::string_view to_string(Mode mode) { return kModeNames[static_cast<size_t>(mode)]; }
inline std::string_view to_string(Status status) { return kStatusNames[static_cast<size_t>(status)]; }

template <typename Enum, size_t Count>
std::optional<Enum> parse_name(const std::array<std::string_view, Count>& names, std::string_view name) {
  for (size_t i = 0; i < Count; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace isorun::tools::harness
