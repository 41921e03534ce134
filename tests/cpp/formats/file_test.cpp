#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/adapter.h"
#include "formats/checkpoint.h"
#include "formats/helpers.h"
#include "formats/onnx_io.h"

namespace ontrain {
namespace {

using namespace std::string_literals;

std::string AsModel(const std::string& file) {
  return FailureOf([&] { return DecodeInChunks<onnx::ModelDecoder>(file, 1); });
}
std::string AsCheckpoint(const std::string& file) {
  return FailureOf([&] { return ReadCheckpoint(AsBytes(file)); });
}
std::string AsAdapter(const std::string& file) {
  return FailureOf([&] { return ReadAdapter(AsBytes(file)); });
}

TEST(File, OrdinaryMistakesNameTheirCause) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "empty"},
      {"\n<!DOCTYPE html>\n<html><head><title>Page</title></head><body>Nothing is here.</body></html>", "HTML"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22e\nsize 12345\n",
       "Git LFS"},
      {R"({"error":"Entry not found"})", "JSON"},
      {"Not Found", "plain text"},
      {"\x1f\x8b\x08\0\0\0\0\0\0\x03"s, "gzipped"},
      {"PK\x03\x04\0\0\x08\x08"s, "zip"},
      {"\x14\0\0\0ORTM\0\0"s, ".ort"},
      {"\x1c\0\0\0TFL3\x14\0"s, ".tflite"},
      {FileText("tests/fixtures/ort/mlp/run.safetensors"), "safetensors"},
  };
  for (const auto& [file, cause] : mistakes) {
    EXPECT_THAT(AsModel(file), Says("INVALID_MODEL", cause));
    EXPECT_THAT(AsCheckpoint(file), Says("INVALID_CHECKPOINT", cause));
    EXPECT_THAT(AsAdapter(file), Says("INVALID_CHECKPOINT", cause));
  }
}

TEST(File, OneKindGivenAsAnotherIsNamed) {
  const std::string model = FileText("tests/fixtures/basic/mlp.onnx");
  const std::string checkpoint = FileText("tests/fixtures/ort/mlp/checkpoint");
  const std::string adapter = FileText("tests/fixtures/formats/ort.onnx_adapter");
  EXPECT_THAT(AsModel(checkpoint), Says("INVALID_MODEL", "is a checkpoint"));
  EXPECT_THAT(AsModel(adapter), Says("INVALID_MODEL", "is a LoRA adapter"));
  EXPECT_THAT(AsCheckpoint(model), Says("INVALID_CHECKPOINT", "is an ONNX model"));
  EXPECT_THAT(AsCheckpoint(adapter), Says("INVALID_CHECKPOINT", "is a LoRA adapter"));
  EXPECT_THAT(AsAdapter(checkpoint), Says("INVALID_CHECKPOINT", "is a checkpoint"));
}

TEST(File, IsReplacedWholeAndLeavesNothingElse) {
  const std::string folder = testing::TempDir() + Text("formats_", getpid());
  ASSERT_EQ(mkdir(folder.c_str(), S_IRWXU), 0);
  const std::string path = folder + "/file";
  Encoder encoder;
  encoder.Append("old");
  WriteFile(path, encoder);
  encoder.Append(" and new");
  WriteFile(path, encoder);
  EXPECT_EQ(FileText(path), "old and new");

  EXPECT_THAT(FailureOf([&] { WriteFile(folder + "/missing/file", encoder); }), Says("STORAGE", "missing/file"));
  EXPECT_THAT(FailureOf([&] { WriteFile(folder + "/.", encoder); }), Says("STORAGE"));
  EXPECT_THAT(FailureOf([&] { return onnx::ReadModelFile(folder + "/none"); }), Says("NOT_FOUND", "/none"));
  EXPECT_EQ(std::remove(path.c_str()), 0);
  EXPECT_EQ(rmdir(folder.c_str()), 0);
}

}  // namespace
}  // namespace ontrain
