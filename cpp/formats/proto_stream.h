#pragma once

#include <cstdint>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "formats/stream.h"

// Protobuf read as it streams by. Bad bytes fail with kInvalidModel, or throw a protozero::exception.
namespace ontrain::onnx {

// One whole field. Unlike protozero, which asserts, it fails when the wire type is not the one asked for.
class Field {
 public:
  // `encoded` starts with the tag.
  explicit Field(std::string_view encoded);

  [[nodiscard]] uint32_t number() const { return reader_.tag(); }
  [[nodiscard]] std::string_view encoded() const { return encoded_; }

  [[nodiscard]] int64_t Int() const;
  [[nodiscard]] float Float() const;
  [[nodiscard]] std::string_view Bytes() const;
  [[nodiscard]] std::string String() const { return std::string(Bytes()); }
  // Of a repeated field, packed or not.
  void ForEachInt(FunctionRef<void(int64_t)> visit) const;
  // The bytes of the numbers, each `width` wide, of a repeated field, packed or not.
  [[nodiscard]] std::string_view FixedNumbers(size_t width) const;

 private:
  [[nodiscard]] protozero::pbf_reader Expect(protozero::pbf_wire_type type) const;

  std::string_view encoded_;
  protozero::pbf_reader reader_;
};

void ForEachField(std::string_view message, FunctionRef<void(const Field&)> visit);

// Reads one kind of message. Of each length-delimited field, it may take a nested reader or the bytes as they come.
class MessageReader {
 public:
  MessageReader() = default;
  MessageReader(const MessageReader&) = delete;
  MessageReader& operator=(const MessageReader&) = delete;
  virtual ~MessageReader() = default;

  virtual std::unique_ptr<MessageReader> OpenMessage(uint32_t /*number*/) { return nullptr; }
  virtual bool OpenPayload(uint32_t /*number*/, int64_t /*bytes*/) { return false; }
  virtual void WritePayload(ByteSpan /*chunk*/) {}
  // Any field that neither took.
  virtual void Read(const Field& field) = 0;
  virtual void Close() {}
};

class ProtoStream {
 public:
  ProtoStream(std::unique_ptr<MessageReader> root, int64_t total_bytes);

  void Write(ByteSpan chunk);
  void Finish();

 private:
  enum class Stage : uint8_t { kTag, kVarint, kLength, kBody, kPayload };
  struct OpenMessage {
    std::unique_ptr<MessageReader> reader;
    int64_t end = 0;
  };

  void EndVarint();
  void BeginBody(uint64_t bytes, bool is_delimited);
  void EndField();

  std::vector<OpenMessage> open_;
  int64_t total_bytes_;
  int64_t position_ = 0;
  Stage stage_ = Stage::kTag;
  // The current field so far, and where in it the current varint starts.
  std::string field_;
  size_t varint_start_ = 0;
  uint32_t number_ = 0;
  int64_t body_end_ = 0;
};

[[noreturn]] void FailDamaged(std::string_view cause);

}  // namespace ontrain::onnx
