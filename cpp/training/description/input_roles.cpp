#include "training/description/input_roles.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/error.h"
#include "lowering/traits.h"
#include "training/description/survey.h"

namespace ontrain::training {
namespace {

using Dims = std::vector<onnx::Dimension>;
using Input = ModelInputs::Input;
using lowering::Kind;
using enum InputRole;

bool Mentions(std::string text, std::string_view word) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text.find(word) != std::string::npos;
}

std::optional<int> AxisCalled(const std::optional<Dims>& dims, const std::string& symbol) {
  for (int axis = 0; dims && !symbol.empty() && axis < std::ssize(*dims); ++axis) {
    if ((*dims)[axis].size < 0 && (*dims)[axis].symbol == symbol) return axis;
  }
  return {};
}

// The free axis that its symbol calls a sequence, or else the one before the features, or else the last free one.
int TimeAxis(const Dims& dims) {
  int axis = -1;
  for (int i = 1; i < std::ssize(dims); ++i) {
    if (dims[i].size >= 0) continue;
    if (Mentions(dims[i].symbol, "seq")) return i;
    if (axis != std::ssize(dims) - 2) axis = i;
  }
  return axis;
}

// What an input of zeros and ones has become, on its way through the graph.
struct Flags {
  double of_zero = 0;
  double of_one = 1;
};

// The flags after a node. Data that they meet counts as 0, so that what they add to it remains.
std::optional<Flags> After(const Survey& survey, const onnx::Reader& reader, Flags flags) {
  const onnx::Node& node = *reader.node;
  const std::string& op = node.op_type;
  const auto each = [&](const auto& function) { return Flags{function(flags.of_zero), function(flags.of_one)}; };
  const auto operand = [&](size_t input, double x) {
    return input == reader.input ? x : survey.NumberIn(InputOf(node, input)).value_or(0);
  };
  const Kind kind = lowering::KindOf(node);
  if (kind == Kind::kRearranging || kind == Kind::kLookup || kind == Kind::kQuantizing || op == "And") {
    return op == "And" || lowering::RoleOf(reader) == lowering::Role::kGradient ? std::optional(flags) : std::nullopt;
  }
  if (op == "Not") return each([](double x) { return x == 0 ? 1.0 : 0.0; });
  if (op == "Add") return each([&](double x) { return operand(0, x) + operand(1, x); });
  if (op == "Sub") return each([&](double x) { return operand(0, x) - operand(1, x); });
  if (op == "Equal") return each([&](double x) { return operand(0, x) == operand(1, x) ? 1.0 : 0.0; });
  if (op == "Where") return each([&](double x) { return reader.input == 0 ? operand(x != 0 ? 1 : 2, x) : x; });
  if (op != "Mul" || !survey.NumberIn(InputOf(node, 1 - std::min<size_t>(reader.input, 1)))) return {};
  return each([&](double x) { return x == 0 ? 0 : operand(0, x) * operand(1, x); });
}

// Whether the input's zeros keep attention away from their positions, or else other values do. None if nothing shows.
std::optional<bool> ZerosAreMasked(const Survey& survey, const std::string& input) {
  constexpr double kExcluded = -1e3;
  constexpr size_t kMostValues = 256;
  std::vector<std::pair<std::string, Flags>> reached = {{input, {}}};
  for (size_t i = 0; i < reached.size(); ++i) {
    const Flags flags = reached[i].second;
    for (const onnx::Reader& reader : survey.index().Readers(reached[i].first)) {
      const std::string& op = reader.node->op_type;
      const bool attends = op.ends_with("Attention") && reader.input > 2;
      const bool excludes = (flags.of_zero < kExcluded) != (flags.of_one < kExcluded);
      if ((attends || op == "Softmax") && excludes) return flags.of_zero < kExcluded;
      // It is added to the scores as it is.
      if (op == "Softmax" && flags.of_zero == 0 && flags.of_one == 1) return false;
      if (attends && flags.of_zero + flags.of_one == 1) return flags.of_zero == 0;
      const std::optional<Flags> after = After(survey, reader, flags);
      if (after && !reader.node->outputs.empty() && reached.size() < kMostValues) {
        reached.emplace_back(reader.node->outputs[0], *after);
      }
    }
  }
  return {};
}

// The number of rows of the table that the input indexes, or 0. Keras first wraps negative indices around.
int64_t TableRows(const Survey& survey, const std::string& input) {
  constexpr size_t kMostValues = 16;
  Names reached = {input};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const onnx::Reader& reader : lowering::ConsumersOf(reached[i], survey.index())) {
      const onnx::Node& node = *reader.node;
      const bool indexes = lowering::KindOf(node) == Kind::kLookup && reader.input == 1;
      const StoredTensor* table = indexes ? survey.StoredBehind(node.inputs[0]) : nullptr;
      if (table != nullptr && table->dims.size() == 2) return table->dims[0];
      if (IsOneOf(node.op_type, "Add Mul Where") && !node.outputs.empty() && reached.size() < kMostValues) {
        reached.push_back(node.outputs[0]);
      }
    }
  }
  return 0;
}

