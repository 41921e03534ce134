#include "training/model/choose_edits.h"

#include <algorithm>

#include "base/error.h"
#include "lowering/analysis.h"
#include "training/lora_adapter.h"
#include "training/state/training_state.h"

namespace ontrain::training {

std::optional<HeadOptions> ChooseHead(const TrainingOptions& options) {
  std::optional<HeadOptions> saved;
  if (options.adapter) saved = options.adapter->layers().head;
  if (options.checkpoint_state && !saved) saved = options.checkpoint_state->contents().added.head;
  if (!options.head || !saved) return options.head ? options.head : saved;
  HeadOptions head = *options.head;
  if (head.from.empty()) head.from = saved->from;
  if (head.pool == Pooling::kDefault) head.pool = saved->pool;
  return head;
}

std::vector<LoraLayer> ChooseLora(const onnx::Model& model, const TrainingOptions& options) {
  std::vector<LoraSettings> saved;
  if (options.checkpoint_state) saved = options.checkpoint_state->contents().added.lora;
  if (options.adapter) saved = options.adapter->layers().lora;
  if (!options.lora && saved.empty()) return {};
  const std::vector<LinearLayer> linear = FindLinearLayers(model.graph);
  std::vector<LoraLayer> layers =
      options.lora ? ChooseLoraLayers(linear, *options.lora) : MatchLoraLayers(linear, saved);
  const NameSource names(model.graph);
  for (const LoraLayer& layer : layers) {
    if (!names.Has(layer.settings.a_name()) && !names.Has(layer.settings.b_name())) continue;
    Fail(ErrorCode::kInvalidArgument, "The model has the LoRA weights \"", layer.settings.a_name(),
         "\" already. Train them with trainable: [\"lora_A\", \"lora_B\"], or start from a merged export.");
  }
  return layers;
}

void MakeRoomForHead(onnx::Model& model) {
  if (Contains(NamesOf(model.graph.inputs), kHeadOutput)) {
    Fail(ErrorCode::kUnsupported, "The model has an input called \"", kHeadOutput, "\", which is the head's output.");
  }
  NameSource names(model.graph);
  Renames renames;
  for (const char* name : {kHeadWeight, kHeadBias}) {
    if (names.Has(name)) renames.emplace(name, names.Take(Text("base_", name)));
  }
  Rename(model.graph, renames);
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
