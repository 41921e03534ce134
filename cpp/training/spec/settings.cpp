#include "training/spec/settings.h"

#include <cmath>
#include <limits>

#include "base/error.h"

namespace ontrain::training {

void RequireRange(std::string_view option, double value, Range range) {
  const auto require = [&](bool holds, const char* rule) {
    if (holds && std::abs(value) <= std::numeric_limits<float>::max()) return;
    Fail(ErrorCode::kInvalidArgument, option, " must be ", rule, ", but it is ", value, ".");
  };
  switch (range) {
    case Range::kFinite:
      return require(true, "a finite number");
    case Range::kNotNegative:
      return require(value >= 0, "a finite number of 0 or more");
    case Range::kPositive:
      return require(value > 0, "a finite number above 0");
    case Range::kUpToOne:
      return require(value >= 0 && value <= 1, "a number from 0 to 1");
    case Range::kBelowOne:
      return require(value >= 0 && value < 1, "a number from 0 up to, but not including, 1");
    case Range::kFlag:
      return require(value == 0 || value == 1, "0 or 1");
  }
}

SettingValues ResolveSettings(std::span<const Setting> known, const SettingValues& given, std::string_view owner) {
  SettingValues values;
  for (const Setting& setting : known) {
    const auto found = given.find(setting.name);
    const double value = values[setting.name] = found != given.end() ? found->second : setting.default_value;
    RequireRange(Text(owner, ".", setting.name), value, setting.range);
  }
  for (const auto& [name, value] : given) {
    if (!values.contains(name)) Fail(ErrorCode::kInvalidArgument, owner, ".", name, " is not an option of this type.");
  }
  return values;
}

}  // namespace ontrain::training
