#pragma once

#include <emscripten/val.h>

#include <memory>
#include <optional>

#include "training/lora_adapter.h"

namespace ontrain::bindings {

// From an adapter, null for the base model, or undefined for the session's own weights.
std::optional<std::shared_ptr<const LoraAdapter>> ToAdapterChoice(const emscripten::val& adapter);

}  // namespace ontrain::bindings
