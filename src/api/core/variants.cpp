#include "api/core/variants.h"

#include <algorithm>

namespace isorun::api {

void Variants::run(std::span<const runtime::Input> inputs, FunctionRef<void(const std::shared_ptr<Engine>&)> attempt) {
  for (const std::shared_ptr<Engine>& engine : engines()) {
    try {
      attempt(engine);
    } catch (const runtime::UnservedShapes&) {
      continue;
    }
    promote([&](const Variant& variant) { return variant.engine == engine; });
    return;
  }
  attempt(obtain(runtime::shapes_of(inputs)));
}

std::shared_ptr<Engine> Variants::obtain(const runtime::InputShapes& examples) {
  if (auto found = promote([&](const Variant& variant) { return variant.examples == examples; })) return found;
  // Neither compiling nor ending an engine holds up the runs of other threads.
  std::shared_ptr<Engine> started = start_(examples);
  std::list<Variant> dropped;
  const std::lock_guard lock(mutex_);
  kept_.push_front({examples, started});
  if (kept_.size() > kCapacity) dropped.splice(dropped.end(), kept_, std::prev(kept_.end()));
  return started;
}

std::vector<std::shared_ptr<Engine>> Variants::engines() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Engine>> all;
  for (const Variant& variant : kept_) all.push_back(variant.engine);
  return all;
}

std::shared_ptr<Engine> Variants::promote(FunctionRef<bool(const Variant&)> is_wanted) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(kept_, is_wanted);
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return found->engine;
}

}  // namespace isorun::api
