#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ontrain {

// One part of a message. It only refers to its argument, so that call sites stay small.
class TextPart {
 public:
  // NOLINTBEGIN(google-explicit-constructor): parts convert implicitly by design.
  TextPart(const char* text) : text_(text) {}
  TextPart(std::string_view text) : text_(text) {}
  TextPart(const std::string& text) : text_(text) {}
  template <std::integral T>
  TextPart(T integer) : kind_(Kind::kInteger), integer_(static_cast<int64_t>(integer)) {}
  TextPart(double real) : kind_(Kind::kReal), real_(real) {}
  TextPart(const std::vector<int64_t>& list) : kind_(Kind::kList), list_(&list) {}
  // NOLINTEND(google-explicit-constructor)

  void AppendTo(std::string& message) const;

 private:
  enum class Kind : uint8_t { kText, kInteger, kReal, kList };

  Kind kind_ = Kind::kText;
  std::string_view text_;
  int64_t integer_ = 0;
  double real_ = 0;
  const std::vector<int64_t>* list_ = nullptr;
};

std::string JoinParts(std::initializer_list<TextPart> parts);

// Joins strings, numbers and shapes: Text("rank ", 2, " of ", Shape{3, 4}) is "rank 2 of [3, 4]".
template <typename... Parts>
std::string Text(const Parts&... parts) {
  return JoinParts({TextPart(parts)...});
}

}  // namespace ontrain
