#include "formats/adapter.h"

#include <flatbuffers/table.h>
#include <gmock/gmock.h>

#include "formats/flat_layout.h"
#include "formats/helpers.h"

namespace ontrain {
namespace {

void ExpectOrtAdapter(const AdapterFile& adapter) {
  EXPECT_EQ(adapter.adapter_version, 3);
  EXPECT_EQ(adapter.model_version, 4);
  ASSERT_EQ(adapter.parameters.size(), 2);
  EXPECT_EQ(adapter.parameters[0].name, "q.lora_A.weight");
  EXPECT_EQ(adapter.parameters[0].Values(), Counting("", {3, 2}).data);
  EXPECT_EQ(adapter.parameters[1].type, StoredType::kFloat16);
  EXPECT_EQ(adapter.parameters[1].Values(), Tensor::FromFloats({2, 1}, {1, 1}));
}

AdapterFile OrtAdapter() { return ReadAdapterFile("tests/fixtures/formats/ort.onnx_adapter"); }

TEST(Adapter, ReadsOnnxRuntimesAndKeepsOurExtras) {
  AdapterFile adapter = OrtAdapter();
  ExpectOrtAdapter(adapter);
  adapter.extra_tensors = {Counting("head", {5})};
  adapter.properties = {{"alpha", 16.0F}};
  const auto read = DecodeInChunks<AdapterDecoder>(EncodedText(EncodeAdapter(adapter)), 3);
  ExpectOrtAdapter(read);
  EXPECT_EQ(read.extra_tensors.at(0).data, adapter.extra_tensors[0].data);
  EXPECT_EQ(read.properties, adapter.properties);
}

TEST(Adapter, OpensTheFirstSealedLayout) {
  const AdapterFile adapter = ReadAdapterFile("tests/fixtures/formats/sealed.onnx_adapter");
  ExpectOrtAdapter(adapter);
  EXPECT_EQ(adapter.extra_tensors.at(0).data, Counting("head", {5}).data);
  EXPECT_EQ(adapter.properties, (Properties{{"alpha", 16.0F}}));
}

TEST(Adapter, IsAnOrdinaryFlatBufferWithAlignedData) {
  using flatbuffers::Offset;
  using flatbuffers::Table;
  using flatbuffers::Vector;
  const std::vector<std::byte> file = EncodeAdapter(OrtAdapter()).ReadAll();
  const auto* start = reinterpret_cast<const uint8_t*>(file.data());
  flatbuffers::Verifier verifier(start, file.size());
  const auto* parameters =
      flatbuffers::GetRoot<Table>(start)->GetPointer<const Vector<Offset<Table>>*>(flat::EntryOf(3));
  std::vector<size_t> sizes;
  for (const Table* parameter : *parameters) {
    const auto* data = parameter->GetPointer<const Vector<uint8_t>*>(flat::EntryOf(3));
    EXPECT_TRUE(verifier.VerifyVector(data));
    EXPECT_EQ((data->data() - start) % 8, 0);
    sizes.push_back(data->size());
  }
  EXPECT_THAT(sizes, testing::ElementsAre(24, 4));
}

TEST(Adapter, RefusesDamageAndRepeatedNames) {
  std::string file = EncodedText(EncodeAdapter(OrtAdapter()));
  file[file.size() - flat::kTrailerBytes - 1] = 1;
  EXPECT_THAT(FailureOf([&] { return ReadAdapter(AsBytes(file)); }), Says("INVALID_CHECKPOINT", "checksum"));
  file = EncodedText(EncodeAdapter({.parameters = {Counting("a", {1}), Counting("a", {2})}}));
  EXPECT_THAT(FailureOf([&] { return ReadAdapter(AsBytes(file)); }), Says("INVALID_CHECKPOINT", "two tensors \"a\""));
}

}  // namespace
}  // namespace ontrain
