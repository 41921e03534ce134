#pragma once

#include <cstdint>
#include <string_view>

// Random numbers are a pure function of a key and a counter, so they do not depend on threads or on what ran before.
// Saved runs rely on these exact values to resume.
namespace ontrain {

// Derives a key from a key and a number, such as a pass, with SplitMix64's mixing function.
constexpr uint64_t MixKey(uint64_t key, uint64_t number) {
  uint64_t bits = key + ((number + 1) * 0x9e3779b97f4a7c15ULL);
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

constexpr uint64_t MixKey(uint64_t key, std::string_view name) {
  for (const char letter : name) key = MixKey(key, static_cast<unsigned char>(letter));
  return key;
}

// Uniform in [0, 1).
constexpr float RandomUniform(uint64_t key, uint64_t counter) {
  return static_cast<float>(MixKey(key, counter) >> 40U) * 0x1p-24F;
}

}  // namespace ontrain