// The output to which the model appends the new keys or values, if the input is a decoder's cache.
std::string PresentOf(const Survey& survey, const Input& input) {
  if (!input.dims || input.dims->size() < 4 || TimeAxis(*input.dims) < 0) return "";
  const Names outputs = NamesOf(survey.graph().outputs);
  for (const onnx::Reader& reader : survey.index().Readers(input.name)) {
    const onnx::Node& node = *reader.node;
    if (node.op_type != "Concat" || reader.input != 0 || node.outputs.empty()) continue;
    const int64_t axis = IntAttribute(node, "axis", 0);
    const bool appends = (axis < 0 ? axis + std::ssize(*input.dims) : axis) == TimeAxis(*input.dims);
    if (appends && Contains(outputs, node.outputs[0])) return node.outputs[0];
  }
  return "";
}

// By the names that transformers gives.
InputRole UsualRole(const Survey& survey, const Input& input) {
  const bool is_of_decoder =
      input.name.starts_with(kOfDecoder) && Contains(NamesOf(survey.graph().inputs), kDecoderTokens);
  const std::string name = input.name.substr(is_of_decoder ? std::string_view(kOfDecoder).size() : 0);
  const size_t rank = input.dims ? input.dims->size() : 2;
  if (name == "cache_position" && rank == 1) return kCachePositions;
  if (name == kAttentionMask && rank == 2 && ZerosAreMasked(survey, input.name).value_or(true)) return kMask;
  if (name == "token_type_ids" && rank == 2) return kTokenTypes;
  if (name == "position_ids" && rank == 2) return kPositions;
  if (name == kUseCacheBranch) return kCacheSwitch;
  if (name == "num_logits_to_keep") return kLogitsToKeep;
  return name.starts_with("past") && rank > 3 && TimeAxis(*input.dims) >= 0 ? kPast : kPlain;
}

// Whether it has one element for each position of the `lead` input. Some exporters give every free axis its own name.
bool FollowsPositions(const Input& input, const Input& lead) {
  const auto agree = [](const onnx::Dimension& a, const onnx::Dimension& b) { return a.size == b.size; };
  return input.dims && lead.dims && input.dims->size() == 2 && lead.dims->size() >= 2 &&
         std::equal(input.dims->begin(), input.dims->end(), lead.dims->begin(), agree) &&
         !Mentions(input.name, "encoder");
}

// For an input that follows the positions. It is filled in when left out, so its name alone is not enough.
InputRole RoleByReaders(const Survey& survey, const Input& input) {
  if (const int64_t rows = TableRows(survey, input.name); rows > 0) {
    if (Mentions(input.name, "position")) return kPositions;
    if (rows <= 16 && (Mentions(input.name, "segment") || Mentions(input.name, "type_id"))) return kTokenTypes;
  }
  const bool is_named = input.name.ends_with("input_mask") || input.name.ends_with(kAttentionMask);
  return ZerosAreMasked(survey, input.name).value_or(is_named) ? kMask : kPlain;
}

void FindRoles(const Survey& survey, std::vector<Input>& inputs, const InputChoices& choices) {
  const auto chosen = [&](const Input& input) {
    const auto found = choices.find(input.name);
    return found != choices.end() ? found->second.role : std::nullopt;
  };
  const bool has_tokens = std::any_of(inputs.begin(), inputs.end(), [](const Input& i) { return IsInteger(i.type); });
  for (Input& input : inputs) {
    input.present = PresentOf(survey, input);
    const InputRole usual = has_tokens && !input.present.empty() ? kPast : UsualRole(survey, input);
    input.role = chosen(input).value_or(usual);
    if (input.role == kPast && (usual == kCacheSwitch || usual == kLogitsToKeep || usual == kCachePositions))
      input.role = usual;
    if (input.role != kPast) continue;
    input.time_axis = input.dims ? TimeAxis(*input.dims) : -1;
    if (input.time_axis < 0) {
      Fail(ErrorCode::kInvalidArgument, "The input \"", input.name, "\" cannot have the role \"past\": it has no free ",
           "axis for the positions.");
    }
    if (input.present.empty() && input.name.starts_with("past")) {
      input.present = "present" + input.name.substr(input.name.starts_with("past_key_values") ? 15 : 4);
    }
  }
  // The tokens may come after their mask.
  const auto is_lead = [&](const Input& input) {
    return input.role == kPlain && RoleByReaders(survey, input) == kPlain;
  };
  const auto lead = std::find_if(inputs.begin(), inputs.end(), is_lead);
  for (Input& input : inputs) {
    if (lead == inputs.end() || input.role != kPlain || chosen(input) || !FollowsPositions(input, *lead)) continue;
    const InputRole role = RoleByReaders(survey, input);
    if (std::none_of(inputs.begin(), inputs.end(), [&](const Input& other) { return other.role == role; })) {
      input.role = role;
    }
  }
}

