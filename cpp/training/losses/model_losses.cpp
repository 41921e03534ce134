#include "training/losses/model_losses.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "training/losses/expression.h"

namespace ontrain::training {
namespace {

using enum TargetKind;

bool IsInPart(const std::string& name, const std::string& part) {
  return name.size() > part.size() && name[part.size()] == '.' && name.starts_with(part);
}

bool HasPart(const Feeds& feeds, const std::string& part) {
  return part.empty() || std::ranges::any_of(feeds, [&](const auto& feed) { return IsInPart(feed.name, part); });
}

// The name of the loss's target for this part, or none.
std::string TargetOf(const Loss& loss, const std::string& part) {
  if (loss.rule->targets == kPreference) return NameInPart(part, loss.options.target);
  return loss.rule->has_target() ? loss.options.target : "";
}

// The labels of seq2seq say by themselves which positions count.
std::string MaskOf(const Loss& loss, const ModelForm& form, const std::string& part) {
  return loss.rule->targets == kDecodedTokens ? "" : NameInPart(part, form.inputs.TokensMaskName());
}

// Logits that the caller asks for are computed whole anyway.
int64_t PickedRows(const Loss& loss, const ModelForm& form, const ObjectiveRequest& request, const std::string& part) {
  if (!loss.rule->Has(kNextTokens, kDecodedTokens, kPreference)) return 0;
  if (part.empty() && !request.outputs.empty() && Contains(request.outputs, loss.OutputIn(*form.model))) return 0;
  const Tensor* tokens = FindTensor(request.feeds, TargetOf(loss, part));
  if (tokens == nullptr) tokens = FindTensor(request.feeds, NameInPart(part, form.inputs.TokensName()));
  return tokens != nullptr ? RowsToPick(loss.options, *tokens, FindTensor(request.feeds, MaskOf(loss, form, part))) : 0;
}

// The decoder reads the start token, and then each label but the last.
Tensor DecoderTokens(const LossOptions& loss, const Tensor& labels) {
  const auto start = static_cast<int64_t>(loss.settings.at("decoderStartToken"));
  const auto pad = static_cast<int64_t>(loss.settings.at("padToken"));
  if (labels.rank() != 2) {
    Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target, "\" has the shape ", labels.shape(),
         ", but seq2seq needs token ids [batch, sequence].");
  }
  if (!labels.has_data()) return labels;
  if (start < 0) {
    Fail(ErrorCode::kInvalidArgument,
         "seq2seq needs decoderStartToken, which is decoder_start_token_id in the model's ",
         "config.json, or else the feed \"", kDecoderTokens, "\".");
  }
  const std::vector<int64_t> given = labels.ToInts();
  std::vector<int64_t> tokens(given.size(), start);
  for (int64_t i = 0; i < labels.size(); ++i) {
    if (i % labels.shape()[1] == 0) continue;
    tokens[i] = given[i - 1] != loss.ignore_index ? given[i - 1] : (pad < 0 ? start : pad);
  }
  return Tensor::FromInts(labels.shape(), tokens);
}

// A decoder's mask, where only the labels of `seq2seq` tell its padding.
Tensor MaskOfLabels(const LossOptions& seq2seq, const Tensor& labels) {
  std::vector<int64_t> mask = labels.ToInts();
  for (int64_t& value : mask) value = value != seq2seq.ignore_index ? 1 : 0;
  return Tensor::FromInts(labels.shape(), mask);
}

// One application of the model.
struct Application {
  [[nodiscard]] Value Find(const std::vector<Value>& among, const std::string& name) const {
    return among.empty() ? Value() : among[std::ranges::find(wanted, name) - wanted.begin()];
  }

