#include "training/description/loss_roles.h"

#include <algorithm>

#include "base/text.h"
#include "training/description/classifier.h"
#include "training/description/input_roles.h"
#include "training/description/output_scores.h"

namespace ontrain::training {
namespace {

// None if the file does not declare them.
std::vector<onnx::Dimension> DimsOfOutput(const onnx::Graph& graph, const std::string& name) {
  const auto output = std::ranges::find(graph.outputs, name, &onnx::ValueInfo::name);
  return output != graph.outputs.end() && output->dims ? *output->dims : std::vector<onnx::Dimension>();
}

}  // namespace

void DescribeLosses(const Survey& survey, std::vector<Loss>& losses, ModelDescription& description) {
  const onnx::Model& model = survey.model();
  for (Loss& loss : losses) {
    LossInfo& info = description.losses.emplace_back(LossInfo{loss.OutputIn(model), {}, loss.rule->couples_examples});
    if (loss.options.expression) info.output.clear();
    const std::vector<onnx::Dimension> dims = DimsOfOutput(model.graph, info.output);
    if (const auto layer = dims.size() > 3 ? LayoutFromProducer(survey, info.output) : std::nullopt) {
      loss.has_channels_last = !layer->channels_first && layer->count == dims.back().size;
    }
    if (!loss.rule->takes_logits()) continue;
    const OutputScores scores(survey, info.output);
    info.takes = loss.takes =
        loss.options.takes.value_or(scores.are_probabilities ? Scores::kProbabilities : Scores::kLogits);
    // The values inside a function cannot be read.
    if (loss.takes == Scores::kProbabilities && scores.unrounded != info.output &&
        onnx::NameSource(model.graph).Has(scores.unrounded)) {
      loss.unrounded_output = scores.unrounded;
    }
    if (loss.takes == Scores::kLogits && loss.rule->Has(TargetKind::kClasses, TargetKind::kLogits) &&
        !loss.options.axis && dims.size() == 2 && dims[1].size == 1) {
      description.warnings.push_back(Text("The output \"", info.output, "\" has one class, so the loss ",
                                          loss.rule->name, " is always 0. For one score, use bceWithLogits or mse."));
    }
    if (loss.options.takes || !scores.are_doubtful) continue;
    description.warnings.push_back(Text("The loss ", loss.rule->name, " takes \"", info.output,
                                        "\" for logits, but it is partly made of probabilities. Name the value to "
                                        "score in the loss's `output`, or say what it holds in `takes`."));
  }
}

Classifier DescribeClassifier(const Survey& survey, const std::vector<Loss>& losses, const std::string& usual) {
  for (const Loss& loss : losses) {
    if (!loss.rule->Has(TargetKind::kClasses, TargetKind::kBinary, TargetKind::kLogits)) continue;
    return {loss.OutputIn(survey.model()), loss.takes, loss.rule->targets == TargetKind::kBinary};
  }
  const Scores takes = OutputScores(survey, usual).are_probabilities ? Scores::kProbabilities : Scores::kLogits;
  return {usual, takes, RecordedClasses(survey.model()).is_multi_label};
}

std::vector<InputInfo> DescribeTargets(const onnx::Model& model, const ModelInputs& inputs, std::vector<Loss>& losses,
                                       const InputChoices& choices) {
  std::vector<InputInfo> targets;
  NameSet seen;
  for (Loss& loss : losses) {
    for (const std::string& name : loss.TargetNames()) {
      const std::optional<int64_t> chosen = choices.contains(name) ? choices.at(name).batch_axis : std::nullopt;
      std::optional<int> axis;
      if (loss.rule->has_target() && name == loss.options.target) {
        axis = BatchAxisOfTarget(model.graph, inputs, loss.OutputIn(model), chosen);
        loss.batch_axis = axis.value_or(0);
      } else if (chosen != InputOptions::kNoBatchAxis) {
        axis = static_cast<int>(chosen.value_or(0));
      }
      if (inputs.Find(name) == nullptr && seen.insert(name).second) targets.push_back({name, InputRole::kPlain, axis});
    }
  }
  return targets;
}

}  // namespace ontrain::training
