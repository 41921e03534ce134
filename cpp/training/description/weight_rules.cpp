#include "training/description/weight_rules.h"

#include <optional>

#include "lowering/traits.h"
#include "training/description/formulas.h"

namespace ontrain::training {
namespace {

using Origin = NameHints::Origin;
using Use = TensorPlace::Use;

Verdict Weight(const char* reason) { return {true, reason}; }
Verdict Constant(const char* reason, bool is_doubtful = false) { return {false, reason, is_doubtful}; }

// A number that is not known counts as 0.
double NumberIn(const Tensor& scalar) { return scalar.has_data() ? scalar.FloatAt(0) : 0; }

// Most scalars are literals in the model's code, to which exporters give names of their own.
Verdict JudgeScalar(const Candidate& tensor) {
  const auto& [stored, place, name] = tensor;
  const double number = NumberIn(stored.tensor.data);
  if (place.use == Use::kSetting) return Constant("it is a bound, a fill value or another setting of its operator");
  if (!stored.tensor.dims.empty() && place.use >= Use::kNorm) {
    // An exporter makes up 0 and 1 for a layer that has no bias or scale, and literals are added and multiplied too.
    const bool stands_in = name.origin == Origin::kTraced && (number == 0 || number == 1);
    const bool is_fresh_bias = place.use == Use::kLayer && number == 0;
    const bool is_literal = place.adjusted != nullptr && IsPlainNumber(number) && !is_fresh_bias;
    if (!name.is_made_up() || (!stands_in && !is_literal)) {
      return Weight("it is the weight or bias of a layer with one channel");
    }
  }
  // An exporter would have worked out a function of a literal.
  const bool is_used_as_learned =
      place.consumers.size() == 1 && IsOneOf(place.op(), "Mul Add Exp Softplus Sigmoid Tanh");
  if (name.origin == Origin::kFolded && is_used_as_learned && !IsLiteral(number)) {
    return Weight("it is a number that no one would type");
  }
  if (name.is_made_up() || (place.use == Use::kLayer && number == 0))
    return Constant("it is a number in the model's code");
  if (name.learned || name.origin == Origin::kParameter || !IsPlainNumber(number)) {
    return Weight("it is a number that the model's author named");
  }
  return Constant("it is a round number", !name.rescales);
}

Verdict JudgeLayerTensor(const Candidate& tensor) {
  const auto& [stored, place, name] = tensor;
  const Tensor& data = stored.tensor.data;
  // The dynamo exporter makes up zeros for a layer that has no bias.
  if (name.origin == Origin::kTraced && place.is_vector && IsUniform(data) && NumberIn(data) == 0) {
    return Constant("it stands in for a bias that the layer lacks");
  }
  // An identity matrix may be a fresh weight.
  if (IsFilterbank(data) && (name.is_made_up() || !IsMask(data))) return Constant("it is a bank of filters");
  // A layer may start from such filters, as upsampling often does.
  const bool may_be_fixed = place.op() == "Conv" && data.rank() > 2 && !stored.name.ends_with("weight");
  if (may_be_fixed && HasSymmetricFilters(data)) {
    return Constant("it holds the symmetric filters of signal processing");
  }
  if (may_be_fixed && name.origin != Origin::kParameter && HasRoundValues(data) && !IsMask(data) && !IsUniform(data)) {
    return Constant("it holds filters of round numbers, such as Sobel's", !name.is_made_up());
  }
  if (place.is_vector && place.before != nullptr && place.before->op_type == "Softmax" && IsSeries(data)) {
    return Constant("it holds the values of the bins that a softmax weighs");
  }
  // A learned layer is seldom so sparse, and seldom meets another with no activation between them.
  const bool meets_layer = Contains(place.next_operators, "MatMul") || Contains(place.next_operators, "Gemm") ||
                           (place.before != nullptr && IsOneOf(place.before->op_type, "MatMul Gemm Add"));
  if (place.op() == "MatMul" && meets_layer && !Contains(place.next_operators, "Add") &&
      !stored.name.ends_with("weight") && IsSelection(data)) {
    return Constant("it only scales or selects features", !name.is_made_up());
  }
  // An orthogonal start for a layer without a bias looks the same.
  const bool is_centered = place.before != nullptr && place.before->op_type == "Sub";
  if (name.origin != Origin::kParameter && place.op() == "MatMul" && is_centered && IsOrthonormal(data) &&
      (Contains(place.next_operators, "MatMul") || Contains(place.next_operators, "Gemm"))) {
    return Constant("it projects on principal components", name.is_made_up());
  }
  return Weight("it is a layer's weight or bias");
}

// For a tensor that is added, multiplied, looked up or joined.
Verdict JudgeOperand(const Candidate& tensor) {
  const auto& [stored, place, name] = tensor;
  const Tensor& data = stored.tensor.data;
  if (stored.name.ends_with("weight")) return Weight("it is named as a weight");
  if (IsUniform(data)) {
    // A fresh scale or bias is traced only where it is reshaped to lie along the channels of an image.
    const bool is_along_channels = place.is_vector && data.shape().back() == 1 && place.adjusted != nullptr;
    const bool is_fresh = name.origin != Origin::kTraced || is_along_channels;
    if (stored.name.ends_with("mask")) return Constant("it is a mask", true);
    return is_fresh ? Weight("it is a fresh scale or bias") : Constant("it has one value throughout");
  }
  if (IsMask(data) && (name.is_made_up() || !place.is_vector || !name.learned)) return Constant("it is a mask");
  const bool is_long_operand = place.adjusted != nullptr && data.size() > 3 && name.origin == Origin::kAuthor;
  if ((name.is_made_up() || is_long_operand) && IsSeries(data)) return Constant("it is a ramp, a grid or a series");
  if (name.is_made_up() && place.adjusted != nullptr && !place.is_vector && HasRepeats(data)) {
    return Constant("it repeats its values, as anchor boxes do");
  }
  if (place.op() == "Sub" && place.before == nullptr && !place.is_vector && Contains(place.next_operators, "Conv")) {
    return Constant("it is an image that is subtracted from the input");
  }
  if (IsWindow(data)) return Constant("it is a window function");
  const bool divides = IsOneOf(place.op(), "Sub Div Pow") && place.consumers[0].input == 1;
  if (divides && name.is_made_up()) return Constant("it is subtracted from the data, or divides it");
  return Weight(place.use == Use::kNorm ? "it is a norm's scale or bias" : "no formula gives its values");
}

// By the tensor and its readers alone.
Verdict Judge(const Candidate& tensor, const onnx::GraphIndex& index) {
  const auto& [stored, place, name] = tensor;
  const Tensor& data = stored.tensor.data;
  if (HasSinusoids(data)) return Constant("it holds sines and cosines: a Fourier basis or a table of positions");
  if (name.fixed && place.use != Use::kLayer && (place.is_vector || stored.name.ends_with("cached"))) {
    // A policy learns the deviation of its actions, and stores no mean beside it.
    const bool is_lone = stored.name.ends_with("std") && place.op() != "Div" &&
                         index.Constant(stored.name.substr(0, stored.name.size() - 3) + "mean") == nullptr;
    return Constant("it is named as a statistic or a constant", is_lone);
  }
  if (stored.name.starts_with("final_logits_bias")) return Constant("it is a buffer of BART and its kin");
  if (ElementCount(stored.tensor.dims) == 1) return JudgeScalar(tensor);
  if (name.filled && IsUniform(data)) return Constant("the model's code fills it with one value");
  const int turns = (Contains(place.next_operators, "Sin") ? 1 : 0) + (Contains(place.next_operators, "Cos") ? 1 : 0);
  const bool multiplies = IsOneOf(place.op(), "Mul Div MatMul Gemm Einsum") && place.consumers[0].input < 2;
  if (multiplies && turns >= (place.is_vector ? 1 : 2) &&
      (name.is_made_up() || stored.name.find("freq") != std::string::npos)) {
    return Constant("it holds the frequencies of a position encoding");
  }
  if (place.use == Use::kLayer) return JudgeLayerTensor(tensor);
  if (place.use != Use::kSetting) return JudgeOperand(tensor);
  const bool is_state = IsOneOf(place.op(), "LSTM GRU RNN");
  if (is_state && !IsUniform(data)) return Weight("it is an initial state with values of its own");
  return Constant("it is an initial state, a bound or a mask", is_state && !name.is_made_up());
}

// Where the layers begin and end. What shifts or scales the data outside them is mostly a statistic of that data.
class Edges {
 public:
  Edges(const Survey& survey, const Names& layer_weights) : survey_(survey) {
    Names results;
    for (const std::string& weight : layer_weights) {
      for (const onnx::Reader& reader : lowering::ConsumersOf(weight, survey.index())) {
        const Names& outputs = survey.graph().nodes[reader.position].outputs;
        results.insert(results.end(), outputs.begin(), outputs.end());
      }
    }
    before_a_layer_ = NeededNames(survey.graph(), results);
    after_a_layer_ = lowering::Downstream(survey.graph(), survey.index(), results);
  }

