#include "training/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "training/losses/observations.h"

namespace ontrain {
namespace training {
namespace {

// All the rows of one observation.
struct Table {
  Table(const Feeds& observations, std::string_view name) {
    for (const auto& [its_name, tensor] : observations) {
      if (its_name != name || tensor.size() == 0) continue;
      const size_t width = tensor.rank() > 1 ? static_cast<size_t>(tensor.shape()[1]) : 1;
      if (!cells.empty() && width != columns) {
        Fail(ErrorCode::kInvalidArgument, "Metrics need the same classes or outputs in every batch, but one has ",
             columns, " and another ", width, ".");
      }
      columns = width;
      cells.insert(cells.end(), tensor.data<float>(), tensor.data<float>() + tensor.size());
    }
  }

  [[nodiscard]] size_t rows() const { return cells.size() / columns; }
  [[nodiscard]] double at(size_t row, size_t column) const { return cells[(row * columns) + column]; }

  std::vector<float> cells;
  size_t columns = 1;
};

std::optional<double> MeanOf(const std::vector<double>& values) {
  if (values.empty()) return {};
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Calls visit(column, true label, predicted label) for each label that counts.
template <typename Visit>
void ForEachLabel(const Feeds& observations, const Visit& visit) {
  const Table truth(observations, observed::kTrueLabels);
  const Table predicted(observations, observed::kPredictedLabels);
  for (size_t i = 0; i < truth.cells.size(); ++i) {
    if (truth.cells[i] < 0) continue;
    const std::optional<size_t> column = truth.columns > 1 ? std::optional(i % truth.columns) : std::nullopt;
    visit(column, static_cast<size_t>(truth.cells[i]), static_cast<size_t>(predicted.cells[i]));
  }
}

struct Tally {
  double hits = 0;
  double actual = 0;
  double predicted = 0;
};

// The mean of `share` over the classes that occur or are predicted or, of several binary targets, over those. A share
// of nothing counts as zero.
MetricValue MacroAverage(const Feeds& observations, std::pair<double, double> (*share)(const Tally&)) {
  std::map<size_t, Tally> tallies;
  ForEachLabel(observations, [&](std::optional<size_t> column, size_t actual, size_t predicted) {
    tallies[column.value_or(actual)].actual += !column || actual == 1 ? 1 : 0;
    if (column && predicted == 0) return;
    Tally& tally = tallies[column.value_or(predicted)];
    tally.predicted += 1;
    tally.hits += actual == predicted ? 1 : 0;
  });
  std::vector<double> shares;
  for (const auto& [label, tally] : tallies) {
    const auto [part, whole] = share(tally);
    shares.push_back(whole > 0 ? part / whole : 0);
  }
  return {.value = MeanOf(shares)};
}

MetricValue Precision(const Feeds& observations) {
  return MacroAverage(observations, [](const Tally& tally) { return std::pair(tally.hits, tally.predicted); });
}

MetricValue Recall(const Feeds& observations) {
  return MacroAverage(observations, [](const Tally& tally) { return std::pair(tally.hits, tally.actual); });
}

MetricValue F1(const Feeds& observations) {
  return MacroAverage(observations,
                      [](const Tally& tally) { return std::pair(2 * tally.hits, tally.actual + tally.predicted); });
}

MetricValue Accuracy(const Feeds& observations) {
  double right = 0;
  double all = 0;
  ForEachLabel(observations, [&](std::optional<size_t>, size_t actual, size_t predicted) {
    right += actual == predicted ? 1 : 0;
    all += 1;
  });
  return {.value = right / std::max(all, 1.0)};
}

MetricValue Confusion(const Feeds& observations) {
  constexpr size_t kMostClasses = 2048;
  const Table counts(observations, observed::kClasses);
  const size_t classes = counts.cells.empty() ? 0 : static_cast<size_t>(std::ranges::max(counts.cells));
  if (classes > kMostClasses) {
    Fail(ErrorCode::kUnsupported, "The metric \"confusion\" takes at most ", kMostClasses, " classes, not ", classes,
         ".");
  }
  std::vector matrix(classes, std::vector<int64_t>(classes));
  ForEachLabel(observations,
               [&](std::optional<size_t>, size_t actual, size_t predicted) { ++matrix[actual][predicted]; });
  return {.matrix = std::move(matrix)};
}

// The chance that a positive example scores above a negative one, with a tie as half. None without both kinds.
std::optional<double> AreaUnderCurve(const std::vector<double>& positives, std::vector<double> negatives) {
  if (positives.empty() || negatives.empty()) return {};
  std::ranges::sort(negatives);
  double wins = 0;
  for (const double score : positives) {
    const auto ties = std::ranges::equal_range(negatives, score);
    wins += static_cast<double>(ties.begin() - negatives.begin()) + (0.5 * static_cast<double>(ties.size()));
  }
  return wins / static_cast<double>(positives.size()) / static_cast<double>(negatives.size());
}

// Of each row's softmax, in double precision, in which confident predictions still differ.
std::vector<double> LogDenominators(const Table& logits) {
  std::vector<double> denominators;
  for (size_t row = 0; row < logits.rows(); ++row) {
    const std::span cells = std::span(logits.cells).subspan(row * logits.columns, logits.columns);
    const double largest = std::ranges::max(cells);
    double sum = 0;
    for (const float logit : cells) sum += std::exp(logit - largest);
    denominators.push_back(largest + std::log(sum));
  }
  return denominators;
}

// Each class or binary target against the rest.
MetricValue Auc(const Feeds& observations) {
  const Table truth(observations, observed::kTrueLabels);
  const Table logits(observations, observed::kLogits);
  const bool is_binary = truth.columns == logits.columns;
  const std::vector<double> shifts = is_binary ? std::vector<double>(logits.rows()) : LogDenominators(logits);
  std::vector<double> areas;
  for (size_t column = 0; column < logits.columns; ++column) {
    std::vector<double> positives;
    std::vector<double> negatives;
    for (size_t row = 0; row < logits.rows(); ++row) {
      const double label = truth.at(row, is_binary ? column : 0);
      if (label < 0) continue;
      const double score = logits.at(row, column) - shifts[row];
      if (std::isnan(score)) return {};
      (label == static_cast<double>(is_binary ? 1 : column) ? positives : negatives).push_back(score);
    }
    if (const std::optional<double> area = AreaUnderCurve(positives, std::move(negatives))) areas.push_back(*area);
  }
  return {.value = MeanOf(areas)};
}

MetricValue Perplexity(const Feeds& observations) {
  const std::vector<float> sums = Table(observations, observed::kLogLoss).cells;
  const auto count =
      std::ranges::count_if(Table(observations, observed::kTrueLabels).cells, [](float label) { return label >= 0; });
  if (count == 0) return {};
  const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(count);
  // Saved runs hold it as JSON, which has no infinity.
  return {.value = std::min(std::exp(mean), std::numeric_limits<double>::max())};
}

MetricValue MeanAbsoluteError(const Feeds& observations) {
  const Table truth(observations, observed::kTrueValues);
  const Table predicted(observations, observed::kPredictedValues);
  if (truth.cells.empty()) return {};
  double sum = 0;
  for (size_t i = 0; i < truth.cells.size(); ++i) sum += std::abs(double{truth.cells[i]} - predicted.cells[i]);
  return {.value = sum / static_cast<double>(truth.cells.size())};
}

// An output whose targets are all equal scores 1 if it is exact, and otherwise 0.
MetricValue R2(const Feeds& observations) {
  const Table truth(observations, observed::kTrueValues);
  const Table predicted(observations, observed::kPredictedValues);
  if (truth.rows() < 2) return {};
  std::vector<double> scores;
  for (size_t column = 0; column < truth.columns; ++column) {
    double mean = 0;
    for (size_t row = 0; row < truth.rows(); ++row) mean += truth.at(row, column);
    mean /= static_cast<double>(truth.rows());
    double residual = 0;
    double total = 0;
    for (size_t row = 0; row < truth.rows(); ++row) {
      residual += std::pow(truth.at(row, column) - predicted.at(row, column), 2);
      total += std::pow(truth.at(row, column) - mean, 2);
    }
    const double if_constant = residual == 0 ? 1 : 0;
    scores.push_back(total == 0 ? if_constant : 1 - (residual / total));
  }
  return {.value = MeanOf(scores)};
}

MetricValue Margin(const Feeds& observations) {
  const std::vector<float> margins = Table(observations, observed::kMargins).cells;
  return {.value = MeanOf({margins.begin(), margins.end()})};
}

struct MetricRule {
  const char* name;
  WantedObservations wanted;
  MetricValue (*compute)(const Feeds& observations);
};

constexpr std::array kRules = std::to_array<MetricRule>({
    {"accuracy", {.labels = true}, Accuracy},
    {"precision", {.labels = true}, Precision},
    {"recall", {.labels = true}, Recall},
    {"f1", {.labels = true}, F1},
    {"auc", {.labels = true, .logits = true}, Auc},
    {"confusion", {.labels = true}, Confusion},
    {"mae", {.values = true}, MeanAbsoluteError},
    {"r2", {.values = true}, R2},
    {"perplexity", {.labels = true, .log_loss = true}, Perplexity},
    {"margin", {.margins = true}, Margin},
});

const MetricRule& RuleOf(const std::string& name) {
  Names names;
  for (const MetricRule& rule : kRules) {
    if (name == rule.name) return rule;
    names.emplace_back(rule.name);
  }
  Fail(ErrorCode::kInvalidArgument, "\"", name, "\" is not one of the metrics ", Quoted(names), ".");
}

}  // namespace

WantedObservations ObservationsFor(const Names& metrics) {
  WantedObservations all;
  for (const std::string& metric : metrics) {
    const WantedObservations& own = RuleOf(metric).wanted;
    all = {all.labels || own.labels, all.logits || own.logits, all.log_loss || own.log_loss, all.values || own.values,
           all.margins || own.margins};
  }
  return all;
}

}  // namespace training

std::vector<MetricValue> ComputeMetrics(const Names& metrics, const Feeds& observations) {
  std::vector<MetricValue> values;
  for (const std::string& name : metrics) values.emplace_back(training::RuleOf(name).compute(observations)).name = name;
  return values;
}

}  // namespace ontrain
