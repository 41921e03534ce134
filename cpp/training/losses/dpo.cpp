// Direct preference optimisation, with TRL's sigmoid loss.
#include <vector>

#include "base/error.h"
#include "graph/ops.h"
#include "training/losses/logits.h"
#include "training/losses/losses.h"
#include "training/losses/projection.h"

namespace ontrain::training {
namespace {

// The chosen or the rejected sequences, of whose tokens only the labelled ones count.
class Answers {
 public:
  Answers(Draft& draft, const LossRequest& request) : draft_(draft), logits_(FindScores(request).logits) {
    const Shape shape = LeadingShape(logits_);
    if (shape.size() != 2) {
      Fail(ErrorCode::kInvalidArgument, "dpo needs logits [batch, sequence, vocabulary], but the output \"",
           request.output_name, "\" has the shape ", logits_.shape(), ".");
    }
    if (request.target_shape != nullptr && *request.target_shape != shape) {
      FailOnTargetShape(request, Text("token ids ", shape));
    }
    const Shape count = {request.picked_rows > 0 ? request.picked_rows : ElementCount(shape)};
    const TargetArguments arguments{NameInPart(request.name, request.arguments.loss)};
    layout_ = {.indices = true,
               .shape = shape,
               .classes = logits_.dim(-1),
               .picked_rows = count[0],
               .shifts = true,
               .arguments = arguments};
    labels_ = draft.Argument(arguments.labels(), DataType::kInt64, count);
    kept_ = draft.Argument(arguments.kept(), DataType::kFloat32, count);
    rows_ = draft.Argument(arguments.rows(), DataType::kInt64, count);
  }

  [[nodiscard]] const TargetLayout& layout() const { return layout_; }

  // [sequences]: log p(answer) - log p_reference(answer). It has no gradient: see Seed.
  [[nodiscard]] Value LogRatios(Value reference_logits) const {
    // Token by token, since the two sums are large and nearly equal.
    const Value of_reference = Surprisals(reference_logits);
    const Value ratios = ScatterAdd(of_reference - Surprisals(logits_), rows_, 0, ElementCount(layout_.shape));
    return Detach(Sum(Reshape(ratios, layout_.shape), {1}, false));
  }

  // The ratios' gradient is known only once all chunks of logits have come and gone, so this makes them once more.
  void Seed(Value gradient) const {
    const Value of_tokens = Reshape(BroadcastTo(Unsqueeze(-gradient, 1), layout_.shape), {ElementCount(layout_.shape)});
    const Value weights = kept_ * Gather(of_tokens, rows_, 0);
    Projection(logits_).InChunks(draft_, rows_, /*gradient=*/true,
                                 [&](Value chunk, int64_t start) { return Score(chunk, start, weights).gradient; });
  }

 private:
  [[nodiscard]] CrossEntropyRows Score(Value chunk, int64_t start, Value weights) const {
    return CrossEntropy(chunk, Slice(labels_, 0, start, chunk.dim(0)), Slice(weights, 0, start, chunk.dim(0)));
  }

  // -log p(token), for each picked row.
  [[nodiscard]] Value Surprisals(Value logits) const {
    std::vector<Value> chunks;
    Projection(logits).InChunks(draft_, rows_, /*gradient=*/false, [&](Value chunk, int64_t start) {
      chunks.push_back(Score(chunk, start, kept_).loss);
      return Value();
    });
    return Concat(chunks, 0);
  }

  Draft& draft_;
  Value logits_;
  TargetLayout layout_;
  Value labels_;
  Value kept_;
  Value rows_;
};

}  // namespace

LossGraph AddDpo(Draft& draft, const LossRequest& request) {
  std::vector<Answers> answers;
  std::vector<Value> ratios;
  for (const AppliedPart& part : request.parts) {
    LossRequest own = request;
    static_cast<AppliedPart&>(own) = part;
    answers.emplace_back(draft, own);
    own.output = part.reference;
    ratios.push_back(answers.back().LogRatios(FindScores(own).logits));
  }
  const int64_t pairs = ratios[0].size();
  if (ratios[1].size() != pairs) {
    Fail(ErrorCode::kInvalidArgument, "dpo pairs the rows of \"chosen\" and \"rejected\", but they have ", pairs,
         " and ", ratios[1].size(), ".");
  }
  const double beta = request.loss.options.settings.at("beta");
  const Value margins = (ratios[0] - ratios[1]) * beta;
  LossGraph term{.layout = {.shape = {pairs}, .count = pairs, .predictions = pairs},
                 .part_layouts = {answers[0].layout(), answers[1].layout()}};
  const Value shares = SampleWeights(draft, request, term.layout) * request.scale;
  term.sum = SumAll(Softplus(-margins) * shares);
  ObserveRanking(request, Less(FullLike(margins, 0), margins), term);
  if (request.wanted.margins) term.observations.push_back({observed::kMargins, margins});
  if (request.gradient) {
    const Value of_rejected = Sigmoid(-margins) * shares * beta;
    answers[0].Seed(-of_rejected);
    answers[1].Seed(of_rejected);
  }
  return term;
}

}  // namespace ontrain::training
