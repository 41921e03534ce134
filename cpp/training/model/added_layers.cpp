#include "training/model/added_layers.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "training/model/head.h"
#include "training/model/inputs.h"
#include "training/own_properties.h"

namespace ontrain::training {
namespace {

constexpr std::array<std::string_view, 5> kPoolings = {"default", "first", "mean", "last", "none"};

std::optional<HeadOptions> ReadHead(const Properties& properties) {
  const std::optional<int64_t> classes = OwnCount(properties, "head.classes");
  if (!classes) return {};
  if (*classes == 0) FailOnProperty("head.classes");
  const std::string name = OwnText(properties, "head.pool").value_or("");
  const auto pool = std::distance(kPoolings.begin(), std::find(kPoolings.begin(), kPoolings.end(), name));
  if (pool == std::ssize(kPoolings)) FailOnProperty("head.pool");
  const std::optional<int64_t> axis = OwnInteger(properties, "head.axis");
  if (axis && *axis != 1 && *axis != -1) FailOnProperty("head.axis");
  return HeadOptions{*classes, OwnText(properties, "head.from").value_or(""), static_cast<Pooling>(pool), axis,
                     OwnText(properties, "head.mask").value_or(kAttentionMask)};
}

std::string PoolingText(Pooling pool) {
  return Text("\"", kPoolings.at(static_cast<size_t>(ResolvedPooling(pool))), "\"");
}

}  // namespace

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
  WriteTo(properties);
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
  if (head) {
    SetOwn(properties, "head.classes", head->classes);
    SetOwn(properties, "head.from", head->from);
    SetOwn(properties, "head.pool", std::string(kPoolings.at(static_cast<size_t>(head->pool))));
    if (head->axis) SetOwn(properties, "head.axis", *head->axis);
    if (!head->mask.empty() && head->mask != kAttentionMask) SetOwn(properties, "head.mask", head->mask);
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
  AddedLayers added{ReadHead(properties), {}};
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