  Names wanted;
  bool has_reference = false;
  std::vector<Value> values;
  std::vector<Value> references;
};

// `seq2seq` is the session's loss of that kind, or null.
LossTerm AddTerm(Draft& draft, const ModelForm& form, const LossRequest& request, const Loss* seq2seq) {
  const Loss& loss = request.loss;
  if (request.output && !request.output.is_float()) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", loss.rule->name, " needs a float output, but \"",
         request.output_name, "\" is ", NameOf(request.output.type()),
         ". Name the scores that it comes from as the loss's `output`.");
  }
  draft.graph().BeginOrigin(Text("the ", loss.rule->name, " loss"));
  LossGraph added = loss.rule->add(draft, request);
  added.layout.arguments = request.arguments;
  added.layout.shifts = loss.rule->targets == kNextTokens;
  added.layout.clamps = loss.rule->targets == kPositions;

  struct Reading {
    TargetLayout layout;
    std::string target;
    std::string mask;
  };
  std::vector<Reading> readings = {
      {std::move(added.layout), loss.rule->has_target() ? loss.options.target : "", MaskOf(loss, form, "")}};
  for (size_t i = 0; i < added.part_layouts.size(); ++i) {
    const std::string& part = request.parts[i].name;
    readings.push_back({std::move(added.part_layouts[i]), TargetOf(loss, part), MaskOf(loss, form, part)});
  }
  const auto read = [&loss, seq2seq, readings = std::move(readings)](const Feeds& feeds) {
    const auto find = [&](const std::string& name) { return name.empty() ? nullptr : FindTensor(feeds, name); };
    Targets targets;
    for (const auto& [layout, target, mask] : readings) {
      TargetFeeds given{find(target), find(mask), find(loss.options.sample_weight)};
      Tensor labelled;
      if (loss.rule->targets == kLogits && given.mask == nullptr && seq2seq != nullptr) {
        given.mask = &(labelled = MaskOfLabels(seq2seq->options, *find(seq2seq->options.target)));
      }
      Targets own = ReadTargets(loss.options, layout, given);
      if (&layout == &readings[0].layout) {
        targets = std::move(own);
        continue;
      }
      if (own.predictions == 0) {
        Fail(ErrorCode::kInvalidArgument, "The target \"", target, "\" has no token that counts, so there is no ",
             "answer to compare. Give it the answer's token ids, with ", loss.options.ignore_index,
             " over the prompt.");
      }
      targets.arguments.insert(targets.arguments.end(), own.arguments.begin(), own.arguments.end());
    }
    return targets;
  };
  return {{.read_targets = read,
           .subject = request.output ? Text("the output \"", request.output_name, "\"") : "the loss expression",
           .weight = loss.options.weight,
           .mean = loss.options.reduction == LossReduction::kMean},
          added.sum,
          added.correct,
          std::move(added.observations)};
}

}  // namespace

ModelLosses::ModelLosses(std::vector<Loss> losses) : losses_(std::move(losses)) {
  const auto add_new = [](Names& all, const Names& names) {
    for (const std::string& name : names) {
      if (!Contains(all, name)) all.push_back(name);
    }
  };
  for (const Loss& loss : losses_) {
    add_new(parts_, loss.Parts());
    add_new(targets_, loss.TargetNames());
    if (classification_ == nullptr && loss.rule->has_accuracy()) classification_ = &loss;
    if (regression_ == nullptr && loss.rule->Has(kValues)) regression_ = &loss;
    if (seq2seq_ == nullptr && loss.rule->Has(kDecodedTokens)) seq2seq_ = &loss;
  }
}

std::string ModelLosses::Describe() const {
  std::string text;
  for (const Loss& loss : losses_) text += Text(text.empty() ? "" : " + ", loss.Describe());
  return text;
}

