#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "base/limits.h"
#include "formats/helpers.h"
#include "formats/onnx_io.h"

namespace ontrain::onnx {
namespace {

using testing::ElementsAre;

Model Parse(std::string_view file) { return ReadModel(AsBytes(file)); }
std::string Fixture(const std::string& name) { return FileText("tests/fixtures/formats/" + name); }

std::string Delimited(uint32_t number, const std::string& content) {
  std::string field;
  protozero::pbf_writer(field).add_bytes(number, content);
  return field;
}

std::string Number(uint32_t number, int64_t value) {
  std::string field;
  protozero::pbf_writer(field).add_int64(number, value);
  return field;
}

std::string WithGraph(const std::string& graph) {
  return Number(1, 8) + Delimited(8, Number(2, 17)) + Delimited(7, graph);
}
std::string WithTensor(const std::string& fields) { return WithGraph(Delimited(5, Delimited(8, "w") + fields)); }

std::string WithExternalTensor(const std::string& location, const std::string& offset = "0") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return Delimited(13, Delimited(1, key) + Delimited(2, value));
  };
  return WithTensor(Number(1, 2) + Number(2, 1) + entry("location", location) + entry("offset", offset) +
                    Number(14, 1));
}

void ExpectEveryEncoding(const Model& model) {
  const auto values = [&](const std::string& name) { return model.graph.FindInitializer(name)->Values().ToFloats(); };
  for (const std::string prefix : {"typed_", "raw_"}) {
    for (const char* type : {"float", "int8", "int32", "int64", "float16", "double", "bfloat16"}) {
      EXPECT_THAT(values(prefix + type), ElementsAre(0, 1, -2, 3, 7)) << prefix << type;
    }
    EXPECT_THAT(values(prefix + "uint8"), ElementsAre(0, 1, 2, 3, 7));
    EXPECT_THAT(values(prefix + "bool"), ElementsAre(0, 1, 1, 1, 1));
    const StoredTensor& packed = *model.graph.FindInitializer(prefix + "int4");
    EXPECT_THAT(packed.dims, ElementsAre(5));
    EXPECT_THAT(packed.data.ToInts(), ElementsAre(0x10, 0x3e, 0x07));
    EXPECT_THAT(model.graph.FindInitializer(prefix + "int16")->data.ToInts(),
                ElementsAre(0, 0, 1, 0, 254, 255, 3, 0, 7, 0));
    EXPECT_THAT(FailureOf([&] { return values(prefix + "uint64"); }),
                Says("UNSUPPORTED", "uint64\" has the type uint64"));
  }
  EXPECT_EQ(model.graph.FindInitializer("long_float")->Values(), Counting("", {3, 100}).data);
  EXPECT_EQ(model.graph.FindInitializer("long_double")->Values(), Counting("", {3, 100}).data);
  EXPECT_EQ(model.graph.FindInitializer("long_float16")->Values(), Counting("", {600}).data);
  EXPECT_EQ(model.graph.FindInitializer("long_float16")->type, StoredType::kFloat16);
  EXPECT_THAT(values("scalar"), ElementsAre(4));
  EXPECT_THAT(values("empty"), ElementsAre());
  EXPECT_THAT(model.graph.FindInitializer("text")->other_fields, testing::HasSubstr("words"));
  EXPECT_THAT(values("flat"), ElementsAre(0, 5, 0, 0, 0, 6));
  EXPECT_THAT(values("coordinates"), ElementsAre(0, 5, 0, 0, 0, 6));
  EXPECT_THAT(model.graph.nodes[0].FindAttribute("value")->tensors[0].Values().ToFloats(),
              ElementsAre(5, 0, 0, 0, 6, 0));
}

TEST(Onnx, ReadsAndWritesEveryTensorEncodingInChunksOfAnySize) {
  for (const int chunk_bytes : {1, 3, 7, 1 << 20}) {
    const Model model = DecodeInChunks<ModelDecoder>(Fixture("tensors.onnx"), chunk_bytes);
    ExpectEveryEncoding(model);
    ExpectEveryEncoding(Parse(EncodedText(EncodeModel(model), chunk_bytes)));
  }
}

