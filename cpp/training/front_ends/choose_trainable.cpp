#include "training/front_ends/choose_trainable.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/inline_functions.h"
#include "training/model/names.h"
#include "training/spec/frozen_part.h"

namespace ontrain::training {
namespace {

using enum TensorRole;

bool Matches(const Pattern& pattern, const FileTensor& tensor) {
  return training::Matches(pattern, Names{tensor.name}) || training::Matches(pattern, tensor.modules);
}

[[noreturn]] void FailOnPattern(const char* option, const Pattern& pattern, const std::vector<FileTensor*>& tensors,
                                Names candidates) {
  for (const FileTensor* tensor : tensors) {
    if (tensor->role != kWeight) continue;
    candidates.push_back(tensor->name);
    if (!tensor->name.starts_with(tensor->module)) candidates.push_back(tensor->module);
  }
  Fail(ErrorCode::kInvalidArgument, "The ", option, " pattern \"", pattern.text, "\" matches no parameter.",
       Suggestions(pattern.text, candidates), " inspect() lists them all.");
}

void ChooseByPattern(const std::vector<FileTensor*>& tensors, const Pattern& pattern, const Names& added) {
  bool matched = training::Matches(pattern, added);
  const FileTensor* frozen = nullptr;
  for (FileTensor* tensor : tensors) {
    if (!Matches(pattern, *tensor)) continue;
    const bool named = !pattern.predicate && pattern.text == tensor->name;
    if (tensor->role == kWeight || (tensor->can_train && named)) {
      tensor->trainable = matched = true;
    } else if (tensor->role != kConstant || named) {
      frozen = tensor;
    }
  }
  if (matched) return;
  if (frozen == nullptr) FailOnPattern("trainable", pattern, tensors, added);
  std::string why = "cannot train: " + frozen->reason + ".";
  if (frozen->role == kQuantized) why = "is quantized and stays frozen. Tune its layer with `lora`.";
  if (frozen->role == kStatistic) why = "is a running statistic. It follows the data when its layer trains.";
  Fail(ErrorCode::kInvalidArgument, "The trainable pattern \"", pattern.text, "\" matches only tensors such as \"",
       frozen->name, "\", which ", why);
}

void Freeze(const std::vector<FileTensor*>& tensors, std::vector<ParameterInfo>& added, const Pattern& pattern) {
  bool matched = false;
  const auto freeze = [&](bool& trainable) {
    trainable = false;
    matched = true;
  };
  for (FileTensor* tensor : tensors) {
    if (Matches(pattern, *tensor)) freeze(tensor->trainable);
  }
  for (ParameterInfo& parameter : added) {
    if (training::Matches(pattern, Names{parameter.name})) freeze(parameter.trainable);
  }
  if (!matched) FailOnPattern("frozen", pattern, tensors, {});
}

// The position of the first of the last `count` operations. Constants are tensors, not operations.
size_t StartOfLastOps(const onnx::Graph& graph, const NameSet& needed, int64_t count) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Names& outputs = graph.nodes[i].outputs;
    const bool runs =
        std::any_of(outputs.begin(), outputs.end(), [&](const auto& name) { return needed.contains(name); });
    if (runs && graph.nodes[i].op_type != "Constant") positions.push_back(i);
  }
  if (count < 0 || count > std::ssize(positions)) {
    Fail(ErrorCode::kInvalidArgument, "The last ", count, " operations cannot be trainable: the model has ",
         positions.size(), ".");
  }
  return count == 0 ? graph.nodes.size() : positions[positions.size() - static_cast<size_t>(count)];
}

}  // namespace

void KeepSavedRoles(std::vector<FileTensor>& tensors, const HostState& saved, const NameSet& needed) {
  if (!saved.weights.complete) return;
  for (FileTensor& tensor : tensors) {
    if (!tensor.can_train || !needed.contains(tensor.name)) continue;
    if (tensor.role != kWeight && saved.optimizer.record.trainable.contains(tensor.name)) {
      tensor.role = kWeight;
      tensor.reason = "the checkpoint trains it";
      tensor.is_doubtful = false;
    }
    // A checkpoint that lacks a matrix is another model's, unless the first release overlooked that matrix.
    const bool is_matrix =
        std::count_if(tensor.dims.begin(), tensor.dims.end(), [](int64_t size) { return size > 1; }) > 1;
    const bool was_misread = tensor.name.find("_output_") != std::string::npos || tensor.name.ends_with("mask") ||
                             tensor.name.starts_with(onnx::kInlinedPrefix);
    if (tensor.role == kWeight && !saved.weights.tensors.contains(tensor.name) && (!is_matrix || was_misread)) {
      tensor.role = kConstant;
      tensor.reason = "the checkpoint was made with it as a constant";
      tensor.is_doubtful = true;
    }
  }
}

