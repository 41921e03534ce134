#include "training/description/name_hints.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/names.h"

namespace ontrain::training {
namespace {

using Origin = NameHints::Origin;

constexpr std::string_view kParameterWords = "weight weights bias kernel gamma beta w b coefficient intercepts";
constexpr std::string_view kLearnedWords = "alpha temperature temp tau gain gate logit log learned learnable slope p";
constexpr std::string_view kFixedWords =
    "mean avg sd std stddev deviation var variance min max mu sigma running moving cached eps epsilon window anchor "
    "anchors stride strides zero zeros one ones unity two half pi";
constexpr std::string_view kRescalingWords = "scale scaler scaling offset shift norm range low high";
// PyTorch's dynamo exporter names what it has folded after the last operation.
constexpr std::string_view kTracedStems =
    "val _val view _unsafe_view unsqueeze squeeze expand slice select permute transpose t clone _to_copy to type_as "
    "cat stack repeat arange triu tril where masked_fill add sub mul div pow exp log cos sin sqrt rsqrt reciprocal neg "
    "linspace index lifted_tensor convert_element_type scalar_tensor_default reshape flip roll cumsum rsub clamp "
    "constant_pad_nd slice_scatter select_scatter index_put getitem";
constexpr std::string_view kFilledStems =
    "zeros ones full zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty";

bool Has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

std::string_view WithoutNumber(std::string_view name) {
  return name.substr(0, name.find_last_not_of(".:_0123456789") + 1);
}

// The runs of letters, in lower case.
Names WordsOf(std::string_view text) {
  Names words(1);
  for (const unsigned char letter : text) {
    if (std::isalpha(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.size() > 1 && words.back().empty()) words.pop_back();
  return words;
}

Origin OriginOf(std::string_view name, std::string_view last_part, const Names& words) {
  const std::string_view stem = WithoutNumber(name);
  const size_t output = name.find("_output_");
  const bool is_numbered_output =
      output != std::string_view::npos && name.find_first_of("0123456789", output) == output + 8;
  if ((is_numbered_output && Has(name, "/")) || IsOneOf(stem, kTracedStems) || IsOneOf(stem, kFilledStems))
    return Origin::kTraced;
  if (stem.empty() || Has(name, "::")) return Origin::kFolded;
  // TensorFlow reads its variables so, and calls a constant after the nodes that it goes into or came from.
  if (Has(name, "ReadVariableOp") || IsOneOf(words.back(), kParameterWords)) return Origin::kParameter;
  if (Has(name, ":") || Has(name, ";") || (Has(name, "/") && IsOneOf(last_part, "x y"))) return Origin::kFolded;
  const auto is_generic = [](const std::string& word) {
    return IsOneOf(word, "const constant tmp initializer literal") || word.ends_with("cst");
  };
  return std::any_of(words.begin(), words.end(), is_generic) || (stem == "var" && stem != name) ? Origin::kFolded
                                                                                                : Origin::kAuthor;
}

}  // namespace

NameHints::NameHints(std::string_view name) {
  const std::string_view stem = WithoutNumber(name);
  const std::string_view last_part = stem.substr(stem.find_last_of("./") + 1);
  const Names words = WordsOf(last_part);
  const auto has = [&](std::string_view list) {
    return std::any_of(words.begin(), words.end(), [&](const std::string& word) { return IsOneOf(word, list); });
  };
  origin = OriginOf(name, last_part, words);
  filled = IsOneOf(stem, kFilledStems);
  if (is_made_up()) {
    // What is left of a BatchNorm whose statistics have been folded into its weights.
    learned = Has(name, "batchnorm") || Has(name, "BatchNorm");
    return;
  }
  // "action_bias" may be a constant, where "bias" is not.
  learned = has(kLearnedWords) || (origin == Origin::kParameter && words.size() == 1);
  fixed = !learned && !has(kParameterWords) && has(kFixedWords);
  rescales = has(kRescalingWords) || has("bias");
}

}  // namespace ontrain::training
