#pragma once

#include <cstdint>
#include <string>

#include "formats/stream.h"

// Files by path, for C++ callers. A missing file fails with kNotFound, and any other trouble with kStorage.
namespace ontrain {

// kUnknownSize for a pipe or a device.
int64_t FileSize(const std::string& path);
// Writes the whole file to `decoder`, without finishing it.
void ReadFile(const std::string& path, Decoder& decoder);
// Replaces the file atomically: after a failure or a crash, `path` holds either what it held or all the new bytes.
void WriteFile(const std::string& path, Encoder encoder);

// Fails with kInvalidModel unless `location` is a relative path that stays inside its folder.
void CheckInsideFolder(const std::string& location);
// The path of `location` in the folder of the file `neighbor`. Links are followed: model caches are made of them.
std::string PathBeside(const std::string& neighbor, const std::string& location);

}  // namespace ontrain
