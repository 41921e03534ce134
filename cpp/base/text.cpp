#include "base/text.h"

#include <array>
#include <cstdio>

namespace ontrain {

void TextPart::AppendTo(std::string& message) const {
  switch (kind_) {
    case Kind::kText:
      message += text_;
      return;
    case Kind::kInteger:
      message += std::to_string(integer_);
      return;
    case Kind::kReal: {
      std::array<char, 32> digits{};
      const int length = std::snprintf(digits.data(), digits.size(), "%g", real_);
      message.append(digits.data(), static_cast<size_t>(length));
      return;
    }
    case Kind::kList:
      message += '[';
      for (size_t i = 0; i < list_->size(); ++i) {
        if (i > 0) message += ", ";
        message += std::to_string((*list_)[i]);
      }
      message += ']';
      return;
  }
}

std::string JoinParts(std::initializer_list<TextPart> parts) {
  std::string message;
  for (const TextPart& part : parts) part.AppendTo(message);
  return message;
}

}  // namespace ontrain
