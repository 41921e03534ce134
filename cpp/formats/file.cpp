#include "formats/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include "base/error.h"

namespace ontrain {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

[[noreturn]] void FailToRead(const std::string& path) {
  const int cause = errno;
  Fail(cause == ENOENT || cause == ENOTDIR ? ErrorCode::kNotFound : ErrorCode::kStorage, "Cannot read \"", path,
       "\": ", std::strerror(cause), ".");
}

// With its final slash.
std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// Beside `path`, since renaming is atomic only within one file system.
File CreateTemporary(const std::string& path, std::string& temporary_path) {
  static std::atomic<int64_t> count = 0;
  while (true) {
    temporary_path = Text(path, ".", getpid(), "-", count++, ".tmp");
    File file(std::fopen(temporary_path.c_str(), "wbx"));
    if (file || errno != EEXIST) return file;
  }
}

bool WriteDurably(Encoder& encoder, std::span<std::byte> chunk, std::FILE* file) {
  while (const size_t size = encoder.Read(chunk)) {
    if (std::fwrite(chunk.data(), 1, size, file) != size) return false;
  }
  return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
}

}  // namespace

int64_t FileSize(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) FailToRead(path);
  return S_ISREG(status.st_mode) ? status.st_size : kUnknownSize;
}

void ReadFile(const std::string& path, Decoder& decoder) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) FailToRead(path);
  std::vector<std::byte> chunk(kChunkBytes);
  while (std::feof(file.get()) == 0) {
    const size_t size = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) FailToRead(path);
    decoder.Write({chunk.data(), size});
  }
}

void WriteFile(const std::string& path, Encoder encoder) {
  std::vector<std::byte> chunk(kChunkBytes);
  std::string temporary_path;
  const File file = CreateTemporary(path, temporary_path);
  if (!file || !WriteDurably(encoder, chunk, file.get()) || std::rename(temporary_path.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    if (file) static_cast<void>(std::remove(temporary_path.c_str()));
    Fail(ErrorCode::kStorage, "Cannot write \"", path, "\": ", std::strerror(cause),
         ". Any earlier file is unchanged.");
  }
  // Makes the new name durable, where the system allows it.
  if (const File folder{std::fopen(FolderOf(path).c_str(), "rb")}) fsync(fileno(folder.get()));
}

void CheckInsideFolder(const std::string& location) {
  bool inside = !location.empty();
  std::string parts = "/";
  for (const char letter : location) {
    // A colon would start a URL's scheme or a drive, and URL parsers drop control characters.
    inside = inside && letter != ':' && static_cast<unsigned char>(letter) >= ' ';
    parts += letter == '\\' ? '/' : letter;
  }
  parts += '/';
  if (!inside || parts.starts_with("//") || parts.find("/../") != std::string::npos) {
    Fail(ErrorCode::kInvalidModel, "The external data location \"", location,
         "\" is not a relative path inside the model's folder. Save the model again with its data beside it.");
  }
}

std::string PathBeside(const std::string& neighbor, const std::string& location) {
  CheckInsideFolder(location);
  return FolderOf(neighbor) + location;
}

}  // namespace ontrain
