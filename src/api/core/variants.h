#pragma once

#include <functional>
#include <list>

#include "api/core/tensor.h"
#include "runtime/session/input_errors.h"

namespace isorun::api {

/// The modules that a session compiles for runs that its first module does not serve, since they bring other ranks.
/// It keeps those that were used last. Any thread may use it.
class Variants {
 public:
  static constexpr size_t kCapacity = 8;

  using Start = std::function<std::shared_ptr<Engine>(const runtime::InputShapes& examples)>;

  explicit Variants(Start start) : start_(std::move(start)) {}

  /// Calls `attempt` with one engine after another, and at last a new one, until it does not throw UnservedShapes.
  void run(std::span<const runtime::Input> inputs, FunctionRef<void(const std::shared_ptr<Engine>&)> attempt);
  /// The engine that was started for these very shapes.
  std::shared_ptr<Engine> obtain(const runtime::InputShapes& examples);
  /// The last used comes first.
  std::vector<std::shared_ptr<Engine>> engines();

 private:
  struct Variant {
    runtime::InputShapes examples;
    std::shared_ptr<Engine> engine;
  };

  /// Moves the first variant for which `is_wanted` holds to the front, and gives its engine, or null.
  std::shared_ptr<Engine> promote(FunctionRef<bool(const Variant&)> is_wanted);

  Start start_;
  std::mutex mutex_;
  std::list<Variant> kept_;
};

}  // namespace isorun::api