  [[nodiscard]] std::optional<Verdict> Overrule(const Candidate& tensor, const Verdict& verdict) const {
    const auto& [stored, place, name] = tensor;
    if (place.use != Use::kOperand || !place.is_vector || place.adjusted == nullptr) return {};
    // TensorFlow keeps a mean and a deviation in variables, which look like parameters.
    if (name.learned && (name.origin != Origin::kParameter || !IsOneOf(place.op(), "Sub Div"))) return {};
    const onnx::Node& node = *place.consumers[0].node;
    if (&node != &survey_.graph().nodes[place.consumers[0].position] || node.outputs.empty()) return {};
    const bool is_doubtful = name.origin == Origin::kAuthor && !name.rescales;
    const bool follows = after_a_layer_.contains(*place.adjusted);
    if (follows == before_a_layer_.contains(node.outputs[0])) return {};
    if (!follows) return verdict.is_weight ? std::optional(Constant("it normalises the input", is_doubtful)) : verdict;

    const std::vector<onnx::Reader> next = lowering::ConsumersOf(node.outputs[0], survey_.index());
    const auto adjusts = [&](const onnx::Node* other) {
      return other != nullptr && survey_.AdjustedBy(*other) != nullptr;
    };
    const bool goes_on = !next.empty() && IsOneOf(next[0].node->op_type, "Add Sub Mul Div");
    // The scale of a residual branch.
    if (goes_on && !adjusts(next[0].node)) return {};
    const bool scales = IsOneOf(node.op_type, "Mul Div");
    if (ElementCount(stored.tensor.dims) > 1 || goes_on || (!scales && adjusts(survey_.SourceOf(*place.adjusted)))) {
      return verdict.is_weight ? Constant("it turns the output back into the targets' units", is_doubtful) : verdict;
    }
    const onnx::Node* biased = survey_.SourceOf(*place.adjusted);
    const std::string& logits = adjusts(biased) ? *survey_.AdjustedBy(*biased) : *place.adjusted;
    const bool is_temperature =
        scales && !name.fixed && survey_.ProductBehind(logits) != nullptr && !IsLiteral(NumberIn(stored.tensor.data));
    return is_temperature ? Weight("it scales the logits, and is no round number") : verdict;
  }

