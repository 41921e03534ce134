#include "training/model/added_layers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "training/model/head.h"
#include "training/model/inputs.h"
#include "training/own_properties.h"

namespace ontrain::training {
namespace {

constexpr std::array<std::string_view, 5> kPoolings = {"default", "first", "mean", "last", "none"};

// Where a head or an embedding reads. `owner` begins the keys.
template <typename Options>
void ReadPlace(const Properties& properties, const std::string& owner, Options& options) {
  const std::string name = OwnText(properties, owner + ".pool").value_or("");
  const auto pool = std::distance(kPoolings.begin(), std::find(kPoolings.begin(), kPoolings.end(), name));
  if (pool == std::ssize(kPoolings)) FailOnProperty(owner + ".pool");
  options.pool = static_cast<Pooling>(pool);
  options.axis = OwnInteger(properties, owner + ".axis");
  if (options.axis && *options.axis != 1 && *options.axis != -1) FailOnProperty(owner + ".axis");
  options.from = OwnText(properties, owner + ".from").value_or("");
}

template <typename Options>
void WritePlace(Properties& properties, const std::string& owner, const Options& options) {
  SetOwn(properties, owner + ".from", options.from);
  SetOwn(properties, owner + ".pool", std::string(kPoolings.at(static_cast<size_t>(options.pool))));
  if (options.axis) SetOwn(properties, owner + ".axis", *options.axis);
}

std::optional<HeadOptions> ReadHead(const Properties& properties) {
  const std::optional<int64_t> classes = OwnCount(properties, "head.classes");
  if (!classes) return {};
  if (*classes == 0) FailOnProperty("head.classes");
  HeadOptions head{.classes = *classes, .mask = OwnText(properties, "head.mask").value_or(kAttentionMask)};
  ReadPlace(properties, "head", head);
  if (const std::optional<std::string> type = OwnText(properties, "head.type")) {
    if (type != "span") FailOnProperty("head.type");
    head.type = HeadType::kSpan;
  }
  head.dropout = OwnReal(properties, "head.dropout");
  Shape hidden;
  while (const auto size = OwnCount(properties, Text("head.hidden.", hidden.size()))) hidden.push_back(*size);
  if (!hidden.empty()) head.hidden = std::move(hidden);
  Names& names = head.class_names;
  while (auto name = OwnText(properties, Text("head.class.", names.size()))) names.push_back(std::move(*name));
  CheckHead(head, ErrorCode::kInvalidCheckpoint);
  return head;
}

std::optional<EmbeddingOptions> ReadEmbedding(const Properties& properties) {
  const std::optional<int64_t> normalize = OwnInteger(properties, "embedding.normalize");
  if (!normalize) return {};
  EmbeddingOptions embedding{.normalize = *normalize != 0};
  ReadPlace(properties, "embedding", embedding);
  if (embedding.pool == Pooling::kNone) FailOnProperty("embedding.pool");
  return embedding;
}

std::string PoolingText(Pooling pool) {
  return Text("\"", kPoolings.at(static_cast<size_t>(ResolvedPooling(pool))), "\"");
}

}  // namespace

void CheckHead(const HeadOptions& head, ErrorCode code) {
  constexpr size_t kMostLayers = 64;
  const Shape hidden = head.hidden.value_or(Shape());
  if (hidden.size() > kMostLayers || std::ranges::any_of(hidden, [](int64_t size) { return size < 1; })) {
    Fail(code, "head.hidden must be at most ", kMostLayers, " sizes of 1 or more, but it is ", hidden, ".");
  }
  if (const double dropout = head.dropout.value_or(0); std::isnan(dropout) || dropout < 0 || dropout >= 1) {
    Fail(code, "head.dropout must be at least 0 and less than 1, not ", dropout, ".");
  }
  const Names& names = head.class_names;
  if (!names.empty() && head.classes != 0 && head.classes != std::ssize(names)) {
    Fail(code, "The head has ", head.classes, " classes, but ", names.size(), " names for them.");
  }
  NameSet seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) Fail(code, "head.classes has the name \"", name, "\" twice.");
  }
  if (head.type != HeadType::kSpan) return;
  const bool pools = head.pool != Pooling::kDefault && head.pool != Pooling::kNone;
  if (pools || !names.empty() || (head.classes != 0 && head.classes != 2)) {
    Fail(code, "A span head scores each position as a start and as an end, so it takes no ",
         pools ? "pool." : "classes.");
  }
}

Names AddedLayers::Outputs() const {
  Names outputs = head ? OutputsOfHead(*head) : Names();
  if (embedding) outputs.emplace_back(kEmbeddingOutput);
  return outputs;
}

void LoraSettings::Check(ErrorCode code, std::string_view prefix) const {
  constexpr int64_t kLargestRank = int64_t{1} << 16;
  if (rank < 1 || rank > kLargestRank) Fail(code, prefix, "rank must be from 1 to ", kLargestRank, ", not ", rank, ".");
  if (!std::isfinite(alpha) || alpha <= 0) Fail(code, prefix, "alpha must be a positive number, not ", alpha, ".");
  if (std::isnan(dropout) || dropout < 0 || dropout >= 1) {
    Fail(code, prefix, "dropout must be at least 0 and less than 1, not ", dropout, ".");
  }
}

std::string AddedLayers::Describe() const {
  Properties properties;
  AddedLayers{head, lora, replaced, embedding}.WriteTo(properties);
  std::string text;
  for (const auto& [key, value] : properties) {
    const auto* number = std::get_if<int64_t>(&value);
    text += Text(key, "=", number != nullptr ? Text(*number) : std::get<std::string>(value), "\n");
  }
  return text;
}

