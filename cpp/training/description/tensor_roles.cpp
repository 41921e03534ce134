#include "training/description/tensor_roles.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "lowering/analysis.h"
#include "lowering/traits.h"
#include "training/description/classifier.h"
#include "training/description/formulas.h"
#include "training/description/weight_rules.h"
#include "training/model/names.h"

namespace ontrain::training {
namespace {

using enum TensorRole;
using Uses = std::unordered_map<std::string, lowering::Use>;

// Each lists names, one to a line.
constexpr const char* kWeightsKey = "ontrain.weights";
constexpr const char* kConstantsKey = "ontrain.constants";

Uses FindUsesWith(onnx::Model& model, const lowering::Registry& registry, const Names& also_wanted) {
  std::vector<onnx::ValueInfo>& outputs = model.graph.outputs;
  const size_t count = outputs.size();
  for (const std::string& name : also_wanted) outputs.emplace_back().name = name;
  Uses uses = lowering::FindUses(model, registry);
  outputs.resize(count);
  return uses;
}

// What the file says itself: in our metadata, or in that of PyTorch's dynamo exporter.
std::unordered_map<std::string, Verdict> DeclaredRoles(const onnx::Model& model, const onnx::GraphIndex& index) {
  std::unordered_map<std::string, Verdict> declared;
  for (const onnx::Metadata& entry : model.metadata) {
    if (entry.key != kWeightsKey && entry.key != kConstantsKey) continue;
    for (std::string_view rest = entry.value; !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find('\n'));
      declared[std::string(name)] = {entry.key == kWeightsKey, "the file says so"};
      rest.remove_prefix(std::min(name.size() + 1, rest.size()));
    }
  }
  for (const onnx::ValueInfo& value : model.graph.value_info) {
    const auto has = [&](const char* text) { return value.other_fields.find(text) != std::string::npos; };
    if (has("InputSpec") && has("BUFFER"))
      declared.try_emplace(value.name, Verdict{false, "PyTorch marked it as a buffer"});
    // Fixed bases and filters are often parameters without a gradient, which the file does not tell from others.
    const StoredTensor* stored = has("InputSpec") && has("PARAMETER") ? index.Constant(value.name) : nullptr;
    if (stored != nullptr && CoreTypeOf(stored->type) == DataType::kFloat32 && !HasSinusoids(stored->data) &&
        !IsFilterbank(stored->data)) {
      declared.try_emplace(value.name, Verdict{true, "PyTorch marked it as a parameter"});
    }
  }
  return declared;
}

void FindModules(FileTensor& tensor, const onnx::GraphIndex& index) {
  constexpr size_t kModules = 64;
  std::vector<onnx::Reader> consumers = lowering::ConsumersOf(tensor.name, index);
  std::stable_sort(consumers.begin(), consumers.end(),
                   [](const onnx::Reader& a, const onnx::Reader& b) { return a.position < b.position; });
  for (const onnx::Reader& reader : consumers) {
    if (lowering::RoleOf(reader) == lowering::Role::kShapeOnly) continue;
    tensor.last_position = reader.position;
    if (tensor.modules.size() == kModules) continue;
    std::string module = ModuleOf(*reader.node);
    if (!module.empty() && !Contains(tensor.modules, module)) tensor.modules.push_back(std::move(module));
  }
  if (tensor.modules.empty()) tensor.modules.push_back(ModuleInName(tensor.name));
  tensor.module = tensor.modules[0];
}

// The role that the operators alone give it. None if it may be a weight.
std::optional<std::pair<TensorRole, const char*>> EvidentRole(const TensorPlace& place, const lowering::Use* use) {
  if (place.is_quantized) return {{kQuantized, "it holds the values, scales or zero points of a quantized layer"}};
  if (use == nullptr) return {{kConstant, "no output needs it"}};
  if (use->constant) return {{kConstant, "it decides a shape or a branch"}};
  if (use->statistic) return {{kStatistic, "it is a running average of BatchNorm"}};
  if (!use->gradient) return {{kConstant, "no gradient reaches it"}};
  return {};
}

}  // namespace

std::vector<FileTensor> DescribeTensors(onnx::Model& model, const Survey& survey, const lowering::Registry& registry,
                                        const Names& also_wanted) {
  Names wanted = ScoresBehindDecisions(model.graph);
  wanted.insert(wanted.end(), also_wanted.begin(), also_wanted.end());
  const Uses uses = FindUsesWith(model, registry, wanted);
  const std::optional<onnx::GraphIndex> with_calls =
      model.functions.empty() ? std::nullopt : std::optional(onnx::GraphIndex(model.graph));

  std::vector<FileTensor> tensors;
  std::vector<Candidate> candidates;
  std::vector<size_t> undecided;
  NameSet seen;
  for (onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graph)) {
      TensorPlace place(survey, constant.name, constant.tensor);
      const bool is_float = CoreTypeOf(constant.tensor.type) == DataType::kFloat32;
      if ((!is_float && !place.is_quantized) || !seen.insert(constant.name).second) continue;
      const auto found = uses.find(constant.name);
      const lowering::Use* use = found != uses.end() ? &found->second : nullptr;
      FileTensor& tensor = tensors.emplace_back();
      tensor.name = constant.name;
      tensor.dims = constant.tensor.dims;
      tensor.data = constant.tensor.data;
      tensor.can_train = is_float && use != nullptr && use->gradient && !use->constant && !use->statistic &&
                         ElementCount(tensor.dims) > 0;
      tensor.is_bias_or_norm = place.is_bias_or_norm;
      FindModules(tensor, with_calls ? *with_calls : survey.index());
      if (const auto evident = EvidentRole(place, use); evident || !tensor.can_train) {
        std::tie(tensor.role, tensor.reason) = evident.value_or(std::pair(kConstant, "it is empty"));
      } else {
        undecided.push_back(tensors.size() - 1);
        candidates.push_back({constant, std::move(place), NameHints(constant.name)});
      }
    }
  }

  const std::vector<Verdict> verdicts = JudgeTensors(model, survey, candidates);
  const auto declared = DeclaredRoles(model, survey.index());
  for (size_t i = 0; i < undecided.size(); ++i) {
    FileTensor& tensor = tensors[undecided[i]];
    const auto found = declared.find(tensor.name);
    const Verdict& verdict = found != declared.end() ? found->second : verdicts[i];
    tensor.role = verdict.is_weight ? kWeight : kConstant;
    tensor.reason = verdict.reason;
    tensor.is_doubtful = verdict.is_doubtful;
  }
  return tensors;
}

void RecordRoles(const std::vector<TensorInfo>& tensors, onnx::Model& model) {
  std::erase_if(model.metadata,
                [](const auto& entry) { return entry.key == kWeightsKey || entry.key == kConstantsKey; });
  onnx::Metadata weights{kWeightsKey, ""};
  onnx::Metadata constants{kConstantsKey, ""};
  const onnx::GraphIndex index(model.graph);
  for (const TensorInfo& tensor : tensors) {
    const bool is_weight = tensor.role == kWeight || tensor.trainable;
    if ((!is_weight && tensor.role != kConstant) || index.Constant(tensor.name) == nullptr) continue;
    std::string& list = (is_weight ? weights : constants).value;
    list += (list.empty() ? "" : "\n") + tensor.name;
  }
  model.metadata.insert(model.metadata.end(), {std::move(weights), std::move(constants)});
}

}  // namespace ontrain::training
