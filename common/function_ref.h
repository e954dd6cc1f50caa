#pragma once

#include <type_traits>
#include <utility>

namespace cowbell {

template <typename Signature>
class FunctionRef;

// A borrowed callable, for visitors that do not outlive the call that takes them.
template <typename Returned, typename... Parameters>
class FunctionRef<Returned(Parameters...)> {
 public:
  template <typename Callable>
  requires(!std::is_same_v<std::remove_cvref_t<Callable>, FunctionRef> &&
           std::is_invocable_r_v<Returned, Callable&, Parameters...>)
      // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): the constraint excludes copies.
      FunctionRef(Callable&& callable)
      : callable_(const_cast<void*>(static_cast<const void*>(&callable))),
        call_([](void* target, Parameters... parameters) -> Returned {
          return (*static_cast<std::remove_reference_t<Callable>*>(target))(
              std::forward<Parameters>(parameters)...);
        }) {}

  Returned operator()(Parameters... parameters) const {
    return call_(callable_, std::forward<Parameters>(parameters)...);
  }

 private:
  void* callable_;
  Returned (*call_)(void*, Parameters...);
};

}  // namespace cowbell
