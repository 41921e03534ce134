#include "formats/flat_reader.h"

#include <algorithm>
#include <utility>

#include "formats/bytes.h"

namespace ontrain {
namespace {

constexpr int64_t kBlockBytes = int64_t{1} << 16;
// Tables read their shared vtables again and again, but never this often.
constexpr int64_t kReadsPerByte = 16;

}  // namespace

FlatFileReader::FlatFileReader(const flat::Format& format, int64_t total_bytes, ReadTables read_tables)
    : format_(format), total_bytes_(total_bytes), read_tables_(std::move(read_tables)) {
  CheckFileSize(total_bytes, format_.subject, format_.most_sealed_bytes);
}

void FlatFileReader::Write(ByteSpan chunk) {
  if (!has_header_) {
    start_ += AsText(TakeFront(chunk, kSignatureBytes - std::ssize(start_)));
    if (std::ssize(start_) < kSignatureBytes) return;
    ReadHeader();
  }
  Consume(chunk);
}

void FlatFileReader::Finish() {
  if (!has_header_) ReadHeader();
  if (sealed()) {
    if (position_ != file_bytes_) FailSize(position_);
    if (checksum_ != BytesOf(hasher_.Digest())) FailDamaged("it does not match its checksum");
    return;
  }
  std::string seal(flat::kSeal.size(), '\0');
  Copy(held_bytes_ - flat::kTrailerBytes, std::as_writable_bytes(std::span(seal)));
  if (seal == flat::kSeal) FailDamaged("its header does not match its checksum");
  if (position_ < total_bytes_) FailDamaged(Text("it has ", position_, " of ", total_bytes_, " bytes"));
  RouteHeldBlocks(held_bytes_);
}

void FlatFileReader::ReadHeader() {
  const std::string_view start = start_;
  if (std::ssize(start) < flat::kSealOffset || !start.substr(flat::kIdentifierOffset).starts_with(format_.identifier)) {
    FailIfOtherKind(start, format_.kind, format_.subject, ErrorCode::kInvalidCheckpoint);
    Fail(ErrorCode::kInvalidCheckpoint, format_.subject, " cannot be read: the file lacks the identifier \"",
         format_.identifier, "\". It is of another format, or damaged.");
  }
  if (start.substr(flat::kSealOffset).starts_with(flat::kSeal)) {
    if (std::ssize(start) < flat::kHeaderBytes) FailDamaged("it ends inside its header");
    head_bytes_ = LoadUnaligned<uint32_t>(&start[flat::kHeadSizeOffset]);
    file_bytes_ = LoadUnaligned<uint32_t>(&start[flat::kFileSizeOffset]);
    if (head_bytes_ < flat::kHeaderBytes + flat::kChecksumBytes || head_bytes_ + flat::kTrailerBytes > file_bytes_) {
      FailDamaged("the sizes in its header are impossible");
    }
    CheckFileSize(file_bytes_, format_.subject, format_.most_sealed_bytes);
    if (total_bytes_ != kUnknownSize && total_bytes_ != file_bytes_) FailSize(total_bytes_);
  }
  has_header_ = true;
  Consume(AsBytes(start));
}

void FlatFileReader::Consume(ByteSpan chunk) {
  const int64_t begin = std::exchange(position_, position_ + std::ssize(chunk));
  if (!sealed()) {
    CheckFileSize(std::max(position_, total_bytes_), format_.subject);
    Hold(chunk);
    return;
  }
  if (position_ > file_bytes_) FailSize(position_);
  ByteSpan unhashed = chunk;
  hasher_.Write(TakeFront(unhashed, file_bytes_ - flat::kChecksumBytes - begin));
  checksum_ += AsText(unhashed);
  if (!router_) {
    Hold(TakeFront(chunk, head_bytes_ - begin));
    if (held_bytes_ < head_bytes_) return;
    CheckHead();
    RouteHeldBlocks(file_bytes_ - flat::kTrailerBytes);
  }
  router_->Write(chunk);
}

void FlatFileReader::Hold(ByteSpan chunk) {
  while (!chunk.empty()) {
    const int64_t used = held_bytes_ % kBlockBytes;
    if (used == 0) blocks_.emplace_back(kBlockBytes, "reading a file");
    const ByteSpan part = TakeFront(chunk, kBlockBytes - used);
    std::copy(part.begin(), part.end(), blocks_.back().data() + used);
    held_bytes_ += std::ssize(part);
  }
}

ByteSpan FlatFileReader::HeldBytes(int64_t begin, int64_t end) const {
  const int64_t skipped = begin % kBlockBytes;
  return {blocks_[static_cast<size_t>(begin / kBlockBytes)].data() + skipped,
          static_cast<size_t>(std::min(end - begin, kBlockBytes - skipped))};
}

void FlatFileReader::Copy(int64_t position, std::span<std::byte> target) const {
  const int64_t end = position + std::ssize(target);
  if (position < 0 || end > held_bytes_) FailDamaged("an offset points outside it");
  while (position < end) {
    const ByteSpan part = HeldBytes(position, end);
    std::copy(part.begin(), part.end(), TakeFront(target, std::ssize(part)).begin());
    position += std::ssize(part);
  }
}

void FlatFileReader::Read(int64_t position, std::span<std::byte> target) {
  read_bytes_ += std::ssize(target);
  if (read_bytes_ > kReadsPerByte * held_bytes_) FailDamaged("its entries overlap");
  Copy(position, target);
}

void FlatFileReader::CheckHead() const {
  const int64_t end = head_bytes_ - flat::kChecksumBytes;
  Hasher hasher;
  for (int64_t begin = 0; begin < end; begin += kBlockBytes) hasher.Write(HeldBytes(begin, end));
  uint64_t checksum = 0;
  Copy(end, std::as_writable_bytes(std::span(&checksum, 1)));
  if (checksum != hasher.Digest()) FailDamaged("its tables do not match their checksum");
}

void FlatFileReader::RouteHeldBlocks(int64_t payloads_end) {
  std::vector<StoredTensor*> tensors = read_tables_(FlatTable(*this, Read<uint32_t>(0)));
  std::erase_if(tensors,
                [](const StoredTensor* tensor) { return !tensor->external || !tensor->external->location.empty(); });
  int64_t payload_bytes = 0;
  for (const StoredTensor* tensor : tensors) {
    payload_bytes += PayloadBytes(*tensor);
    if (payload_bytes > payloads_end || tensor->external->offset + PayloadBytes(*tensor) > payloads_end) {
      FailDamaged(Text("the tensor \"", tensor->name, "\" reaches past its end"));
    }
  }
  PayloadRouter& router = router_.emplace(std::move(tensors));
  for (Buffer& block : blocks_) {
    router.Write(HeldBytes(router.position(), held_bytes_));
    block = {};
  }
}

void FlatFileReader::FailDamaged(std::string_view cause) const {
  Fail(ErrorCode::kInvalidCheckpoint, format_.subject, " is damaged or truncated: ", cause,
       ". Fetch it again, or use an earlier copy.");
}

void FlatFileReader::FailSize(int64_t bytes) const {
  FailDamaged(Text("it has ", bytes, " bytes, but was written with ", file_bytes_));
}

}  // namespace ontrain