void ExpectStructure(const Model& model) {
  EXPECT_EQ(model.ir_version, 10);
  EXPECT_EQ(model.producer_name, "maker");
  EXPECT_EQ(model.OpsetVersion(), 20);
  EXPECT_EQ(model.OpsetVersion("other"), std::nullopt);
  EXPECT_EQ(*FindMetadata(model.metadata, "author"), "nobody");
  EXPECT_THAT(model.other_fields, testing::HasSubstr("about"));

  const std::vector<Dimension> dims = model.graph.inputs[0].dims.value_or(std::vector<Dimension>());
  ASSERT_EQ(dims.size(), 3);
  EXPECT_EQ(dims[0].symbol, "batch");
  EXPECT_THAT((Shape{dims[0].size, dims[1].size, dims[2].size}), ElementsAre(-1, 2, -1));
  EXPECT_THAT(model.graph.inputs[1].dims, testing::Optional(testing::IsEmpty()));
  EXPECT_EQ(model.graph.inputs[2].type, StoredType::kUndefined);
  EXPECT_NE(model.graph.inputs[2].other_type_fields, "");

  const Node& multiply = model.graph.nodes[0];
  EXPECT_EQ(multiply.name, "/layer/Mul");
  EXPECT_THAT(multiply.inputs, ElementsAre("x", "w"));
  EXPECT_EQ(*FindMetadata(multiply.metadata, "namespace"), "layer");
  EXPECT_THAT(multiply.other_fields, testing::HasSubstr("a note on a node"));
  const Graph& yes = model.graph.nodes[1].FindAttribute("then_branch")->graphs[0];
  EXPECT_EQ(yes.nodes[0].domain, "local");
  EXPECT_EQ(yes.nodes[0].FindAttribute("slope")->f, 0.5F);
  EXPECT_FALSE(yes.outputs[0].dims);
  EXPECT_THAT(model.graph.nodes[1].FindAttribute("else_branch")->graphs[0].nodes[0].attributes[0].ints,
              ElementsAre(0, 1, 2));

  const Function& leak = model.functions.at(0);
  EXPECT_THAT(leak.attribute_names, ElementsAre("slope"));
  EXPECT_EQ(leak.attribute_defaults.at(0).type, AttributeType::kInt);
  EXPECT_EQ(leak.nodes[0].FindAttribute("alpha")->ref_attr_name, "slope");
}

TEST(Onnx, KeepsSubgraphsFunctionsAndWhatItDoesNotInterpret) {
  const Model model = Parse(Fixture("structure.onnx"));
  ExpectStructure(model);
  ExpectStructure(Parse(EncodedText(EncodeModel(model))));
}

TEST(Onnx, ReadsFieldsInAnyOrder) {
  const StoredTensor expected = Counting("w", {500, 1});
  const std::string data = Delimited(9, std::string(AsText(expected.data.bytes())));
  for (const std::string& fields :
       {data + Number(2, 1) + Number(1, 500) + Number(1, 1), Number(2, 1) + Number(1, 500) + data + Number(1, 1)}) {
    EXPECT_EQ(Parse(WithTensor(fields)).graph.initializers[0].Values(), expected.data);
  }
  EXPECT_THAT(FailureOf([&] { return Parse(WithTensor(Number(2, 1) + Number(1, 500) + data + Number(1, 2))); }),
              Says("INVALID_MODEL", "\"w\""));
}

TEST(Onnx, SpellsTheDefaultDomainOneWayAndInfersAttributeTypes) {
  const Model model = Parse(WithGraph(Delimited(1, Delimited(7, "ai.onnx") + Delimited(5, Number(8, 4)))));
  EXPECT_EQ(model.graph.nodes[0].domain, "");
  EXPECT_EQ(model.graph.nodes[0].attributes[0].type, AttributeType::kInts);
}

TEST(Onnx, ReadsExternalDataAndWritesItInside) {
  const Model model = Parse(EncodedText(EncodeModel(ReadModelFile("tests/fixtures/formats/external.onnx"))));
  EXPECT_EQ(model.graph.initializers[0].Values(), Counting("", {6}).data);
  EXPECT_EQ(model.graph.initializers[1].Values(), Counting("", {4}).data);
  EXPECT_THAT(model.graph.nodes[0].attributes[0].tensors[0].Values().ToInts(), ElementsAre(7, 8));
}

