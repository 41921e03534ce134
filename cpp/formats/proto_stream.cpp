#include "formats/proto_stream.h"

#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "formats/bytes.h"
#include "formats/file_kind.h"

namespace ontrain::onnx {
namespace {

using protozero::pbf_wire_type;

[[noreturn]] void FailCutShort(int64_t bytes) {
  Fail(ErrorCode::kInvalidModel, "The model is truncated or damaged: the file ends after ", bytes,
       " bytes, in the middle of its data. If the download was cut short, fetch it again.");
}

}  // namespace

void FailDamaged(std::string_view cause) {
  Fail(ErrorCode::kInvalidModel, "The file is not an ONNX model, or is damaged: ", cause, ".");
}

Field::Field(std::string_view encoded) : encoded_(encoded), reader_(encoded.data(), encoded.size()) { reader_.next(); }

protozero::pbf_reader Field::Expect(pbf_wire_type type) const {
  if (reader_.wire_type() != type) FailDamaged(Text("field ", number(), " has the wrong type"));
  return reader_;
}

int64_t Field::Int() const { return Expect(pbf_wire_type::varint).get_int64(); }

float Field::Float() const { return Expect(pbf_wire_type::fixed32).get_float(); }

std::string_view Field::Bytes() const {
  const protozero::data_view view = Expect(pbf_wire_type::length_delimited).get_view();
  return {view.data(), view.size()};
}

void Field::ForEachInt(FunctionRef<void(int64_t)> visit) const {
  if (reader_.wire_type() == pbf_wire_type::varint) {
    visit(Int());
    return;
  }
  const std::string_view packed = Bytes();
  const char* end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end;)
    visit(static_cast<int64_t>(protozero::decode_varint(&next, end)));
}

std::string_view Field::FixedNumbers(size_t width) const {
  if (reader_.wire_type() == (width == sizeof(float) ? pbf_wire_type::fixed32 : pbf_wire_type::fixed64)) {
    return encoded_.substr(encoded_.size() - width);
  }
  if (Bytes().size() % width != 0) FailDamaged("a list ends inside a number");
  return Bytes();
}

void ForEachField(std::string_view message, FunctionRef<void(const Field&)> visit) {
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    reader.skip();
    const size_t size = message.size() - reader.length();
    visit(Field(message.substr(0, size)));
    message.remove_prefix(size);
  }
}

ProtoStream::ProtoStream(std::unique_ptr<MessageReader> root, int64_t total_bytes) : total_bytes_(total_bytes) {
  open_.push_back({std::move(root), limits::kFileBytes});
}

void ProtoStream::Write(ByteSpan chunk) {
  CheckFileSize(position_ + std::ssize(chunk), "The model");
  while (!chunk.empty()) {
    const bool in_varint = stage_ != Stage::kBody && stage_ != Stage::kPayload;
    const ByteSpan part = TakeFront(chunk, in_varint ? 1 : body_end_ - position_);
    position_ += std::ssize(part);
    if (position_ > open_.back().end) FailDamaged("a field reaches past its message");
    if (stage_ == Stage::kPayload) {
      open_.back().reader->WritePayload(part);
    } else {
      field_ += AsText(part);
    }
    if (!in_varint) {
      if (position_ == body_end_) EndField();
    } else if (part[0] < std::byte{0x80} || field_.size() - varint_start_ == protozero::max_varint_length) {
      EndVarint();
    }
  }
}

void ProtoStream::Finish() {
  if (open_.size() > 1 || !field_.empty() || position_ < total_bytes_) FailCutShort(position_);
  open_.back().reader->Close();
}

void ProtoStream::EndVarint() {
  const char* start = field_.data() + varint_start_;
  const uint64_t value = protozero::decode_varint(&start, field_.data() + field_.size());
  varint_start_ = field_.size();
  if (stage_ == Stage::kVarint) {
    EndField();
  } else if (stage_ == Stage::kLength) {
    BeginBody(value, true);
  } else {
    protozero::pbf_reader tag(field_);
    tag.next();
    number_ = tag.tag();
    if (tag.wire_type() == pbf_wire_type::varint) stage_ = Stage::kVarint;
    if (tag.wire_type() == pbf_wire_type::length_delimited) stage_ = Stage::kLength;
    if (tag.wire_type() == pbf_wire_type::fixed32) BeginBody(sizeof(uint32_t), false);
    if (tag.wire_type() == pbf_wire_type::fixed64) BeginBody(sizeof(uint64_t), false);
  }
}

void ProtoStream::BeginBody(uint64_t bytes, bool is_delimited) {
  if (bytes > static_cast<uint64_t>(open_.back().end - position_)) {
    FailDamaged(open_.size() > 1 ? "a field reaches past its message" : "a field reaches past the limit of 2 GiB");
  }
  body_end_ = position_ + static_cast<int64_t>(bytes);
  if (total_bytes_ != kUnknownSize && body_end_ > total_bytes_) FailCutShort(total_bytes_);
  stage_ = Stage::kBody;
  if (is_delimited) {
    MessageReader& reader = *open_.back().reader;
    if (std::unique_ptr<MessageReader> nested = reader.OpenMessage(number_)) {
      open_.push_back({std::move(nested), body_end_});
      stage_ = Stage::kTag;
    } else if (reader.OpenPayload(number_, body_end_ - position_)) {
      stage_ = Stage::kPayload;
    }
  }
  if (stage_ == Stage::kTag || bytes == 0) EndField();
}

void ProtoStream::EndField() {
  if (stage_ == Stage::kVarint || stage_ == Stage::kBody) open_.back().reader->Read(Field(field_));
  stage_ = Stage::kTag;
  field_.clear();
  varint_start_ = 0;
  for (; open_.size() > 1 && open_.back().end == position_; open_.pop_back()) open_.back().reader->Close();
}

}  // namespace ontrain::onnx
