#include "training/description/classifier.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "lowering/traits.h"
#include "training/description/output_scores.h"
#include "training/model/linear_nodes.h"
#include "training/model/merged_decoder.h"

namespace ontrain::training {
namespace {

using lowering::Kind;

constexpr std::string_view kDecisions = "ArgMax ArgMin TopK Hardmax Greater GreaterOrEqual Less LessOrEqual Round Sign";

// A product or a convolution of data with stored weights.
struct Layer {
  std::string input;
  FeatureLayout reads;
  int64_t outputs = 0;
  // It looks at one position at a time.
  bool is_pointwise = true;
  // Only of a linear layer.
  std::string matrix{};
};

// Filters may be stored in Keras's layout, and transposed for the node.
Shape FilterShape(const Survey& survey, const onnx::Node& convolution, const StoredTensor& stored) {
  const onnx::Node* maker = survey.index().Producer(convolution.inputs[1]);
  const onnx::Attribute* order = maker != nullptr ? maker->FindAttribute("perm") : nullptr;
  const bool permutes = order != nullptr && std::ranges::is_permutation(order->ints, Iota(std::ssize(stored.dims)));
  return permutes ? Permute(stored.dims, order->ints) : stored.dims;
}

std::optional<Layer> AsLayer(const Survey& survey, const onnx::Node& node) {
  if (const std::optional<LinearNode> linear = AsLinear(node, survey.index())) {
    return Layer{linear->input, {false, linear->inputs}, linear->outputs, true, linear->weight};
  }
  if (!IsProduct(node) || node.inputs.size() < 2 || survey.StoredBehind(node.inputs[0]) != nullptr) return {};
  const StoredTensor* weights = nullptr;
  for (size_t input = 1; input < node.inputs.size() && (weights == nullptr || weights->dims.size() < 2); ++input) {
    weights = survey.StoredBehind(node.inputs[input]);
  }
  if (weights == nullptr || IntAttribute(node, "transA", 0) != 0) return {};
  Layer layer{node.inputs[0], {.channels_first = lowering::KindOf(node) == Kind::kConvolution}};
  const onnx::Node* quantizer = survey.index().Producer(layer.input);
  if (quantizer != nullptr && quantizer->op_type.ends_with("QuantizeLinear")) layer.input = InputOf(*quantizer, 0);
  if (layer.reads.channels_first && weights->dims.size() > 2) {
    const Shape dims = FilterShape(survey, node, *weights);
    const int64_t groups = std::clamp<int64_t>(IntAttribute(node, "group", 1), 1, std::max<int64_t>(dims[0], 1));
    layer.reads.count = dims[1] * groups;
    layer.outputs = dims[0];
    if (node.op_type == "ConvTranspose") std::swap(layer.reads.count, layer.outputs);
    layer.is_pointwise =
        groups == 1 && std::all_of(dims.begin() + 2, dims.end(), [](int64_t size) { return size == 1; });
  }
  return layer;
}

// The operand that a node after a classifier works on. Null for a node that is none of those.
const std::string* ScoresOf(const Survey& survey, const onnx::Node& node, bool gives_probabilities) {
  if (node.inputs.empty()) return nullptr;
  if (const std::string* adjusted = survey.AdjustedBy(node)) return adjusted;
  const std::string& op = node.op_type;
  for (const std::string& factor : op == "Mul" ? std::span(node.inputs) : std::span<const std::string>()) {
    const onnx::Node* product = survey.ProductBehind(factor);
    if (product != nullptr && product->op_type.ends_with("Integer")) return &factor;
  }
  // A softmax that is spelled out, or the two probabilities of a binary classifier.
  if (IsOneOf(op, "Concat Sub Mul Div Exp Neg Log Reciprocal Normalizer LpNormalization")) {
    return gives_probabilities && node.inputs.size() <= 2 ? node.inputs.data() : nullptr;
  }
  // The operands of these come with their scales and zero points.
  if (IsOneOf(op, "QLinearAdd QLinearMul") && survey.StoredBehind(InputOf(node, 3)) != nullptr)
    return node.inputs.data();
  if (IsOneOf(op, "QLinearAdd QLinearMul") && survey.StoredBehind(node.inputs[0]) != nullptr) return &InputOf(node, 3);
  const Kind kind = lowering::KindOf(node);
  // The label of the best class is looked up.
  if (kind == Kind::kLookup && survey.StoredBehind(node.inputs[0]) != nullptr) return &InputOf(node, 1);
  const bool passes = kind == Kind::kRearranging || kind == Kind::kQuantizing || kind == Kind::kAveraging ||
                      kind == Kind::kLookup || kind == Kind::kActivation || kind == Kind::kDropout;
  return passes || op == "ReduceSum" || IsOneOf(op, kDecisions) ? node.inputs.data() : nullptr;
}

// What the nodes between a layer and the output show.
struct Ending {
  void Add(const Survey& survey, const onnx::Node& node) {
    const onnx::Attribute* fused = node.FindAttribute("activation");
    const std::string& op = fused != nullptr ? fused->s : node.op_type;
    if (IsOneOf(op, "LogSoftmax Log") || IsOneOf(op, kDecisions)) classifies = true;
    if (fused != nullptr || lowering::KindOf(node) == Kind::kActivation) activation = op;
    reshapes = reshapes || op == "Reshape";
    if (lowering::KindOf(node) != Kind::kLookup || survey.StoredBehind(InputOf(node, 0)) != nullptr) return;
    // A position that is computed is that of the last token.
    const std::optional<double> position = survey.NumberIn(InputOf(node, 1));
    const bool is_along_time = IntAttribute(node, "axis", 0) == 1;
    if (survey.StoredBehind(InputOf(node, 1)) == nullptr || (is_along_time && position == -1)) pool = Pooling::kLast;
    if (is_along_time && position == 0) pool = Pooling::kFirst;
  }