void ChooseTrainable(std::vector<FileTensor>& tensors, std::vector<ParameterInfo>& added, const Trainable& choice,
                     const std::vector<Pattern>& frozen, const onnx::Graph& graph, const NameSet& needed) {
  std::vector<FileTensor*> candidates;
  for (FileTensor& tensor : tensors) {
    if (needed.contains(tensor.name)) candidates.push_back(&tensor);
  }
  if (choice.kind == Trainable::Kind::kPatterns) {
    Names added_names;
    for (const ParameterInfo& parameter : added) added_names.push_back(parameter.name);
    for (const Pattern& pattern : choice.patterns) ChooseByPattern(candidates, pattern, added_names);
  } else if (choice.kind != Trainable::Kind::kNone) {
    const size_t start = choice.kind == Trainable::Kind::kLastOps ? StartOfLastOps(graph, needed, choice.last_ops) : 0;
    for (FileTensor* tensor : candidates) tensor->trainable = tensor->role == kWeight && tensor->last_position >= start;
  }
  for (const Pattern& pattern : frozen) {
    Freeze(candidates, added, pattern);
    for (FileTensor* tensor : candidates) tensor->is_doubtful = tensor->is_doubtful && !Matches(pattern, *tensor);
  }
}

NameSet TrainableCandidates::Choose(const Trainable& choice, const TrainingSpec& spec) const {
  TrainableCandidates chosen = *this;
  ChooseTrainable(chosen.tensors, chosen.added, Settled(choice, spec.edits), frozen, spec.file->graph, needed);
  NameSet names;
  for (const FileTensor& tensor : chosen.tensors) {
    if (tensor.trainable) names.insert(tensor.name);
  }
  for (const ParameterInfo& parameter : chosen.added) {
    if (parameter.trainable) names.insert(parameter.name);
  }
  return names;
}

Trainable Settled(Trainable choice, const Edits& edits) {
  using enum Trainable::Kind;
  if (choice.kind == kDefault) choice.kind = edits.lora.empty() && edits.replaced.empty() ? kAll : kNone;
  return choice;
}

TrainingSpec WithTrainable(TrainingSpec spec, const NameSet& trainable, const Names& scored) {
  NameSet others = trainable;
  for (ParameterInfo& parameter : spec.parameters) {
    spec.weights.at(parameter.name).trainable = parameter.trainable = others.erase(parameter.name) > 0;
  }
  if (!others.empty()) {
    Fail(ErrorCode::kInvalidArgument, "\"", *others.begin(), "\" is a constant of this session. To train it later, ",
         "name it in `trainable` when you create the session, and freeze it with setTrainable until then.");
  }
  for (TensorInfo& tensor : spec.description.tensors) tensor.trainable = trainable.contains(tensor.name);
  spec.frozen_outputs = FindFrozenOutputs(spec, scored);
  spec.WarnOfMovingReference();
  return spec;
}

Names WarningsOfFrozen(const onnx::Model& model, const std::vector<FileTensor>& tensors) {
  Names warnings;
  Names doubtful;
  const FileTensor* first = nullptr;
  double quantized = 0;
  double learned = 0;
  for (const FileTensor& tensor : tensors) {
    if (tensor.is_doubtful) doubtful.push_back(tensor.name);
    if (tensor.is_doubtful && first == nullptr) first = &tensor;
    if (tensor.role == kQuantized) quantized += static_cast<double>(ElementCount(tensor.dims));
    if (tensor.role == kWeight) learned += static_cast<double>(ElementCount(tensor.dims));
  }
  if (first != nullptr) {
    warnings.push_back(Text(Quoted(doubtful), " may have been learned, but will not train. \"", first->name,
                            "\" counts as a constant because ", first->reason, ". To train one, add its exact name: ",
                            "trainable: [/./, \"", first->name, "\"]. To agree, list it in `frozen`."));
  }
  const auto is_cut_off = [](const FileTensor& tensor) {
    return tensor.role == kConstant && !tensor.can_train && tensor.dims.size() > 1;
  };
  if (learned == 0 && quantized == 0 && std::ranges::any_of(tensors, is_cut_off)) {
    warnings.emplace_back(
        "Nothing will train: no gradient reaches the model's layers from the output that is scored. Name the scores as "
        "the loss's `output`.");
  }
  if (quantized > 4 * learned) {
    warnings.push_back(Text(static_cast<int64_t>(100 * quantized / (quantized + learned)),
                            "% of the model is quantized, and ",
                            "so stays frozen. Tune those layers with `lora`, or train the float model. To train just ",
                            "the rest, name it in `trainable`."));
  }
  if (HasMatricesInFunctions(model)) {
    warnings.emplace_back(
        "The model keeps matrices inside functions that could not be inlined, where they cannot train. "
        "Export it without functions. To train just the rest, name it in `trainable`.");
  }
  return warnings;
}

}  // namespace ontrain::training
