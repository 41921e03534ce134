#include "bindings/guard.h"

#include <exception>
#include <new>
#include <stdexcept>

#include "base/error.h"

namespace ontrain::bindings {
namespace {

constexpr const char* kOutOfMemory =
    "The core has run out of memory. Use a smaller batch, train fewer weights, or release other sessions.";

// Allocates nothing in the module's heap, which may be full.
val MakeError(ErrorCode code, const char* message) {
  val error = val::global("Error").new_(val::u8string(message));
  error.set("code", val::u8string(NameOf(code)));
  return error;
}

}  // namespace

val CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return MakeError(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return MakeError(ErrorCode::kOutOfMemory, kOutOfMemory);
  } catch (const std::length_error&) {
    return MakeError(ErrorCode::kOutOfMemory, kOutOfMemory);
  } catch (const std::exception& error) {
    return MakeError(ErrorCode::kRuntime, error.what());
  } catch (...) {
    return MakeError(ErrorCode::kRuntime, "The core failed with an unknown exception.");
  }
}

}  // namespace ontrain::bindings
