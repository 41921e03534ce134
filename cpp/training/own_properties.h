#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/properties.h"

// The `ontrain.*` properties of checkpoints and adapters. Keys are given without that prefix.
namespace ontrain::training {

inline constexpr std::string_view kOwnPrefix = "ontrain.";

// The shortest decimal form that reads back as the same double, which a float property could not hold.
std::string ExactText(double value);

void SetOwn(Properties& properties, std::string_view key, Property value);

// None if the property is absent. One of another type fails with kInvalidCheckpoint.
std::optional<int64_t> OwnInteger(const Properties& properties, std::string_view key);
std::optional<std::string> OwnText(const Properties& properties, std::string_view key);
// These fail on a negative value too. A real is written as ExactText.
std::optional<int64_t> OwnCount(const Properties& properties, std::string_view key);
std::optional<double> OwnReal(const Properties& properties, std::string_view key);

[[noreturn]] void FailOnProperty(std::string_view key);

}  // namespace ontrain::training