  bool classifies = false;
  std::string activation;
  bool reshapes = false;
  Pooling pool = Pooling::kDefault;
};

// A layer that takes matrices alone has the positions of all examples as its rows, and its result reshaped back.
std::string BeforeFlattening(const Survey& survey, const Layer& layer) {
  const onnx::Node* reshape = survey.index().Producer(layer.input);
  if (reshape == nullptr || reshape->op_type != "Reshape") return layer.input;
  const std::optional<FeatureLayout> made = LayoutFromProducer(survey, layer.input);
  return made && !made->channels_first && made->count == layer.reads.count ? InputOf(*reshape, 0) : layer.input;
}

// Whether a node only joins or adds up the results of matrix products. `depth` bounds the recursion.
bool IsMadeOfProducts(const Survey& survey, const onnx::Node* node, int depth = 4) {
  if (node == nullptr || depth == 0) return false;
  if (lowering::KindOf(*node) == Kind::kProduct) return true;
  const auto is_such = [&](const std::string& input) {
    return survey.StoredBehind(input) != nullptr || IsMadeOfProducts(survey, survey.SourceOf(input), depth - 1);
  };
  constexpr size_t kMostInputs = 8;
  return IsOneOf(node->op_type, "Concat Add Sub ReduceMean") && node->inputs.size() <= kMostInputs &&
         std::all_of(node->inputs.begin(), node->inputs.end(), is_such);
}

FeatureChoice ChooseAround(const Layer& layer, const Ending& ending, const std::string& output, const char* option) {
  if (ending.classifies || (layer.is_pointwise && ending.activation.empty())) {
    return {layer.input, "", layer.reads.channels_first ? Pooling::kDefault : ending.pool, layer.matrix};
  }
  if (!layer.is_pointwise) return {output};
  // Backbones end in an activation too, but seldom on a layer that narrows.
  if (layer.outputs >= layer.reads.count) return {output};
  const bool replaces = IsOneOf(ending.activation, "Tanh Softsign Softplus") || 4 * layer.outputs <= layer.reads.count;
  const auto& [chosen, other] = replaces ? std::pair(layer.input, output) : std::pair(output, layer.input);
  return {chosen, Text("The model ends in a layer from ", layer.reads.count, " to ", layer.outputs, " values and ",
                       ending.activation, ", which may give features or predictions. The ", option, " reads \"", chosen,
                       "\". For the other choice, set ", option, ".from to \"", other, "\".")};
}

}  // namespace

FeatureChoice FindFeatures(const Survey& survey, const char* option) {
  const onnx::Model& model = survey.model();
  const std::string& output = MainOutput(model.graph);
  const OutputScores scores(survey, output);
  Ending ending{.classifies = scores.are_probabilities};
  const std::string* value = &output;
  for (int step = 0; step < kLongestPath && value != nullptr; ++step) {
    const onnx::Node* node = survey.index().Producer(*value);
    if (node == nullptr) break;
    if (const std::string* features = FeaturesOfMergedDecoder(*node, survey.index())) return {*features};
    ending.Add(survey, *node);
    if (std::optional<Layer> layer = AsLayer(survey, *node)) {
      if (ending.reshapes) layer->input = BeforeFlattening(survey, *layer);
      const onnx::NameSource outside(model.graph);
      if (outside.Has(layer->input)) return ChooseAround(*layer, ending, output, option);
      // It lies inside a function, whose values cannot be read.
      ending.classifies = true;
      break;
    }
    value = ScoresOf(survey, *node, ending.classifies);
    if (value == nullptr && ending.activation.empty() && IsMadeOfProducts(survey, node)) ending.classifies = true;
  }
  if (!ending.classifies && !scores.are_doubtful) return {output};
  return {output, Text("The ", option, " reads \"", output,
                       "\", which seems to hold predictions, because no single last layer ",
                       "was found behind it. Name the features in ", option, ".from.")};
}

std::optional<FeatureLayout> LayoutForReader(const Survey& survey, const std::string& value) {
  for (const onnx::Node& node : survey.graph().nodes) {
    const std::optional<Layer> layer = AsLayer(survey, node);
    if (layer && layer->input == value) return layer->reads;
  }
  return {};
}

std::optional<FeatureLayout> LayoutFromProducer(const Survey& survey, std::string value) {
  const onnx::Node* transpose = nullptr;
  for (int step = 0; step < kLongestPath; ++step) {
    const onnx::Node* node = survey.index().Producer(value);
    if (node == nullptr) break;
    std::optional<FeatureLayout> layout;
    if (const std::optional<Layer> layer = AsLayer(survey, *node)) {
      layout = {layer->reads.channels_first, layer->outputs};
    } else if (const StoredTensor* scale = survey.StoredBehind(InputOf(*node, 1));
               scale != nullptr && scale->dims.size() == 1 && scale->dims[0] > 1 &&
               (node->op_type.ends_with("LayerNormalization") ||
                (survey.AdjustedBy(*node) != nullptr && survey.index().Constant(InputOf(*node, 1)) != nullptr))) {
      // A vector is broadcast along the last axis.
      layout = {false, ElementCount(scale->dims)};
    }
    if (layout) {
      const onnx::Attribute* order = transpose != nullptr ? transpose->FindAttribute("perm") : nullptr;
      if (order != nullptr && order->ints.size() > 2) {
        layout->channels_first = order->ints[1] == (layout->channels_first ? 1 : std::ssize(order->ints) - 1);
      }
      return layout;
    }
    if (node->op_type == "Transpose" && transpose == nullptr) transpose = node;
    value = InputOf(*node, survey.StoredBehind(InputOf(*node, 0)) != nullptr ? 1 : 0);
  }
  return {};
}

Names ScoresBehindDecisions(const onnx::Graph& graph) {
  const onnx::GraphIndex index(graph);
  Names scores;
  for (const onnx::ValueInfo& output : graph.outputs) {
    const onnx::Node* node = index.Producer(output.name);
    for (int step = 0; step < kLongestPath && node != nullptr; ++step) {
      const std::string& data = InputOf(*node, index.Constant(InputOf(*node, 0)) != nullptr ? 1 : 0);
      if (IsOneOf(node->op_type, kDecisions) && index.Producer(data) != nullptr) scores.push_back(data);
      const Kind kind = lowering::KindOf(*node);
      const bool passes =
          kind == Kind::kRearranging || kind == Kind::kLookup || IsOneOf(node->op_type, "Where Not CategoryMapper");
      node = passes ? index.Producer(data) : nullptr;
    }
  }
  return scores;
}

}  // namespace ontrain::training
