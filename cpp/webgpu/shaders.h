#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "webgpu/device.h"
#include "webgpu/launch.h"

namespace ontrain::webgpu {

// Keeps each source once, and has the device compile it for each way in which its operands share pages.
class Shaders {
 public:
  explicit Shaders(Device& device) : device_(device) {}

  // The shader's launch, whose source lasts as long as this object.
  Launch Keep(Shader shader) {
    shader.launch.source = &*sources_.insert(std::move(shader.source)).first;
    return std::move(shader.launch);
  }

  // The device's number for ShaderFor(launch, page_of_operand).
  uint32_t NumberOf(const Launch& launch, std::string page_of_operand) {
    std::pair key(launch.source, std::move(page_of_operand));
    if (const auto known = numbers_.find(key); known != numbers_.end()) return known->second;
    const auto number = static_cast<uint32_t>(numbers_.size());
    device_.CreateShader(number, ShaderFor(launch, key.second));
    return numbers_[std::move(key)] = number;
  }

 private:
  Device& device_;
  std::set<std::string> sources_;
  std::map<std::pair<const std::string*, std::string>, uint32_t> numbers_;
};

}  // namespace ontrain::webgpu