void AddedLayers::RequireContinues(const AddedLayers& saved, std::string_view source) const {
  const auto require_same = [&](const char* option, const std::string& own, const std::string& theirs,
                                const std::string& tensor) {
    if (own == theirs) return;
    Fail(ErrorCode::kInvalidCheckpoint, option, " is ", own, ", but the ", source, "'s \"", tensor,
         "\" was trained with ", theirs, ". Leave ", option, " out, to use the ", source, "'s.");
  };
  if (head && saved.head) {
    if (head->classes < saved.head->classes) {
      Fail(ErrorCode::kInvalidCheckpoint, "head.classes is ", head->classes, ", but the ", source, "'s \"", kHeadWeight,
           "\" was trained with ", saved.head->classes, ". A head can only gain classes.");
    }
    const auto type = [](const HeadOptions& of) { return of.type == HeadType::kSpan ? "\"span\"" : "the default"; };
    const auto hidden = [](const HeadOptions& of) { return Text(of.hidden.value_or(Shape())); };
    require_same("head.type", type(*head), type(*saved.head), kHeadWeight);
    require_same("head.hidden", hidden(*head), hidden(*saved.head), kHeadWeight);
    const Names& names = head->class_names;
    const auto [own, theirs] = std::ranges::mismatch(names, saved.head->class_names);
    if (own != names.end() && theirs != saved.head->class_names.end()) {
      Fail(ErrorCode::kInvalidCheckpoint, "head.classes[", own - names.begin(), "] is \"", *own, "\", but the ", source,
           " was trained with \"", *theirs, "\" there. Keep its classes in their order, and add new ones at the end.");
    }
    require_same("head.from", Quoted({head->from}), Quoted({saved.head->from}), kHeadWeight);
    if (saved.head->axis) require_same("head.axis", Text(head->axis.value_or(0)), Text(*saved.head->axis), kHeadWeight);
    require_same("head.pool", PoolingText(head->pool), PoolingText(saved.head->pool), kHeadWeight);
  }
  for (const LoraSettings& theirs : saved.lora) {
    const auto own =
        std::find_if(lora.begin(), lora.end(), [&](const auto& layer) { return layer.module == theirs.module; });
    if (own == lora.end()) {
      Fail(ErrorCode::kInvalidCheckpoint, "The ", source, " has \"", theirs.a_name(), "\", but lora.targets do not ",
           "choose that layer. Leave lora.targets out, to use the ", source, "'s.");
    }
    require_same("lora.rank", Text(own->rank), Text(theirs.rank), theirs.a_name());
    require_same("lora.alpha", ExactText(own->alpha), ExactText(theirs.alpha), theirs.a_name());
  }
}

void AddedLayers::WriteTo(Properties& properties) const {
  if (is_multi_label) SetOwn(properties, "multi_label", int64_t{1});
  if (head) {
    SetOwn(properties, "head.classes", head->classes);
    WritePlace(properties, "head", *head);
    if (head->type == HeadType::kSpan) SetOwn(properties, "head.type", std::string("span"));
    if (head->dropout.value_or(0) != 0) SetOwn(properties, "head.dropout", ExactText(*head->dropout));
    for (size_t i = 0; head->hidden && i < head->hidden->size(); ++i) {
      SetOwn(properties, Text("head.hidden.", i), (*head->hidden)[i]);
    }
    for (size_t i = 0; i < head->class_names.size(); ++i)
      SetOwn(properties, Text("head.class.", i), head->class_names[i]);
    if (!head->mask.empty() && head->mask != kAttentionMask) SetOwn(properties, "head.mask", head->mask);
  }
  if (embedding) {
    WritePlace(properties, "embedding", *embedding);
    SetOwn(properties, "embedding.normalize", int64_t{embedding->normalize.value_or(true) ? 1 : 0});
  }
  for (const LoraSettings& layer : lora) {
    SetOwn(properties, "lora.rank." + layer.module, layer.rank);
    SetOwn(properties, "lora.alpha." + layer.module, ExactText(layer.alpha));
    if (layer.dropout != 0) SetOwn(properties, "lora.dropout." + layer.module, ExactText(layer.dropout));
  }
  for (const ReplacementSettings& layer : replaced) {
    SetOwn(properties, "replaced.bias." + layer.module, int64_t{layer.bias ? 1 : 0});
  }
}

AddedLayers AddedLayers::ReadFrom(const Properties& properties) {
  AddedLayers added{
      ReadHead(properties), {}, {}, ReadEmbedding(properties), OwnInteger(properties, "multi_label") == 1};
  const std::string prefix = Text(kOwnPrefix, "lora.rank.");
  const std::string replaced_prefix = Text(kOwnPrefix, "replaced.bias.");
  for (const auto& [key, value] : properties) {
    if (key.starts_with(replaced_prefix)) {
      const bool bias = OwnInteger(properties, key.substr(kOwnPrefix.size())) == 1;
      added.replaced.push_back({key.substr(replaced_prefix.size()), bias});
    }
    if (!key.starts_with(prefix)) continue;
    const std::string module = key.substr(prefix.size());
    added.lora.push_back({module, OwnCount(properties, "lora.rank." + module).value_or(0),
                          OwnReal(properties, "lora.alpha." + module).value_or(0),
                          OwnReal(properties, "lora.dropout." + module).value_or(0)});
    added.lora.back().Check(ErrorCode::kInvalidCheckpoint);
  }
  return added;
}

}  // namespace ontrain::training
