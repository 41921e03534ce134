#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>

#include "formats/bytes.h"
#include "formats/float_conversion.h"
#include "formats/hash.h"

namespace ontrain {
namespace {

template <typename Stored>
float Decoded(StoredType type, Stored stored) {
  float value = 0;
  DecodeFloats(type, reinterpret_cast<const std::byte*>(&stored), {&value, 1});
  return value;
}

uint16_t Encoded(StoredType type, float value) {
  uint16_t stored = 0;
  EncodeFloats(type, {&value, 1}, reinterpret_cast<std::byte*>(&stored));
  return stored;
}

TEST(Floats, EveryHalfSurvivesAndMidpointsGoToEven) {
  for (const auto& [type, infinity] : {std::pair(StoredType::kFloat16, 0x7c00), {StoredType::kBfloat16, 0x7f80}}) {
    for (int bits = 0; bits < infinity - 1; ++bits) {
      const float value = Decoded<uint16_t>(type, bits);
      const float midpoint = value + ((Decoded<uint16_t>(type, bits + 1) - value) / 2);
      ASSERT_EQ(Encoded(type, -value), bits + 0x8000);
      ASSERT_EQ(Encoded(type, midpoint), bits + (bits % 2));
      ASSERT_EQ(Encoded(type, std::nextafter(midpoint, INFINITY)), bits + 1);
    }
    EXPECT_EQ(Decoded<uint16_t>(type, infinity), INFINITY);
    EXPECT_EQ(Encoded(type, FLT_MAX), infinity);
    EXPECT_TRUE(std::isnan(Decoded(type, Encoded(type, NAN))));
  }
}

TEST(Floats, HaveTheValuesOfTheStandard) {
  EXPECT_EQ(Decoded<uint16_t>(StoredType::kFloat16, 0x0001), 0x1p-24F);
  EXPECT_EQ(Decoded<uint16_t>(StoredType::kFloat16, 0xc000), -2);
  EXPECT_EQ(Decoded<uint16_t>(StoredType::kFloat16, 0x7bff), 65504);
  EXPECT_EQ(Decoded<uint16_t>(StoredType::kBfloat16, 0x4049), 3.140625F);
  EXPECT_EQ(Decoded(StoredType::kFloat64, -DBL_MAX), -FLT_MAX);
}

TEST(Hash, IsXxh64InChunksOfAnySize) {
  EXPECT_EQ(HashBytes({}), 0xef46db3751d8e999);
  const std::string_view text = "Nobody inspects the spammish repetition";
  Hasher hasher;
  hasher.Write(AsBytes(text.substr(0, 5)));
  hasher.Write(AsBytes(text.substr(5)));
  EXPECT_EQ(hasher.Digest(), 0xfbcea83c8a378bf1);
}

TEST(Hash, OfATensorCoversTypeShapeAndData) {
  const std::vector<int64_t> words = {7, 2, 1, 2, 30, 40};
  EXPECT_EQ(HashTensor(Tensor::FromInts({1, 2}, {30, 40})), HashBytes(std::as_bytes(std::span(words))));
}

}  // namespace
}  // namespace ontrain
