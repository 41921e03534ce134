#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backend/host.h"
#include "base/error.h"
#include "graph/graph.h"
#include "lowering/lower.h"
#include "lowering/traits.h"
#include "training/description/classifier.h"
#include "training/model/head.h"

namespace ontrain::training {
namespace {

struct Probed {
  Shape shape;
  bool is_float = true;
  std::optional<Shape> mask;
};

// Files rarely declare the shapes of inner values, so lower the model, which runs nothing. The first output comes
// along, since it fails at sizes that the model was not made for.
Probed Probe(const onnx::Model& model, const lowering::Registry& registry, const Names& wanted, const Feeds& feeds,
             const std::string& mask) {
  Graph graph(backend::EvaluateOnHost);
  lowering::Bindings bindings;
  int slot = 0;
  Probed probed;
  for (const auto& [name, feed] : feeds) {
    bindings.emplace(name, graph.Feed(slot++, feed));
    if (name == mask) probed.mask = feed.shape();
  }
  const auto bind = [&](const std::string& name, const StoredTensor& tensor) {
    if (!tensor.data.has_data() && CoreTypeOf(tensor.type) == DataType::kFloat32) {
      bindings.emplace(name, graph.Input(slot++, DataType::kFloat32, tensor.dims));
    }
  };
  for (const onnx::Graph* inner : AllGraphs(model.graph)) {
    for (const StoredTensor& tensor : inner->initializers) bind(tensor.name, tensor);
    for (const onnx::Node& node : inner->nodes) {
      if (const StoredTensor* tensor = TensorOfConstant(node)) bind(node.outputs[0], *tensor);
    }
  }
  lowering::Options options;
  options.registry = &registry;
  const Value value = lowering::Lower(graph, model, bindings, wanted, options).values[0];
  probed.shape = value.shape();
  probed.is_float = value.is_float();
  return probed;
}

std::optional<Probed> Declared(const onnx::Graph& graph, const std::string& name) {
  for (const auto* values : {&graph.outputs, &graph.value_info, &graph.inputs}) {
    for (const onnx::ValueInfo& value : *values) {
      if (value.name != name || !value.dims) continue;
      Probed declared;
      for (const onnx::Dimension& dim : *value.dims) declared.shape.push_back(dim.size);
      return declared;
    }
  }
  return {};
}

// The number of channels that the model's first layer takes, or 0.
int64_t FirstChannels(const Survey& survey) {
  const std::vector<onnx::Node>& nodes = survey.graph().nodes;
  const auto first = std::find_if(nodes.begin(), nodes.end(), IsProduct);
  return first != nodes.end() ? LayoutForReader(survey, InputOf(*first, 0)).value_or(FeatureLayout()).count : 0;
}

// At trial sizes for the free axes. A free channel axis must have the size that the first layer takes.
std::optional<Probed> FindShape(const onnx::Model& model, const lowering::Registry& registry, const ModelInputs& inputs,
                                const HeadOptions& head, int64_t channels, std::string& trouble) {
  constexpr std::array kSizes = {8, 224, 32, 4, 16000};
  std::vector<int> channel_axes = {0};
  if (const auto* lead = inputs.Lead(); lead != nullptr && lead->dims && lead->dims->size() > 1 && channels > 0) {
    for (const int axis : {1, static_cast<int>(lead->dims->size()) - 1}) {
      if ((*lead->dims)[axis].size < 0 && !IsInteger(lead->type) && axis != channel_axes.back())
        channel_axes.push_back(axis);
    }
  }
  for (const Names& wanted : {Names{head.from, MainOutput(model.graph)}, Names{head.from}}) {
    for (const int size : kSizes) {
      for (const int axis : channel_axes) {
        try {
          return Probe(model, registry, wanted, inputs.Placeholders(size, axis, axis > 0 ? channels : 0), head.mask);
        } catch (const Error& error) {
          if (error.code() == ErrorCode::kOutOfMemory) throw;
          trouble = error.what();
        }
      }
    }
  }
  return {};
}

// The scale and zero point with which a layer reads an integer value.
Names QuantizationOf(const Survey& survey, const std::string& value) {
  for (const onnx::Reader& reader : survey.index().Readers(value)) {
    if (reader.input != 0 || lowering::RoleOf(*reader.node, 1) != lowering::Role::kQuantized) continue;
    return {InputOf(*reader.node, 1), InputOf(*reader.node, 2)};
  }
  return {};
}

// Each sign counts only if those before it leave both axes possible.
void ChooseAxis(HeadLayout& head, const Shape& shape, int64_t trained_features,
                const std::optional<FeatureLayout>& reader, const std::optional<FeatureLayout>& producer) {
  const auto by_size = [&](int64_t count) {
    const bool tells = count > 0 && (shape[1] == count) != (shape.back() == count);
    return tells ? std::optional(shape[1] == count) : std::nullopt;
  };
  std::optional<bool> first = head.settings.axis ? std::optional(*head.settings.axis == 1) : by_size(trained_features);
  if (!first && reader) first = reader->channels_first;
  if (!first && producer) first = by_size(producer->count);
  if (!first && by_size(1)) first = shape[1] != 1;
  if (!first && producer && (shape[1] == shape.back() || shape.back() < 0)) first = producer->channels_first;
  head.channels_first = first.value_or(head.rank > 3);
  head.is_axis_doubtful = !first && head.rank > 3;
}

void CheckPooling(const HeadLayout& head, int64_t opset, const char* option) {
  constexpr int64_t kCumSumOpset = 11;
  if (head.settings.type == HeadType::kSpan && head.rank != 3) {
    Fail(ErrorCode::kInvalidArgument, "A span head needs features for each position of a sequence, but \"",
         head.settings.from, "\" has ", head.rank, " axes. Name such features in head.from.");
  }
  if (head.settings.pool != Pooling::kFirst && head.settings.pool != Pooling::kLast) return;
  if (head.rank > 3) {
    Fail(ErrorCode::kInvalidArgument, "\"", head.settings.from, "\" is an image, which has no first or last token. ",
         "Use ", option, ".pool \"mean\"", head.settings.classes > 0 ? " or \"none\"." : ".");
  }
  if (head.masked && opset < kCumSumOpset) {
    Fail(ErrorCode::kUnsupported, "Pooling the first or last unmasked token needs opset ", kCumSumOpset,
         ". Export the model with a newer one, or use ", option, ".pool \"mean\".");
  }
}

// Without a shape from a trial: what the file declares, or else what the layers around the value take and give.
Probed ShapeByLayers(const onnx::Model& model, HeadLayout& head, const std::optional<FeatureLayout>& layer,
                     const std::string& trouble, const char* option) {
  if (const std::optional<Probed> declared = Declared(model.graph, head.settings.from)) return *declared;
  const std::optional<Probed> output = Declared(model.graph, MainOutput(model.graph));
  head.flattens = head.settings.pool != Pooling::kNone;
  if (!layer || layer->count == 0 || (!head.flattens && !output)) {
    Fail(
        ErrorCode::kUnsupported, "The ", option, " needs the shape of \"", head.settings.from,
        "\", which the model neither declares nor gives at trial input sizes. Export it with fixed image sizes, or run "
        "ONNX's shape inference on it. The last trial said: ",
        trouble);
  }
  return {Shape(head.flattens ? 3 : output->shape.size(), -1)};
}

}  // namespace

HeadLayout LayOutHead(const Survey& survey, const lowering::Registry& registry, const ModelInputs& inputs,
                      HeadOptions options, const Tensor* trained, const char* option) {
  const onnx::Model& model = survey.model();
  if (options.mask.empty()) {
    const bool is_decoded = NeededNames(model.graph, {options.from}).contains(kDecoderTokens);
    options.mask = is_decoded ? kDecoderMask : inputs.MaskName();
  }
  HeadLayout head{.settings = std::move(options), .batch_symbol = inputs.BatchDimension().symbol};
  const std::string& from = head.settings.from;
  const std::optional<FeatureLayout> reader = LayoutForReader(survey, from);
  const std::optional<FeatureLayout> producer = LayoutFromProducer(survey, from);
  const std::optional<FeatureLayout>& layer = reader && reader->count > 0 ? reader : producer;

  std::string trouble;
  const std::optional<Probed> tried = FindShape(model, registry, inputs, head.settings, FirstChannels(survey), trouble);
  const Probed probed = tried ? *tried : ShapeByLayers(model, head, layer, trouble, option);
  const Shape& shape = probed.shape;
  head.rank = static_cast<int>(shape.size());
  if (head.rank > 2)
    ChooseAxis(head, shape, trained != nullptr && trained->rank() == 2 ? trained->shape()[1] : 0, reader, producer);
  if (head.rank >= 2) head.features = head.channels_first ? shape[1] : shape.back();
  // A flattened image has another size at each trial.
  if (head.rank >= 2 && layer && layer->count > 0 &&
      (head.features < 0 || (head.rank == 2 && reader && reader->count > 0))) {
    head.features = layer->count;
  }
  if (!probed.is_float) head.quantization = QuantizationOf(survey, from);
  if ((!probed.is_float && head.quantization.empty()) || head.features < 1) {
    Fail(ErrorCode::kInvalidArgument, "The ", option, " cannot read \"", from,
         "\", which is not a float tensor with a batch axis and a known number of features. Name one in ", option,
         ".from.");
  }

  if (head.rank == 3) {
    const int64_t batch = inputs.FixedBatchSize().value_or(2);
    head.time_major = tried && !head.channels_first && shape[0] != batch && shape[1] == batch;
    const Shape positions =
        head.time_major ? Shape{shape[1], shape[0]} : Shape{shape[0], shape[head.channels_first ? 2 : 1]};
    head.masked = probed.mask == positions;
  }
  // Saved heads name only a mask that matters.
  if (!head.masked && inputs.Find(kAttentionMask) == nullptr) head.settings.mask = kAttentionMask;
  CheckPooling(head, model.OpsetVersion().value_or(0), option);
  for (const ParameterInfo& parameter : ParametersOfHead(head.settings, head.features)) {
    ByteCount(DataType::kFloat32, parameter.dims);
  }
  return head;
}

EmbeddingLayout LayOutEmbedding(const Survey& survey, const lowering::Registry& registry, const ModelInputs& inputs,
                                const EmbeddingOptions& options) {
  const HeadOptions place{.from = options.from, .pool = options.pool, .axis = options.axis};
  return {options, LayOutHead(survey, registry, inputs, place, nullptr, "embedding")};
}

}  // namespace ontrain::training