void ModelLosses::RequireMetrics(const Names& metrics) const {
  const auto classifies = [&](auto... kinds) {
    return classification_ != nullptr && classification_->rule->Has(kinds...);
  };
  for (const std::string& metric : metrics) {
    const auto require = [&](bool holds, const char* losses) {
      if (holds) return;
      std::string own;
      for (const Loss& loss : losses_) own += Text(own.empty() ? "" : " + ", loss.rule->name);
      Fail(ErrorCode::kInvalidArgument, "The metric \"", metric, "\" needs the loss ", losses, ", but the session has ",
           own, losses_.size() > 1 ? ". Only the first that classifies counts." : ".");
    };
    if (metric == "accuracy" && classification_ != nullptr) continue;
    const WantedObservations wanted = ObservationsFor({metric});
    require(!wanted.values || regression_ != nullptr, "mse, l1, huber or cosine");
    require(!wanted.margins || classifies(kPreference), "dpo");
    require(!wanted.logits || classifies(kClasses, kBinary), "crossEntropy or bceWithLogits");
    require(!wanted.log_loss || classifies(kClasses, kNextTokens, kDecodedTokens), "crossEntropy, causalLm or seq2seq");
    require(!wanted.labels || classifies(kClasses, kNextTokens, kDecodedTokens, kBinary),
            "crossEntropy, causalLm, seq2seq or bceWithLogits");
  }
}

Feeds ModelLosses::InputsOf(const std::string& part, const TrainingSpec& spec, const ObjectiveRequest& request) const {
  const ModelForm& form = spec.form(request.training);
  Feeds own;
  for (const auto& [name, tensor] : request.feeds) {
    if (part.empty()) {
      const auto holds = [&](const std::string& other) { return !other.empty() && IsInPart(name, other); };
      if (std::ranges::none_of(parts_, holds)) own.push_back({name, tensor});
    } else if (IsInPart(name, part)) {
      // An expression may read a member of the part that is no input.
      const std::string inner = name.substr(part.size() + 1);
      if (!Contains(targets_, name) || form.inputs.Find(inner) != nullptr) own.push_back({inner, tensor});
    }
  }
  if (form.inputs.Find(kDecoderTokens) != nullptr && FindTensor(own, kDecoderTokens) == nullptr) {
    const Loss* seq2seq = part.empty() ? seq2seq_ : nullptr;
    const Tensor* labels = seq2seq != nullptr ? FindTensor(own, seq2seq->options.target) : nullptr;
    if (labels != nullptr) own.push_back({kDecoderTokens, DecoderTokens(seq2seq->options, *labels)});
    for (const Loss& loss : losses_) {
      if (seq2seq != nullptr || !loss.rule->Has(kNextTokens, kPreference)) continue;
      Fail(ErrorCode::kInvalidArgument, "On an encoder with a decoder, ", loss.rule->name, " needs the feed \"",
           NameInPart(part, kDecoderTokens), "\". The loss seq2seq makes that from the labels.");
    }
  }
  if (part.empty()) return spec.InputsIn(own, form);
  try {
    own = form.inputs.Complete(own, spec.other_feeds);
  } catch (const Error& error) {
    Fail(error.code(), "In \"", part, "\": ", error.what());
  }
  for (NamedTensor& feed : own) feed.name.insert(0, PrefixOfPart(part));
  return own;
}

