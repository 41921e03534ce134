#include "training/model/encoder_decoder.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "onnx/graph_index.h"
#include "onnx/inline_functions.h"
#include "training/description/formulas.h"
#include "training/model/inputs.h"
#include "training/model/names.h"
#include "training/model/unmerge.h"

namespace ontrain {
namespace {

constexpr const char* kStates = "encoder_hidden_states";
constexpr std::string_view kOfEncoder = "encoder_";
// The key of the metadata that names the value between the halves.
constexpr const char* kSeam = "ontrain.encoder_output";

template <typename T>
void Prepend(std::vector<T>& to, std::vector<T>& from) {
  to.insert(to.begin(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

void CheckHalves(const onnx::Model& encoder, const onnx::Model& decoder) {
  const Names inputs = NamesOf(decoder.graph.inputs);
  const auto is_past = [](const std::string& name) { return name.starts_with("past"); };
  const bool needs_past = std::ranges::any_of(inputs, is_past) && !Contains(inputs, training::kUseCacheBranch);
  if (!Contains(inputs, kStates) || !Contains(inputs, "input_ids") || needs_past) {
    Fail(ErrorCode::kInvalidModel, "`decoder` must take \"input_ids\" and \"", kStates,
         "\", and need no cache, but it has ", "the inputs ", Quoted(inputs),
         ". Give it Optimum's decoder_model.onnx or decoder_model_merged.onnx.");
  }
  if (encoder.graph.outputs.empty() || Contains(NamesOf(encoder.graph.inputs), kStates)) {
    Fail(ErrorCode::kInvalidModel, "`encoder` is no encoder. Give it Optimum's encoder_model.onnx.");
  }
  for (const auto& [domain, version] : encoder.opsets) {
    if (decoder.OpsetVersion(domain).value_or(version) == version) continue;
    Fail(ErrorCode::kInvalidModel, "The encoder has opset ", version, " and the decoder ",
         *decoder.OpsetVersion(domain), ". Export the two together.");
  }
  if (!encoder.functions.empty() && !decoder.functions.empty()) {
    Fail(ErrorCode::kUnsupported,
         "The encoder and the decoder both have functions that cannot be inlined. Export them ", "without functions.");
  }
}

// Optimum marks each weight of a merged decoder, as in "fc1.bias_merged_0".
void RestoreWeightNames(onnx::Graph& decoder) {
  constexpr std::string_view kMark = "_merged_";
  onnx::NameSource names(decoder);
  onnx::Renames renames;
  for (const StoredTensor& tensor : decoder.initializers) {
    const size_t at = tensor.name.find(kMark);
    if (at == std::string::npos) continue;
    renames.emplace(tensor.name, names.Take(std::string(tensor.name).erase(at, kMark.size() + 1)));
  }
  Rename(decoder, renames);
}

// The encoder is exported alone, so its names lack the path that it has in the whole model: "encoder", within the
// module that holds the decoder, such as BART's "model". Empty if all its layers have that path.
Names PathOfEncoder(const onnx::Graph& encoder, const onnx::Graph& decoder) {
  const onnx::GraphIndex index(encoder);
  const auto is_outside = [&](const onnx::Node& node) {
    const auto is_weight = [&](const std::string& input) {
      return index.Constant(input) != nullptr && index.Producer(input) == nullptr &&
             index.Constant(input)->dims.size() > 1;
    };
    return std::ranges::any_of(node.inputs, is_weight) &&
           training::ModuleOf(node).find("encoder.") == std::string::npos;
  };
  if (std::ranges::none_of(encoder.nodes, is_outside)) return {};
  for (const onnx::Graph* graph : AllGraphs(decoder)) {
    for (const onnx::Node& node : graph->nodes) {
      Names path;
      const std::string module = training::ModuleOf(node);
      for (const std::string_view part : training::PartsOf(module)) {
        path.emplace_back(part == "decoder" ? "encoder" : part);
        if (part == "decoder") return path;
      }
    }
  }
  return {"encoder"};
}

// Paths are written as "/model/encoder/fc" or as "model.encoder.fc".
std::string Within(const Names& path, std::string name) {
  for (const std::string& part : std::views::reverse(path)) {
    name.insert(0, name.starts_with('/') ? "/" + part : part + ".");
  }
  return name;
}

// Gives the encoder's values names that the decoder does not use, but for the matrices that the two share.
void RenameEncoder(onnx::Graph& encoder, const onnx::Graph& decoder) {
  const Names path = PathOfEncoder(encoder, decoder);
  onnx::Renames renames;
  for (const onnx::ValueInfo& input : training::FedInputs(encoder)) renames.emplace(input.name, input.name);
  std::erase_if(encoder.inputs, [&](const onnx::ValueInfo& input) { return !renames.contains(input.name); });
  std::erase_if(encoder.initializers, [&](const StoredTensor& own) {
    if (own.dims.size() != 2 || !own.data.has_data() || training::IsUniform(own.data)) return false;
    const auto twin = std::ranges::find_if(decoder.initializers, [&](const StoredTensor& other) {
      return other.type == own.type && other.dims == own.dims && other.data.has_data() && other.data == own.data;
    });
    return twin != decoder.initializers.end() && renames.emplace(own.name, twin->name).second;
  });

  onnx::NameSource names(decoder);
  const auto rename = [&](const std::string& name) {
    if (!name.empty() && !renames.contains(name)) renames.emplace(name, names.Take(Within(path, name)));
  };
  for (onnx::Graph* graph : AllGraphs(encoder)) {
    for (const StoredTensor& tensor : graph->initializers) rename(tensor.name);
    for (const onnx::ValueInfo& input : graph->inputs) rename(input.name);
    for (onnx::Node& node : graph->nodes) {
      for (const std::string& output : node.outputs) rename(output);
      if (!node.name.empty()) node.name = names.Take(Within(path, node.name));
    }
  }
  Rename(encoder, renames);
}

}  // namespace

onnx::Model JoinEncoderAndDecoder(onnx::Model encoder, onnx::Model decoder) {
  InlineFunctions(encoder);
  InlineFunctions(decoder);
  CheckHalves(encoder, decoder);
  onnx::Graph& graph = decoder.graph;
  const Names encoder_inputs = NamesOf(encoder.graph.inputs);
  onnx::Renames inputs;
  for (const char* name : {"input_ids", "attention_mask", "position_ids"}) {
    inputs.emplace(name, Text(training::kOfDecoder, name));
  }
  for (const std::string& name : encoder_inputs) inputs.emplace(Text(kOfEncoder, name), name);
  Rename(graph, inputs);
  RestoreWeightNames(graph);

  RenameEncoder(encoder.graph, graph);
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) {
    return input.name == kStates || Contains(encoder_inputs, input.name);
  });
  Rename(graph, {{kStates, encoder.graph.outputs[0].name}});
  decoder.metadata.push_back({kSeam, encoder.graph.outputs[0].name});
  graph.value_info.push_back(encoder.graph.outputs[0]);
  std::erase_if(encoder.graph.value_info,
                [&](const auto& value) { return value.name == graph.value_info.back().name; });
  Prepend(graph.inputs, encoder.graph.inputs);
  Prepend(graph.initializers, encoder.graph.initializers);
  Prepend(graph.nodes, encoder.graph.nodes);
  Prepend(graph.value_info, encoder.graph.value_info);
  Prepend(decoder.functions, encoder.functions);
  for (const onnx::Opset& opset : encoder.opsets) {
    if (!decoder.OpsetVersion(opset.domain)) decoder.opsets.push_back(opset);
  }
  decoder.ir_version = std::max(decoder.ir_version, encoder.ir_version);
  training::AllowNewInitializers(decoder);
  return decoder;
}

void KeepHalf(onnx::Model& joined, ModelHalf half) {
  onnx::Graph& graph = joined.graph;
  const std::string* name = onnx::FindMetadata(joined.metadata, kSeam);
  const auto found = std::ranges::find(graph.value_info, name != nullptr ? *name : "", &onnx::ValueInfo::name);
  if (name == nullptr || found == graph.value_info.end()) {
    Fail(ErrorCode::kInvalidArgument, "`half` needs a model that was given as { encoder, decoder }, and outputs that ",
         "depend on its encoder.");
  }
  const onnx::ValueInfo seam = std::move(*found);
  graph.value_info.erase(found);
  std::erase_if(joined.metadata, [](const onnx::Metadata& entry) { return entry.key == kSeam; });

  onnx::Renames renames = {{seam.name, half == ModelHalf::kEncoder ? "last_hidden_state" : kStates}};
  if (half == ModelHalf::kEncoder) {
    graph.outputs = {seam};
  } else {
    const NameSet of_encoder = NeededNames(graph, {seam.name});
    for (const onnx::ValueInfo& input : training::FedInputs(graph)) {
      const std::string_view prefix = training::kOfDecoder;
      if (input.name.starts_with(prefix)) renames.emplace(input.name, input.name.substr(prefix.size()));
      if (of_encoder.contains(input.name)) renames.emplace(input.name, Text(kOfEncoder, input.name));
    }
    std::erase_if(graph.nodes, [&](const onnx::Node& node) { return Contains(node.outputs, seam.name); });
    graph.inputs.push_back(seam);
  }
  Prune(graph);
  const NameSet needed = NeededNames(graph, NamesOf(graph.outputs));
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) { return !needed.contains(input.name); });
  Rename(graph, renames);
}

}  // namespace ontrain
