#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>

namespace ontrain {

using Property = std::variant<int64_t, float, std::string>;
using Properties = std::map<std::string, Property, std::less<>>;

}  // namespace ontrain