void ModelLosses::Read(const TrainingSpec& spec, const ObjectiveRequest& request, Pass& pass) const {
  const ModelForm& form = spec.form(request.training);
  const auto describe_feeds = [&] {
    Names names = parts_;
    std::erase(names, "");
    const std::string nested = names.empty() ? "" : Text(Quoted(names), ", each an object with the model's inputs");
    return Text(" It takes ", nested, nested.empty() || targets_.empty() ? "" : ", and ",
                targets_.empty() ? "" : Quoted(targets_), ".");
  };
  for (const NamedTensor& feed : Contains(parts_, "") ? Feeds() : request.feeds) {
    const auto holds = [&](const std::string& part) { return IsInPart(feed.name, part); };
    if (Contains(targets_, feed.name) || std::ranges::any_of(parts_, holds)) continue;
    Fail(ErrorCode::kInvalidArgument, "The loss has no use for the feed \"", feed.name, "\".", describe_feeds());
  }
  for (const std::string& part : parts_) {
    if (!HasPart(request.feeds, part)) continue;
    for (NamedTensor& feed : InputsOf(part, spec, request)) pass.feeds.push_back(std::move(feed));
  }

  for (const Loss& loss : losses_) {
    const auto find = [&](const std::string& name, bool is_needed, const char* what) {
      const Tensor* tensor = FindTensor(request.feeds, name);
      if (tensor != nullptr || !is_needed) return tensor;
      Fail(ErrorCode::kInvalidArgument, "The feeds lack \"", name, "\", ", what, " of the loss ", loss.rule->name, ".");
    };
    for (const std::string& part : loss.Parts()) {
      if (!HasPart(request.feeds, part) && !(loss.rule->couples_examples && part == loss.rule->parts.back())) {
        Fail(ErrorCode::kInvalidArgument, "The feeds lack \"", part, "\", a part of the loss ", loss.rule->name, ".",
             describe_feeds());
      }
      const std::string name = TargetOf(loss, part);
      if (const Tensor* target = name.empty() ? nullptr : find(name, !request.estimates, "the target")) {
        pass.key.Add(target->shape()).Add(Shape{PickedRows(loss, form, request, part)});
      }
    }
    if (!loss.options.sample_weight.empty()) find(loss.options.sample_weight, !request.estimates, "the sampleWeight");
    for (const std::string& name : loss.options.expression ? NamesOf(loss.options.expression->graph.inputs) : Names()) {
      const std::string own = kPrefixOfExpressionFeeds + name;
      if (FindTensor(pass.feeds, own) == nullptr) pass.feeds.push_back({own, *find(name, true, "an operand")});
    }
  }
}

std::vector<LossTerm> ModelLosses::Build(const TrainingSpec& spec, const ObjectiveRequest& request,
                                         Draft& draft) const {
  const ModelForm& form = spec.form(request.training);
  std::map<std::string, Application> applications;
  for (const Loss& loss : losses_) {
    for (const std::string& part : loss.options.expression ? Names() : loss.Parts()) {
      if (!HasPart(request.feeds, part)) continue;
      applications[part].wanted.push_back(loss.ScoredIn(*form.model));
      applications[part].has_reference |= loss.rule->targets == kPreference;
    }
  }
  for (const std::string& output : request.outputs) applications[""].wanted.push_back(output);
  // First, so that their activations are gone before any are kept for the backward half.
  for (auto& [part, each] : applications) {
    if (each.has_reference) each.references = draft.ApplyReference(draft.Inputs(PrefixOfPart(part)), each.wanted);
  }
  for (auto& [part, each] : applications) {
    each.values = draft.Apply(draft.Inputs(PrefixOfPart(part)), each.wanted, part.empty() ? 0 : MixKey(0, part));
  }
  for (const std::string& name : request.outputs)
    draft.Output(name, applications[""].Find(applications[""].values, name));

  const WantedObservations all = ObservationsFor(request.metrics);
  std::vector<LossTerm> terms;
  for (const Loss& loss : losses_) {
    std::vector<AppliedPart> parts;
    for (const std::string& part : loss.options.expression ? Names() : loss.Parts()) {
      if (!applications.contains(part)) continue;
      const Application& each = applications.at(part);
      const std::string& scored = loss.ScoredIn(*form.model);
      const Tensor* target = FindTensor(request.feeds, TargetOf(loss, part));
      parts.push_back({part, each.Find(each.values, scored), target != nullptr ? &target->shape() : nullptr,
                       PickedRows(loss, form, request, part), each.Find(each.references, scored)});
    }
    // A span is two losses, for its start and its end.
    const bool classifies =
        &loss == classification_ || (loss.rule->targets == kPositions && loss.rule == classification_->rule);
    WantedObservations own = classifies ? all : WantedObservations();
    own.values = all.values && &loss == regression_;
    LossRequest term{parts.empty() ? AppliedPart() : parts[0], loss, loss.OutputIn(*form.model), parts};
    term.scale = LossScale(draft, terms.size());
    term.arguments = {Text(terms.size())};
    term.gradient = request.training;
    term.accuracy = request.accuracy && classifies;
    term.wanted = own;
    terms.push_back(AddTerm(draft, form, term, seq2seq_));
  }
  return terms;
}

}  // namespace ontrain::training
