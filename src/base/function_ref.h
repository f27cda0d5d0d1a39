#pragma once

#include <type_traits>
#include <utility>

namespace isorun {

template <typename Signature>
class FunctionRef;

/// A callback parameter. It does not own the callable, so it must not be stored. Unlike std::function it allocates
/// nothing and costs almost nothing to compile.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  FunctionRef() = default;

  template <typename Callable>
    requires(!std::is_same_v<Callable, FunctionRef> && !std::is_function_v<Callable> &&
             std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* self, Args... arguments) -> Result {
          return (*static_cast<const Callable*>(self))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const { return call_(callable_, std::forward<Args>(arguments)...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  const void* callable_ = nullptr;
  Result (*call_)(const void*, Args...) = nullptr;
};

}  // namespace isorun