// A recurrent layer has its batch on axis 1 of its data and of its states, unless it is told otherwise.
bool HasBatchSecond(const Survey& survey, const Input& input) {
  if (!input.dims || input.dims->size() != 3) return false;
  const std::vector<onnx::Reader>& readers = survey.index().Readers(input.name);
  return std::any_of(readers.begin(), readers.end(), [&](const onnx::Reader& reader) {
    const auto is_recurrent = [](const onnx::Reader& next) {
      return IsOneOf(next.node->op_type, "LSTM GRU RNN") && IntAttribute(*next.node, "layout", 0) == 0;
    };
    if (is_recurrent(reader)) return reader.input > 0 || (*input.dims)[0].size < 0 || (*input.dims)[1].size < 0;
    // Each layer of a stack takes its own part of the state.
    if (!IsOneOf(reader.node->op_type, "Slice Split") || reader.node->outputs.empty()) return false;
    const std::vector<onnx::Reader>& next = survey.index().Readers(reader.node->outputs[0]);
    return !next.empty() && is_recurrent(next[0]) && next[0].input > 0;
  });
}

std::optional<int> FirstFreeAxis(const std::optional<Dims>& dims) {
  for (int axis = 0; dims && axis < std::ssize(*dims); ++axis) {
    if ((*dims)[axis].size < 0) return axis;
  }
  return {};
}

// The batch axis as the file declares it.
onnx::Dimension FindBatch(const Survey& survey, const std::vector<Input>& inputs) {
  for (const Input& input : inputs) {
    for (const onnx::Dimension& dim : input.dims.value_or(Dims())) {
      // Not a formula, such as "batch_size x num_channels".
      const bool is_named =
          dim.symbol == "B" || (Mentions(dim.symbol, "batch") && dim.symbol.find(' ') == std::string::npos);
      if (dim.size < 0 && is_named) return dim;
    }
  }
  const auto lead = std::find_if(inputs.begin(), inputs.end(), [](const Input& input) {
    return input.role == kPlain && input.dims && !input.dims->empty();
  });
  if (lead == inputs.end()) return {};
  const Dims& dims = *lead->dims;
  if (HasBatchSecond(survey, *lead)) return dims[1];
  const auto is_time = [&](const char* word) { return Mentions(dims[0].symbol, word); };
  if (dims.size() > 2 && dims[1].size < 0 && (is_time("seq") || is_time("time") || is_time("step"))) return dims[1];
  // A fixed batch size would be on the outputs too.
  const std::vector<onnx::ValueInfo>& outputs = survey.graph().outputs;
  const bool is_time_major = dims[0].size > 1 && !outputs.empty() && FirstFreeAxis(outputs[0].dims) == 0;
  return dims[is_time_major ? FirstFreeAxis(dims).value_or(0) : 0];
}

std::optional<int> BatchAxisOf(const Survey& survey, const Input& input, const onnx::Dimension& batch) {
  if (const std::optional<int> named = AxisCalled(input.dims, batch.symbol)) return named;
  if (!input.dims) return 0;
  if (input.dims->empty()) return {};
  const bool is_second = HasBatchSecond(survey, input);
  if (batch.size >= 0 && !input.has_default) return is_second ? 1 : 0;
  // Where the batch size is free, an input of one fixed shape is the same for all examples, as is a square matrix.
  const Dims& dims = *input.dims;
  if (dims.size() == 2 && !dims[0].symbol.empty() && dims[0].symbol == dims[1].symbol) return {};
  return is_second && dims[1].size < 0 ? 1 : FirstFreeAxis(input.dims);
}

