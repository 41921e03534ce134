#include "formats/file_kind.h"

#include <algorithm>
#include <array>

namespace ontrain {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* explanation;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer. Run `git lfs pull`, or download the file that it points to"},
    {0, "\x1f\x8b", "gzipped. Decompress it, or serve it with `Content-Encoding: gzip`"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch or Keras file. Unpack it, or export the model to ONNX"},
    {0, "\x80\x02\x8a", "a PyTorch pickle. Export the model with torch.onnx.export"},
    {0, "\x89HDF", "an HDF5 (Keras) file. Convert the model with tf2onnx"},
    {0, "GGUF", "a GGUF file. Use an ONNX export of the model"},
    {4, "ORTM", "in ONNX Runtime's .ort format. Use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite (.tflite) model. Convert it to ONNX with tf2onnx"},
    {4, "\0\0\0\0{"sv,
     "a safetensors file, which holds weights and no graph. Export the model to ONNX; a PEFT adapter goes to "
     "LoraAdapter.fromPeft"},
});

bool HasAt(std::string_view start, size_t offset, std::string_view bytes) {
  return start.size() >= offset && start.substr(offset).starts_with(bytes);
}

// A small `ir_version`, then the tag of another of ModelProto's first fields.
bool LooksLikeOnnx(std::string_view start) {
  return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < 64 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(start[2]) != std::string_view::npos;
}

// Removes two varints, if the text starts with them.
bool SkipPair(std::string_view& text) {
  for (int left = 2; left > 0; text.remove_prefix(1)) {
    if (text.empty()) return false;
    if (static_cast<unsigned char>(text[0]) < 0x80) --left;
  }
  return true;
}

// The number of tensors and the length of the first, and then its dimensions, its type and the tag of its name or data.
bool LooksLikeTensorSequence(std::string_view start) {
  bool fits = SkipPair(start);
  while (fits && start.starts_with('\x08')) fits = SkipPair(start);
  return fits && start.starts_with('\x10') && SkipPair(start) && start.find_first_of("\x22\x2a\x32\x3a\x42\x4a") == 0;
}

const char* ExplainText(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  const auto is_text = [](unsigned char letter) { return letter >= ' ' || (letter >= '\t' && letter <= '\r'); };
  if (start.size() < 2 || !std::all_of(start.begin(), start.end(), is_text)) return nullptr;
  if (start[0] == '<') {
    return "an HTML or XML page. Check the URL: servers answer so for a missing file, and for a page about a file";
  }
  if (start[0] == '{' || start[0] == '[') {
    return "JSON, such as a server's error, a configuration or a TensorFlow.js model. Check the URL or path";
  }
  return "plain text, such as a server's error. Check the URL or path";
}

const char* Explain(std::string_view start, FileKind expected) {
  if (start.empty()) return "empty. Check the download, and that its buffer was not transferred elsewhere";
  if (HasAt(start, 4, "ODTC")) {
    return expected == FileKind::kCheckpoint ? nullptr : "a checkpoint, which goes in `checkpointState`";
  }
  if (HasAt(start, 4, "TORT")) {
    return expected == FileKind::kAdapter ? nullptr
                                          : "a LoRA adapter (.onnx_adapter), which goes to LoraAdapter.create";
  }
  for (const Signature& signature : kSignatures) {
    if (HasAt(start, signature.offset, signature.bytes)) return signature.explanation;
  }
  if (LooksLikeOnnx(start))
    return expected == FileKind::kModel ? nullptr : "an ONNX model. Check which file goes where";
  if (LooksLikeTensorSequence(start)) {
    return "a .pbseq file, a part of the checkpoint folder of ONNX Runtime 1.15 and earlier. Generate the artifacts "
           "again with a later release, which writes the checkpoint as one file";
  }
  return ExplainText(start);
}

}  // namespace

void FailIfOtherKind(std::string_view start, FileKind expected, std::string_view subject, ErrorCode code) {
  if (const char* explanation = Explain(start, expected)) {
    Fail(code, subject, " cannot be read: the file is ", explanation, ".");
  }
}

void CheckFileSize(int64_t bytes, std::string_view subject, int64_t limit, std::string_view advice) {
  if (bytes > limit) {
    Fail(ErrorCode::kUnsupported, subject, " takes ", bytes, " bytes, past the limit of ", limit, " in one file.",
         advice);
  }
}

}  // namespace ontrain
