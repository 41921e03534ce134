#include "training/own_properties.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"

namespace ontrain::training {
namespace {

template <typename T>
std::optional<T> Own(const Properties& properties, std::string_view key) {
  const auto found = properties.find(Text(kOwnPrefix, key));
  if (found == properties.end()) return {};
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  FailOnProperty(key);
}

}  // namespace

std::string ExactText(double value) {
  constexpr int kExactDigits = 17;
  std::array<char, 32> text{};
  for (int digits = kExactDigits - 2; digits <= kExactDigits; ++digits) {
    if (std::snprintf(text.data(), text.size(), "%.*g", digits, value) < 0) break;
    if (std::strtod(text.data(), nullptr) == value) break;
  }
  return text.data();
}

void SetOwn(Properties& properties, std::string_view key, Property value) {
  properties.insert_or_assign(Text(kOwnPrefix, key), std::move(value));
}

std::optional<int64_t> OwnInteger(const Properties& properties, std::string_view key) {
  return Own<int64_t>(properties, key);
}

std::optional<std::string> OwnText(const Properties& properties, std::string_view key) {
  return Own<std::string>(properties, key);
}

std::optional<int64_t> OwnCount(const Properties& properties, std::string_view key) {
  constexpr int64_t kLargest = int64_t{1} << 53;
  const std::optional<int64_t> count = OwnInteger(properties, key);
  if (count && (*count < 0 || *count > kLargest)) FailOnProperty(key);
  return count;
}

std::optional<double> OwnReal(const Properties& properties, std::string_view key) {
  const std::optional<std::string> text = OwnText(properties, key);
  if (!text) return {};
  char* end = nullptr;
  const double value = std::strtod(text->c_str(), &end);
  if (text->empty() || *end != '\0' || !std::isfinite(value) || value < 0) FailOnProperty(key);
  return value;
}

void FailOnProperty(std::string_view key) {
  Fail(ErrorCode::kInvalidCheckpoint, "The property \"", kOwnPrefix, key,
       "\" is damaged, or a newer version of ontrain wrote it.");
}

}  // namespace ontrain::training
