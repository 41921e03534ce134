#include "training/description/loss_roles.h"

#include "base/text.h"
#include "training/description/input_roles.h"
#include "training/description/output_scores.h"

namespace ontrain::training {

void DescribeLosses(const Survey& survey, std::vector<Loss>& losses, ModelDescription& description) {
  const onnx::Model& model = survey.model();
  for (Loss& loss : losses) {
    LossInfo& info = description.losses.emplace_back(LossInfo{loss.OutputIn(model), {}});
    if (!loss.rule->has_accuracy()) continue;
    const OutputScores scores(survey, info.output);
    info.takes = loss.takes =
        loss.options.takes.value_or(scores.are_probabilities ? Scores::kProbabilities : Scores::kLogits);
    // The values inside a function cannot be read.
    if (loss.takes == Scores::kProbabilities && scores.unrounded != info.output &&
        onnx::NameSource(model.graph).Has(scores.unrounded)) {
      loss.unrounded_output = scores.unrounded;
    }
    if (loss.options.takes || !scores.are_doubtful) continue;
    description.warnings.push_back(Text("The loss ", loss.rule->name, " takes \"", info.output,
                                        "\" for logits, but it is partly made of probabilities. Name the value to "
                                        "score in the loss's `output`, or say what it holds in `takes`."));
  }
}

std::vector<InputInfo> DescribeTargets(const onnx::Model& model, const ModelInputs& inputs,
                                       const std::vector<Loss>& losses, const InputChoices& choices) {
  std::vector<InputInfo> targets;
  NameSet seen;
  for (const Loss& loss : losses) {
    const std::string& target = loss.options.target;
    if (loss.rule->targets == TargetKind::kNone || inputs.Find(target) != nullptr || !seen.insert(target).second)
      continue;
    const std::optional<int64_t> chosen = choices.contains(target) ? choices.at(target).batch_axis : std::nullopt;
    targets.push_back(
        {target, InputRole::kPlain, BatchAxisOfTarget(model.graph, inputs, loss.OutputIn(model), chosen)});
  }
  return targets;
}

}  // namespace ontrain::training
