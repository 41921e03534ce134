#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/bytes.h"
#include "formats/file.h"

namespace ontrain {

inline std::string FileText(const std::string& path) {
  struct Collector final : Decoder {
    void Write(ByteSpan chunk) override { text += AsText(chunk); }
    std::string text;
  } collector;
  ReadFile(path, collector);
  return collector.text;
}

inline std::string EncodedText(Encoder encoder, size_t chunk_bytes = 4096) {
  std::string text;
  std::vector<std::byte> chunk(chunk_bytes);
  while (const size_t size = encoder.Read(chunk)) text += AsText({chunk.data(), size});
  EXPECT_EQ(std::ssize(text), encoder.size());
  return text;
}

// As from a stream whose length is not known.
template <typename SomeDecoder>
auto DecodeInChunks(std::string_view file, int64_t chunk_bytes) {
  SomeDecoder decoder;
  for (ByteSpan rest = AsBytes(file); !rest.empty();) decoder.Write(TakeFront(rest, chunk_bytes));
  return decoder.Finish();
}

// Such as "INVALID_MODEL: the message".
template <typename Action>
std::string FailureOf(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Error& error) {
    return Text(NameOf(error.code()), ": ", error.what());
  }
  return "no failure";
}

inline auto Says(const std::string& code, const std::string& words = "") {
  return testing::AllOf(testing::StartsWith(code), testing::HasSubstr(words));
}

inline StoredTensor Counting(const std::string& name, const Shape& dims) {
  const Tensor values(DataType::kFloat32, dims);
  for (int i = 0; i < values.size(); ++i) values.data<float>()[i] = static_cast<float>(i);
  return StoredTensor::From(name, values);
}

}  // namespace ontrain
