#include "training/front_ends/choose_edits.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "lowering/analysis.h"
#include "training/description/classifier.h"
#include "training/description/input_roles.h"
#include "training/lora_adapter.h"

namespace ontrain::training {
namespace {

const std::optional<HeadOptions>& EarlierHead(const TrainingOptions& options, const AddedLayers& saved) {
  return options.adapter && options.adapter->layers().head ? options.adapter->layers().head : saved.head;
}

// What "all-linear" leaves alone: matrices that were not learned, and the classifier's.
NameSet SparedByLora(const Survey& survey, const std::vector<FileTensor>& tensors) {
  NameSet spared = {FindFeatures(survey).classifier};
  for (const FileTensor& tensor : tensors) {
    if (tensor.role == TensorRole::kConstant && tensor.can_train) spared.insert(tensor.name);
  }
  return spared;
}

std::vector<LoraLayer> FillInLora(const std::vector<LinearLayer>& linear, const LoraOptions& lora,
                                  const NameSet& spared, const std::vector<LoraSettings>& saved) {
  if (saved.empty()) return ChooseLoraLayers(linear, lora, spared);
  const std::vector<LoraLayer> earlier = MatchLoraLayers(linear, saved);
  std::vector<LoraLayer> layers = lora.open.targets ? earlier : ChooseLoraLayers(linear, lora, spared, earlier);
  for (LoraLayer& layer : layers) {
    const std::string& module = layer.settings.module;
    const auto same = std::find_if(earlier.begin(), earlier.end(),
                                   [&](const auto& other) { return other.settings.module == module; });
    // A layer that is new follows the first of the saved ones.
    const LoraSettings& guide = (same != earlier.end() ? *same : earlier.front()).settings;
    layer.settings = {module, lora.open.rank ? guide.rank : lora.rank, lora.alpha.value_or(guide.alpha),
                      lora.open.dropout ? guide.dropout : lora.dropout};
  }
  return layers;
}

template <typename Options>
void FillInPlace(Options& options, const Options& earlier) {
  if (options.from.empty()) options.from = earlier.from;
  if (!options.axis) options.axis = earlier.axis;
  if (options.pool == Pooling::kDefault || options.pool == ResolvedPooling(earlier.pool)) options.pool = earlier.pool;
}

template <typename Options>
const std::string& Place(const Survey& survey, Options& options, const char* option, Names& warnings) {
  if (options.from.empty()) {
    FeatureChoice features = FindFeatures(survey, option);
    options.from = std::move(features.value);
    if (options.pool == Pooling::kDefault) options.pool = features.pool;
    if (!features.doubt.empty()) warnings.push_back(std::move(features.doubt));
  }
  RequireValue(survey.model().graph, options.from, Text(option, ".from"));
  return options.from;
}

HeadInfo Describe(const HeadLayout& layout, const char* option, Names& warnings) {
  const HeadOptions& place = layout.settings;
  if (layout.is_axis_doubtful) {
    warnings.push_back(Text("The ", option, " takes the ", layout.channels_first ? "second" : "last", " axis of \"",
                            place.from, "\" for its ", layout.features, " features, but no layer shows ",
                            "which axis holds them. Say so in ", option, ".axis: 1 or -1."));
  }
  const Pooling pool = layout.rank > 2 ? ResolvedPooling(place.pool) : Pooling::kNone;
  return {place.from, pool, layout.features, layout.channels_first ? 1 : -1};
}

}  // namespace

std::optional<HeadOptions> ChooseHead(const TrainingOptions& options, const AddedLayers& saved) {
  const std::optional<HeadOptions>& earlier = EarlierHead(options, saved);
  if (!options.head) return earlier;
  HeadOptions head = *options.head;
  if (!head.class_names.empty()) head.classes = std::ssize(head.class_names);
  if (head.type == HeadType::kSpan) {
    head.classes = 2;
    head.pool = Pooling::kNone;
  }
  if (earlier) {
    FillInPlace(head, *earlier);
    if (head.mask.empty()) head.mask = earlier->mask;
    if (!head.hidden) head.hidden = earlier->hidden;
    if (!head.dropout) head.dropout = earlier->dropout;
    if (head.class_names.empty() && head.classes == earlier->classes) head.class_names = earlier->class_names;
    if (head.class_names.empty() && head.classes > earlier->classes && !earlier->class_names.empty()) {
      Fail(ErrorCode::kInvalidCheckpoint, "The saved head's classes have names, so list those and the new ones in ",
           "head.classes: ", Quoted(earlier->class_names), ".");
    }
  }
  if (head.hidden == Shape()) head.hidden.reset();
  return head;
}

std::optional<EmbeddingOptions> ChooseEmbedding(const TrainingOptions& options, const AddedLayers& saved) {
  const std::optional<EmbeddingOptions>& earlier =
      options.adapter && options.adapter->layers().embedding ? options.adapter->layers().embedding : saved.embedding;
  if (!options.embedding || !earlier) return options.embedding ? options.embedding : earlier;
  EmbeddingOptions embedding = *options.embedding;
  FillInPlace(embedding, *earlier);
  if (!embedding.normalize) embedding.normalize = earlier->normalize;
  return embedding;
}

EmbeddingLayout FitEmbedding(const Survey& survey, const EmbeddingOptions& embedding, const TrainingOptions& options,
                             ModelDescription& description) {
  EmbeddingLayout layout =
      LayOutEmbedding(survey, *options.registry, DescribeInputs(survey, options.inputs), embedding);
  description.embedding = Describe(layout.features, "embedding", description.warnings);
  return layout;
}

HeadLayout FitHead(const Survey& survey, const HeadOptions& head, const TrainingOptions& options,
                   const Weights<Tensor>& saved, ModelDescription& description) {
  const std::string first = ParametersOfHead(head, 0)[0].name;
  const Tensor* trained = options.adapter ? FindTensor(options.adapter->tensors(), first) : nullptr;
  if (saved.added.head && saved.tensors.contains(first)) trained = &saved.tensors.at(first).value;
  HeadLayout layout = LayOutHead(survey, *options.registry, DescribeInputs(survey, options.inputs), head, trained);
  description.head = Describe(layout, "head", description.warnings);
  // Features that are one vector already are not pooled, so that setting contradicts nothing.
  if (const auto& earlier = EarlierHead(options, saved.added); earlier && layout.rank == 2)
    layout.settings.pool = earlier->pool;
  if (options.adapter)
    AddedLayers{layout.settings, {}}.RequireContinues({options.adapter->layers().head, {}}, "adapter");
  return layout;
}

std::vector<LoraLayer> ChooseLora(const Survey& survey, const std::vector<FileTensor>& tensors,
                                  const TrainingOptions& options, const AddedLayers& saved) {
  const onnx::Model& model = survey.model();
  const std::vector<LoraSettings>& earlier = options.adapter ? options.adapter->layers().lora : saved.lora;
  if (!options.lora && earlier.empty()) return {};
  const std::vector<LinearLayer> linear = FindLinearLayers(model.graph);
  std::vector<LoraLayer> layers = options.lora
                                      ? FillInLora(linear, *options.lora, SparedByLora(survey, tensors), earlier)
                                      : MatchLoraLayers(linear, earlier);
  const onnx::NameSource names(model.graph);
  for (const LoraLayer& layer : layers) {
    if (!names.Has(layer.settings.a_name()) && !names.Has(layer.settings.b_name())) continue;
    Fail(ErrorCode::kInvalidArgument, "The model has the LoRA weights \"", layer.settings.a_name(),
         "\" already. Train them with trainable: [\"lora_A\", \"lora_B\"], or start from a merged export.");
  }
  return layers;
}

std::vector<ReplacedLayer> ChooseReplaced(const onnx::Model& model, const TrainingOptions& options,
                                          const AddedLayers& saved, const std::vector<LoraLayer>& lora) {
  const std::vector<ReplacementSettings>& earlier = (options.adapter ? options.adapter->layers() : saved).replaced;
  if (earlier.empty()) return {};
  return MatchReplacedLayers(FindLinearLayers(model.graph), earlier, lora);
}

void FreeNames(onnx::Model& model, const AddedLayers& added) {
  for (const std::string& name : added.Outputs()) {
    if (!Contains(NamesOf(model.graph.inputs), name)) continue;
    Fail(ErrorCode::kUnsupported, "The model has an input called \"", name, "\", which is the ",
         name == kEmbeddingOutput ? "embedding" : "head", "'s output.");
  }
  if (!added.head) return;
  onnx::NameSource names(model.graph);
  onnx::Renames renames;
  for (const ParameterInfo& parameter : ParametersOfHead(*added.head, 0)) {
    if (names.Has(parameter.name)) renames.emplace(parameter.name, names.Take("base_" + parameter.name));
  }
  Rename(model.graph, renames);
}

Names PlaceOnTop(const Survey& survey, AddedLayers& added, Names& warnings) {
  Names sources;
  if (added.head) sources.push_back(Place(survey, *added.head, "head", warnings));
  if (added.embedding) sources.push_back(Place(survey, *added.embedding, "embedding", warnings));
  return sources;
}

void RefuseBlockers(const onnx::Model& model, const lowering::Registry& registry, const Names& wanted) {
  if (lowering::FindBlockers(model, registry, wanted).empty()) return;
  constexpr size_t kListed = 1000;
  const std::vector<lowering::Blocker> blockers = lowering::FindBlockers(model, registry);
  std::string list;
  for (size_t i = 0; i < std::min(blockers.size(), kListed); ++i) {
    list += Text("\n- ", blockers[i].op, " \"", blockers[i].node, "\": ", blockers[i].reason);
  }
  if (blockers.size() > kListed) list += Text("\n- and ", blockers.size() - kListed, " more, which inspect() lists");
  Fail(ErrorCode::kUnsupported, "The model cannot run here:", list,
       "\nExport it without these, or supply operators with `customOps`.");
}

}  // namespace ontrain::training
