#include "formats/checkpoint.h"

#include <flatbuffers/flatbuffer_builder.h>
#include <gmock/gmock.h>

#include "formats/flat_layout.h"
#include "formats/helpers.h"

namespace ontrain {
namespace {

using flat::EntryOf;
using testing::ElementsAre;

Checkpoint Parse(std::string_view file) { return ReadCheckpoint(AsBytes(file)); }

// tests/fixtures/formats/sealed_checkpoint holds this, in the first layout that was released.
Checkpoint Example() {
  StoredTensor half = Counting("half", {3});
  half.type = StoredType::kFloat16;
  return {
      .trainable = {Counting("weight", {2, 3}), Counting("bias", {})},
      .frozen = {half, Counting("empty", {0, 2}), StoredTensor::From("ids", Tensor::FromInts({2}, {-1, 1LL << 40}))},
      .optimizer_groups = {{.step = 7,
                            .initial_learning_rate = 0.5F,
                            .states = {{"weight", {Counting("momentum0", {2, 3})}}}}},
      .properties = {{"count", int64_t{1} << 40}, {"score", 0.25F}, {"note", std::string("a\0b", 3)}},
  };
}

void ExpectExample(const Checkpoint& read) {
  const Checkpoint example = Example();
  EXPECT_TRUE(read.sealed);
  ASSERT_EQ(read.trainable.size(), 2);
  EXPECT_EQ(read.trainable[0].name, "bias");
  EXPECT_EQ(read.trainable[0].data, example.trainable[1].data);
  EXPECT_EQ(read.trainable[1].data, example.trainable[0].data);
  ASSERT_EQ(read.frozen.size(), 3);
  EXPECT_EQ(read.frozen[0].data, example.frozen[1].data);
  EXPECT_EQ(read.frozen[1].data, example.frozen[0].data);
  EXPECT_EQ(read.frozen[1].type, StoredType::kFloat16);
  EXPECT_EQ(read.frozen[2].data, example.frozen[2].data);
  const OptimizerGroup& group = read.optimizer_groups.at(0);
  EXPECT_EQ(group.name, "group0");
  EXPECT_EQ(group.step, 7);
  EXPECT_EQ(group.initial_learning_rate, 0.5F);
  EXPECT_EQ(group.states.at(0).moments.at(0).data, example.trainable[0].data);
  EXPECT_EQ(read.properties, example.properties);
}

// In ONNX Runtime's layout, with float tensors of `count` zeros. With an offset, their data is external.
std::string Foreign(const std::vector<std::string>& names, int64_t count, int version = 2, int64_t offset = -1) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<void>> tensors;
  for (const std::string& name : names) {
    const auto text = builder.CreateString(name);
    const auto dims = builder.CreateVector(&count, 1);
    const auto data = builder.CreateVector(std::vector<uint8_t>(offset < 0 ? count * 4 : 0));
    const auto start = builder.StartTable();
    builder.AddOffset(EntryOf(0), text);
    builder.AddOffset(EntryOf(2), dims);
    builder.AddElement<int32_t>(EntryOf(3), 1);
    offset < 0 ? builder.AddOffset(EntryOf(4), data) : builder.AddElement(EntryOf(6), offset);
    tensors.emplace_back(builder.EndTable(start));
  }
  const auto trainable = builder.CreateVector(tensors);
  const auto frozen = builder.CreateVector(tensors);
  auto start = builder.StartTable();
  builder.AddOffset(EntryOf(0), trainable);
  builder.AddOffset(EntryOf(1), frozen);
  const flatbuffers::Offset<void> module = builder.EndTable(start);
  start = builder.StartTable();
  builder.AddElement<int32_t>(EntryOf(0), version);
  builder.AddOffset(EntryOf(1), module);
  builder.Finish(flatbuffers::Offset<void>(builder.EndTable(start)), "ODTC");
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

TEST(Checkpoint, RoundTripsInChunksOfAnySize) {
  for (const int chunk_bytes : {1, 3, 61, 1 << 20}) {
    ExpectExample(
        DecodeInChunks<CheckpointDecoder>(EncodedText(EncodeCheckpoint(Example()), chunk_bytes), chunk_bytes));
  }
  EXPECT_TRUE(Parse(EncodedText(EncodeCheckpoint({}))).trainable.empty());
}

TEST(Checkpoint, OpensTheFirstSealedLayout) {
  ExpectExample(ReadCheckpointFile("tests/fixtures/formats/sealed_checkpoint"));
}

TEST(Checkpoint, RefusesAnyFlippedMissingOrAddedByte) {
  const std::string file = EncodedText(EncodeCheckpoint(Example()));
  for (size_t at = 0; at < file.size(); ++at) {
    std::vector<std::string> damaged = {file.substr(0, at), std::string(file).erase(at, 1),
                                        std::string(file).insert(at + 1, "!")};
    for (const int mask : {0x01, 0x80, 0xff}) damaged.emplace_back(file)[at] = static_cast<char>(file[at] ^ mask);
    for (const std::string& bytes : damaged) {
      ASSERT_THAT(FailureOf([&] { return Parse(bytes); }), Says("INVALID_CHECKPOINT")) << at;
      ASSERT_THAT(FailureOf([&] { return DecodeInChunks<CheckpointDecoder>(bytes, 100); }), Says("INVALID_CHECKPOINT"))
          << at;
    }
  }
}

TEST(Checkpoint, ReadsWhatOnnxRuntimeSaved) {
  const auto checkpoint = DecodeInChunks<CheckpointDecoder>(FileText("tests/fixtures/ort/mlp/trained_checkpoint"), 5);
  EXPECT_FALSE(checkpoint.sealed);
  EXPECT_EQ(checkpoint.trainable.at(1).name, "0.weight");
  EXPECT_THAT(checkpoint.trainable.at(1).Values().shape(), ElementsAre(12, 10));
  const OptimizerGroup& group = checkpoint.optimizer_groups.at(0);
  EXPECT_EQ(group.step, 20);
  EXPECT_EQ(group.initial_learning_rate, 0.001F);
  EXPECT_EQ(group.states.at(3).moments.at(1).name, "momentum1");
  EXPECT_EQ(checkpoint.properties,
            (Properties{{"epoch", (int64_t{1} << 40) + 1}, {"note", "déjà vu"}, {"score", 0.25F}}));
}

TEST(Checkpoint, KeepsANominalOneNominal) {
  const Checkpoint nominal = ReadCheckpointFile("tests/fixtures/ort/mlp/nominal_checkpoint");
  for (const Checkpoint& checkpoint : {nominal, Parse(EncodedText(EncodeCheckpoint(nominal)))}) {
    EXPECT_TRUE(checkpoint.nominal);
    ASSERT_EQ(checkpoint.trainable.size(), 4);
    EXPECT_FALSE(checkpoint.trainable[0].data.has_data());
  }
}

TEST(Checkpoint, ReadsVersionsOneAndTwoAndTheFirstOfAName) {
  for (const int version : {1, 2}) {
    const Checkpoint checkpoint = Parse(Foreign({"a", "b", "a"}, 3, version));
    EXPECT_EQ(checkpoint.trainable.size(), 2);
    EXPECT_TRUE(checkpoint.frozen.empty());
  }
  EXPECT_THAT(FailureOf([] { return Parse(Foreign({"a"}, 3, 3)); }), Says("INVALID_CHECKPOINT", "version 3"));
}

TEST(Checkpoint, ReadsExternalDataBesideItsFile) {
  const std::string path = testing::TempDir() + Text("external_checkpoint_", getpid());
  const std::string file = Foreign({"a"}, 2, 2, 8);
  Encoder main;
  main.Append(file);
  WriteFile(path, main);
  EXPECT_THAT(FailureOf([&] { return Parse(file); }), Says("INVALID_CHECKPOINT", ".data"));
  EXPECT_THAT(FailureOf([&] { return ReadCheckpointFile(path); }), Says("NOT_FOUND", ".data"));
  Encoder data;
  data.Append(Counting("", {4}));
  WriteFile(path + ".data", data);
  EXPECT_THAT(ReadCheckpointFile(path).trainable[0].Values().ToFloats(), ElementsAre(2, 3));
  EXPECT_EQ(std::remove(path.c_str()) + std::remove((path + ".data").c_str()), 0);
}

TEST(Checkpoint, IsNeverHeldTwice) {
  constexpr int64_t kTensorBytes = 1 << 19;
  const auto extra_bytes = [](const std::string& file) {
    ResetPeakBufferBytes();
    const auto checkpoint = DecodeInChunks<CheckpointDecoder>(file, 10000);
    return PeakBufferBytes() - BufferBytes();
  };
  const std::string foreign = Foreign({"a", "b", "c", "d", "e", "f"}, kTensorBytes / 4);
  EXPECT_LE(extra_bytes(foreign), kTensorBytes * 3 / 2);
  EXPECT_LE(extra_bytes(EncodedText(EncodeCheckpoint(Parse(foreign)))), 1 << 16);
}

}  // namespace
}  // namespace ontrain
