#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "formats/bytes.h"
#include "formats/flat_layout.h"

namespace ontrain::fuzz {

// Small enough to keep runs quick, and to make running out of memory an ordinary event.
inline constexpr int64_t kMemoryLimit = int64_t{32} << 20;

inline void Require(bool condition, const char* promise) {
  if (condition) return;
  static_cast<void>(std::fprintf(stderr, "Broken: %s\n", promise));
  std::abort();
}

// None if the file is refused.
template <typename SomeDecoder>
auto TryDecode(ByteSpan file, int64_t chunk_bytes, int64_t total_bytes)
    -> std::optional<decltype(SomeDecoder().Finish())> {
  try {
    SomeDecoder decoder(total_bytes);
    while (!file.empty()) decoder.Write(TakeFront(file, chunk_bytes));
    return decoder.Finish();
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A file is refused, or else reads the same in any chunks and survives being written. `encode` takes what was read.
template <typename SomeDecoder, typename Encode>
void CheckReader(ByteSpan file, const Encode& encode) {
  SetMemoryLimit(kMemoryLimit);
  const auto rewrite = [&](ByteSpan bytes, int64_t chunk_bytes, int64_t total_bytes) {
    auto contents = TryDecode<SomeDecoder>(bytes, chunk_bytes, total_bytes);
    return contents ? encode(*contents).ReadAll() : std::vector<std::byte>();
  };
  std::vector<std::byte> written;
  try {
    written = rewrite(file, std::ssize(file), std::ssize(file));
    Require(written == rewrite(file, 1 + (std::ssize(file) % 97), kUnknownSize), "chunks do not matter");
  } catch (const Error& error) {
    Require(error.code() != ErrorCode::kInvalidArgument, "what was read can be written");
    return;
  }
  if (written.empty() || std::ssize(written) > kMemoryLimit / 4) return;
  Require(TryDecode<SomeDecoder>(written, std::ssize(written), kUnknownSize).has_value(),
          "what was written can be read");
  Require(BufferBytes() == 0, "nothing is left allocated");
}

// Mends a sealed file's size and checksums, which would otherwise stop every mutation at the door.
inline std::string Resealed(ByteSpan bytes) {
  std::string file(AsText(bytes));
  if (file.size() < flat::kHeaderBytes + flat::kTrailerBytes) return file;
  if (file.compare(flat::kSealOffset, flat::kSeal.size(), flat::kSeal) != 0) return file;
  file.replace(flat::kFileSizeOffset, flat::kWordBytes, BytesOf(static_cast<uint32_t>(file.size())));
  for (const size_t end : {size_t{LoadUnaligned<uint32_t>(&file[flat::kHeadSizeOffset])}, file.size()}) {
    if (end < flat::kChecksumBytes || end > file.size()) continue;
    const size_t start = end - flat::kChecksumBytes;
    file.replace(start, flat::kChecksumBytes, BytesOf(HashBytes(AsBytes(file).first(start))));
  }
  return file;
}

}  // namespace ontrain::fuzz
