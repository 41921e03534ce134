#pragma once

#include <emscripten/val.h>

#include <type_traits>
#include <utility>

// An exception that left the module, a C++ one or JavaScript's, would skip the code that restores its stack pointer. So
// a bound function returns its error, and js/core/native.ts throws it.
namespace ontrain::bindings {

using emscripten::val;

// The exception being handled, as a JavaScript Error with a `code`.
val CurrentError();

template <auto kFunction>
struct Guard;

template <typename Result, typename... Arguments, Result (*kFunction)(Arguments...)>
struct Guard<kFunction> {
  static val Call(Arguments... arguments) {
    try {
      if constexpr (std::is_void_v<Result>) {
        kFunction(std::forward<Arguments>(arguments)...);
        return val::undefined();
      } else {
        return val(kFunction(std::forward<Arguments>(arguments)...));
      }
    } catch (...) {
      return CurrentError();
    }
  }
};

// For embind's `function` and `class_function`. Arguments that allocate, such as strings, must be taken as `val` and
// converted inside `kFunction`, since embind converts its own outside the guard.
template <auto kFunction>
inline constexpr auto kGuarded = &Guard<+kFunction>::Call;

}  // namespace ontrain::bindings
