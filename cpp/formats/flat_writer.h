#pragma once

#include <flatbuffers/flatbuffer_builder.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <variant>
#include <vector>

#include "formats/flat_layout.h"
#include "formats/properties.h"
#include "formats/stream.h"

namespace ontrain {

// Writes a sealed FlatBuffer. Only the tables pass through the builder: payloads stay in their tensors.
class FlatFileWriter {
 public:
  using Offset = flatbuffers::Offset<void>;
  struct Field {
    int slot;
    // A null offset leaves the field out.
    std::variant<Offset, bool, int32_t, int64_t, float> value;
  };

  Offset AddString(const std::string& text) { return builder_.CreateString(text).Union(); }
  Offset AddVector(const std::vector<Offset>& tables) { return builder_.CreateVector(tables).Union(); }
  Offset AddTable(std::initializer_list<Field> fields);
  Offset AddTensors(const std::vector<const StoredTensor*>& tensors, const flat::TensorSlots& slots);
  // Null if there are none.
  Offset AddPropertyBag(const Properties& properties);

  Encoder Finish(Offset root, const flat::Format& format);

 private:
  struct Payload {
    StoredTensor tensor;
    // Of the offset that must point to it, counted from the end of the tables as the builder does.
    uint32_t field_position;
  };

  void AddFields(std::initializer_list<Field> fields);

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Payload> payloads_;
};

}  // namespace ontrain