TEST(Onnx, NamesMissingAndShortExternalData) {
  Model model = Parse(Fixture("external.onnx"));
  EXPECT_THAT(ExternalLocations(model), ElementsAre("external.data"));
  EXPECT_THAT(FailureOf([&] { return model.graph.initializers[0].Values(); }), Says("NOT_FOUND", "external.data"));
  const auto decoder = ExternalDataDecoderFor(model, "external.data");
  decoder->Write(AsBytes(Fixture("external.data").substr(0, 30)));
  EXPECT_THAT(FailureOf([&] { decoder->Finish(); }), Says("INVALID_MODEL", "the tensor \"b\" needs 8"));
}

TEST(Onnx, KeepsExternalDataInsideTheFolder) {
  for (const char* location :
       {"", "../x", "a/../../x", "/x", "\\\\host\\x", "..\\x", "c:x", "https://example.com/x", ".\t./x"}) {
    EXPECT_THAT(FailureOf([&] { return Parse(WithExternalTensor(location)); }), Says("INVALID_MODEL", "folder"))
        << location;
  }
  for (const char* location : {"x", "./x", "weights/a..b"}) EXPECT_NO_THROW(Parse(WithExternalTensor(location)));
  for (const char* offset : {"-1", "1x", "", "99999999999999999999"}) {
    EXPECT_THAT(FailureOf([&] { return Parse(WithExternalTensor("x", offset)); }), Says("INVALID_MODEL", "offset"));
  }
}

TEST(Onnx, RefusesEveryTruncation) {
  const std::string file = FileText("tests/fixtures/ort/mlp/eval_model.onnx");
  for (size_t size = 0; size < file.size(); ++size) {
    ASSERT_THAT(FailureOf([&] { return Parse(file.substr(0, size)); }), Says("INVALID_MODEL")) << size;
    ASSERT_THAT(FailureOf([&] { return DecodeInChunks<ModelDecoder>(file.substr(0, size), 50); }),
                Says("INVALID_MODEL"));
  }
  EXPECT_THAT(FailureOf([&] { return Parse(file.substr(0, 200)); }), Says("INVALID_MODEL", "cut short"));
}

TEST(Onnx, RefusesWhatIsPastALimitBeforeAllocating) {
  ResetPeakBufferBytes();
  const auto failure = [](const std::string& file) { return FailureOf([&] { return Parse(file); }); };
  EXPECT_THAT(failure(WithTensor(Number(1, 1 << 28) + Number(2, 1))), Says("INVALID_MODEL", "has 0 bytes"));
  EXPECT_THAT(failure(WithTensor(Number(1, 1LL << 32) + Number(1, 1LL << 32) + Number(2, 1))),
              Says("UNSUPPORTED", "\"w\""));
  EXPECT_THAT(failure(WithTensor(Number(1, -1) + Number(2, 1))), Says("INVALID_MODEL", "[-1]"));
  EXPECT_THAT(failure(WithTensor(Delimited(1, std::string(9, '\1')))), Says("UNSUPPORTED", "rank"));
  EXPECT_THAT(FailureOf([] { ModelDecoder(limits::kFileBytes + 1); }), Says("UNSUPPORTED", "limit"));

  std::string nested;
  for (int depth = 0; depth <= limits::kNesting; ++depth) nested = Delimited(1, Delimited(5, Delimited(6, nested)));
  EXPECT_THAT(failure(WithGraph(nested)), Says("UNSUPPORTED", "nested"));
  std::string nodes;
  for (int count = 0; count <= limits::kModelNodes; ++count) nodes += {'\x0a', '\0'};
  EXPECT_THAT(failure(WithGraph(nodes)), Says("UNSUPPORTED", "nodes"));
  EXPECT_EQ(PeakBufferBytes(), BufferBytes());
}

TEST(Onnx, StreamsWithoutASecondCopy) {
  Model model = {.opsets = {{"", 17}}};
  model.graph.initializers = {Counting("w", {1 << 20})};
  Encoder encoder = EncodeModel(model);
  ResetPeakBufferBytes();
  const int64_t before = BufferBytes();
  ModelDecoder decoder;
  std::vector<std::byte> chunk(1000);
  decoder.Write({chunk.data(), encoder.Read(chunk)});
  EXPECT_EQ(BufferBytes() - before, 4 << 20);
  while (const size_t size = encoder.Read(chunk)) decoder.Write({chunk.data(), size});
  EXPECT_EQ(decoder.Finish().graph.initializers[0].data, model.graph.initializers[0].data);
  EXPECT_EQ(PeakBufferBytes() - before, 4 << 20);
}

}  // namespace
}  // namespace ontrain::onnx