 private:
  const Survey& survey_;
  NameSet before_a_layer_;
  NameSet after_a_layer_;
};

// The TorchScript exporter puts a tensor into a node if it met it in the code, rather than as a parameter.
bool IsFromTheCode(const Candidate& tensor) {
  return tensor.name.is_made_up() &&
         (tensor.stored.in_node || tensor.stored.name.find("/Constant") != std::string::npos);
}

}  // namespace

std::vector<Verdict> JudgeTensors(const onnx::Model& model, const Survey& survey,
                                  const std::vector<Candidate>& candidates) {
  // An input with an initializer is no weight, except in a file that lists all its weights among the inputs.
  const Names inputs = NamesOf(model.graph.inputs);
  const NameSet defaults(inputs.begin(), inputs.end());

  std::vector<Verdict> verdicts;
  Names layer_weights;
  NameSet constants;
  bool has_parameters = false;
  bool has_hidden_weights = false;
  for (const Candidate& tensor : candidates) {
    if (!verdicts.emplace_back(Judge(tensor, survey.index())).is_weight) {
      constants.insert(tensor.stored.name);
      continue;
    }
    has_parameters = has_parameters || !IsFromTheCode(tensor);
    has_hidden_weights = has_hidden_weights || (!defaults.contains(tensor.stored.name) && !tensor.stored.in_node);
    // A bias alone makes no layer: its filters may be fixed.
    if (!tensor.place.is_vector || tensor.place.use == Use::kNorm ||
        (tensor.place.use == Use::kLayer && !IsUniform(tensor.stored.tensor.data)))
      layer_weights.push_back(tensor.stored.name);
  }
  const Edges edges(survey, layer_weights);
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& tensor = candidates[i];
    Verdict& verdict = verdicts[i];
    verdict = edges.Overrule(tensor, verdict).value_or(verdict);
    if (!verdict.is_weight) continue;
    const onnx::Reader* layer = tensor.place.use == Use::kLayer ? tensor.place.consumers.data() : nullptr;
    if (layer != nullptr && IsProduct(*layer->node) && constants.contains(InputOf(*layer->node, 1)) &&
        IsUniform(tensor.stored.tensor.data)) {
      verdict = Constant("it is the empty bias of fixed filters");
    }
    if (has_parameters && IsFromTheCode(tensor)) verdict = Constant("the model's code made it, beside its parameters");
    if (has_hidden_weights && defaults.contains(tensor.stored.name) && tensor.place.use < Use::kNorm &&
        !tensor.name.learned) {
      verdict = Constant("it is the default of an input");
    }
  }
  return verdicts;
}

}  // namespace ontrain::training