void FindBatchAxes(const Survey& survey, std::vector<Input>& inputs, const InputChoices& choices) {
  const onnx::Dimension batch = FindBatch(survey, inputs);
  for (Input& input : inputs) {
    input.batch_axis = BatchAxisOf(survey, input, batch);
    const auto found = choices.find(input.name);
    const std::optional<int64_t> axis = found != choices.end() ? found->second.batch_axis : std::nullopt;
    if (axis && input.dims && *axis >= std::ssize(*input.dims)) {
      Fail(ErrorCode::kInvalidArgument, "The batchAxis of the input \"", input.name, "\" is ", *axis, ", but it has ",
           input.dims->size(), " axes.");
    }
    if (axis)
      input.batch_axis = *axis != InputOptions::kNoBatchAxis ? std::optional(static_cast<int>(*axis)) : std::nullopt;
  }
}

Names CacheOutputs(const onnx::Graph& graph, const std::vector<Input>& inputs) {
  NameSet presents;
  for (const Input& input : inputs) {
    if (input.role == kPast) presents.insert(input.present);
  }
  Names cache;
  for (const onnx::ValueInfo& output : graph.outputs) {
    // The model for a first pass gives a cache, although it takes none.
    const bool is_named = output.name.starts_with("present.") || output.name.starts_with("present_");
    const bool may_be_cache =
        output.dims ? output.dims->size() > 3 : output.name.find_first_of(".0123456789") != std::string::npos;
    if (presents.contains(output.name) || (is_named && may_be_cache)) cache.push_back(output.name);
  }
  return cache;
}

}  // namespace

ModelInputs DescribeInputs(const Survey& survey, const InputChoices& choices) {
  const onnx::Model& model = survey.model();
  std::vector<Input> inputs;
  std::vector<Input> defaulted;
  for (const onnx::ValueInfo& value : model.graph.inputs) {
    const bool has_default = survey.index().Constant(value.name) != nullptr;
    (has_default ? defaulted : inputs)
        .push_back({.name = value.name,
                    .type = CoreTypeOf(value.type).value_or(DataType::kFloat32),
                    .dims = value.dims,
                    .has_default = has_default});
  }
  FindRoles(survey, inputs, choices);
  inputs.insert(inputs.end(), defaulted.begin(), defaulted.end());
  FindBatchAxes(survey, inputs, choices);
  Names cache = CacheOutputs(model.graph, inputs);
  return {std::move(inputs), std::move(cache)};
}

std::string DoubtOfBatchAxis(const Survey& survey, const ModelInputs& inputs, const InputChoices& choices) {
  const Input* lead = inputs.Lead();
  if (lead == nullptr || inputs.FixedBatchSize() || (choices.contains(lead->name) && choices.at(lead->name).batch_axis))
    return "";
  for (const Input& state : inputs.all()) {
    if (state.has_default || !HasBatchSecond(survey, state) || FirstFreeAxis(state.dims)) continue;
    return Text("fit and evaluate take axis ", lead->batch_axis.value_or(0), " of \"", lead->name,
                "\" for the batch, but the ", "recurrent state \"", state.name,
                "\" has a fixed size, so that axis may be time. To keep the data whole, set ",
                "batchAxis: null in `inputs`, for that input and for the target.");
  }
  return "";
}

std::optional<int> BatchAxisOfTarget(const onnx::Graph& graph, const ModelInputs& inputs, const std::string& output,
                                     std::optional<int64_t> chosen) {
  const auto declared = std::find_if(graph.outputs.begin(), graph.outputs.end(),
                                     [&](const onnx::ValueInfo& value) { return value.name == output; });
  const std::optional<Dims> dims = declared != graph.outputs.end() ? declared->dims : std::nullopt;
  if (chosen && dims && *chosen >= std::max<int64_t>(std::ssize(*dims), 1)) {
    Fail(ErrorCode::kInvalidArgument, "The batchAxis of the target of \"", output, "\" is ", *chosen,
         ", but that output has ", dims->size(), " axes.");
  }
  if (chosen) return *chosen != InputOptions::kNoBatchAxis ? std::optional(static_cast<int>(*chosen)) : std::nullopt;
  const onnx::Dimension batch = inputs.BatchDimension();
  // A fixed size has no name, so an output with the input's rank is taken to be laid out as that is.
  const Input* lead = inputs.Lead();
  if (batch.size > 0 && dims && dims->size() == lead->dims->size() && (*dims)[*lead->batch_axis].size == batch.size) {
    return lead->batch_axis;
  }
  return AxisCalled(dims, batch.symbol).value_or(0);
}

}  // namespace ontrain::training
