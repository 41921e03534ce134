#pragma once

#include <cstdint>
#include <string_view>

#include "formats/file_kind.h"

// We write checkpoints and adapters sealed. All but the tables and the payloads is padding to any other FlatBuffers
// reader, and is gone once one saves the file again.
//
//   header    root offset (4), identifier (4), kSeal (8), size of the head (4), size of the file (4)
//   tables    every table, string and shape
//   checksum  of all before it (8). The head ends here, so it is checked before any tensor is allocated.
//   payloads  each a byte vector, with its data aligned to kPayloadAlignment
//   trailer   kSeal (8), checksum of all before it (8)
//
// A file with the seal at either end must have it at both, and match both checksums. So no one change or cut, not even
// of the whole trailer, makes it pass for another program's file, which has no checksum.
namespace ontrain::flat {

inline constexpr std::string_view kSeal = "\x89ONTRAIN";
inline constexpr int kIdentifierOffset = 4;
inline constexpr int kSealOffset = 8;
inline constexpr int kHeadSizeOffset = 16;
inline constexpr int kFileSizeOffset = 20;
inline constexpr int kHeaderBytes = 24;
inline constexpr int kChecksumBytes = 8;
inline constexpr int kTrailerBytes = 16;
inline constexpr int kPayloadAlignment = 16;
// An offset, or the length before a vector.
inline constexpr int kWordBytes = 4;

struct Format {
  std::string_view identifier;
  FileKind kind;
  // For messages, such as "The checkpoint".
  std::string_view subject;
  int64_t most_sealed_bytes = limits::kFileBytes;
};

// A table's fields, by slot.
struct TensorSlots {
  int name;
  int dims;
  int type;
  int data;
};

// PropertyBag has a vector of tables for each alternative of Property, in the same order.
struct PropertySlot {
  enum : uint8_t { kName, kValue };
};

// Where a vtable keeps the offset of a slot's field.
constexpr uint16_t EntryOf(int slot) { return static_cast<uint16_t>(4 + (2 * slot)); }

}  // namespace ontrain::flat
