#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/flat_layout.h"
#include "formats/payload.h"
#include "formats/properties.h"

// Reads a FlatBuffer that is never in one piece, as the library's accessors and verifier would need it to be.
namespace ontrain {

class FlatFileReader;

// Every access is checked against the file's bounds.
class FlatTable {
 public:
  FlatTable(FlatFileReader& file, int64_t position);

  [[nodiscard]] bool Has(int slot) const { return FieldPosition(slot).has_value(); }
  template <typename T>
  [[nodiscard]] T Scalar(int slot, T fallback = {}) const;
  // A string or a vector that is absent is empty.
  [[nodiscard]] std::string String(int slot) const;
  [[nodiscard]] std::optional<FlatTable> Table(int slot) const;
  [[nodiscard]] std::vector<FlatTable> Tables(int slot) const;
  [[nodiscard]] Properties PropertyBag(int slot) const;

  // This table as a tensor without data. If it has a payload, `external` is its offset in this file, at location "".
  [[nodiscard]] StoredTensor AsTensor(const flat::TensorSlots& slots) const;

  [[noreturn]] void FailDamaged(std::string_view cause) const;

 private:
  struct Vector {
    int64_t position = 0;
    int64_t size = 0;
  };

  [[nodiscard]] std::optional<int64_t> FieldPosition(int slot) const;
  [[nodiscard]] int64_t Follow(int64_t position) const;
  [[nodiscard]] Vector VectorAt(int slot, int element_bytes) const;

  FlatFileReader* file_;
  int64_t position_;
  int64_t vtable_;
  int vtable_bytes_;
};

// A sealed file's payloads go straight into their tensors. Other programs put shapes and vtables after the payloads, so
// their files are held in blocks until the end, and each block is freed as it moves into tensors.
class FlatFileReader {
 public:
  // Reads the tables, and gives all the tensors. They must then stay where they are until Finish.
  using ReadTables = std::function<std::vector<StoredTensor*>(const FlatTable& root)>;

  FlatFileReader(const flat::Format& format, int64_t total_bytes, ReadTables read_tables);

  void Write(ByteSpan chunk);
  void Finish();
  [[nodiscard]] bool sealed() const { return head_bytes_ > 0; }

 private:
  friend class FlatTable;

  void Consume(ByteSpan chunk);
  void Hold(ByteSpan chunk);
  // As much of [begin, end) as is in one block.
  [[nodiscard]] ByteSpan HeldBytes(int64_t begin, int64_t end) const;
  void Copy(int64_t position, std::span<std::byte> target) const;
  // Counts the bytes read, since shared offsets can describe far more than a file holds.
  void Read(int64_t position, std::span<std::byte> target);
  template <typename T>
  T Read(int64_t position) {
    T value;
    Read(position, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  void ReadHeader();
  void CheckHead() const;
  void RouteHeldBlocks(int64_t payloads_end);
  [[noreturn]] void FailDamaged(std::string_view cause) const;
  [[noreturn]] void FailSize(int64_t bytes) const;

  flat::Format format_;
  int64_t total_bytes_;
  ReadTables read_tables_;
  int64_t position_ = 0;
  std::string start_;
  bool has_header_ = false;
  std::vector<Buffer> blocks_;
  int64_t held_bytes_ = 0;
  int64_t read_bytes_ = 0;
  int64_t table_count_ = 0;
  std::optional<PayloadRouter> router_;
  // Of a sealed file.
  int64_t head_bytes_ = 0;
  int64_t file_bytes_ = 0;
  Hasher hasher_;
  std::string checksum_;
};

template <typename T>
T FlatTable::Scalar(int slot, T fallback) const {
  const std::optional<int64_t> position = FieldPosition(slot);
  return position ? file_->Read<T>(*position) : fallback;
}

}  // namespace ontrain
