// The losses that compare the embeddings of several parts, as sentence-transformers computes them.
#include <vector>

#include "base/error.h"
#include "graph/ops.h"
#include "training/losses/logits.h"
#include "training/losses/losses.h"

namespace ontrain::training {
namespace {

// One [examples, features] for each part. The first `paired` have a row for each example.
std::vector<Value> EmbeddingsOf(const LossRequest& request, size_t paired) {
  std::vector<Value> embeddings;
  for (const AppliedPart& part : request.parts) {
    const Value x = part.output;
    if (x.rank() != 2) {
      Fail(ErrorCode::kInvalidArgument, request.loss.rule->name,
           " needs one vector for each example, but the output \"", request.output_name, "\" has the shape ", x.shape(),
           ". Create the session with `embedding: {}` to pool it.");
    }
    if (x.dim(1) != request.output.dim(1) || (embeddings.size() < paired && x.dim(0) != request.output.dim(0))) {
      Fail(ErrorCode::kInvalidArgument, request.loss.rule->name, " pairs the rows of \"", request.name, "\" and \"",
           part.name, "\", but their embeddings have the shapes ", request.output.shape(), " and ", x.shape(), ".");
    }
    embeddings.push_back(x);
  }
  return embeddings;
}

// [examples, 1]. It is at least `least`, below which it has no gradient.
Value Lengths(Value x, float least) { return Sqrt(Clamp(Sum(x * x, {1}, true), {.low = least * least})); }

// With the least length of torch.nn.functional.normalize.
Value Directions(Value x) { return x / Lengths(x, 1e-12F); }

// [examples], with the offset of torch.nn.functional.pairwise_distance.
Value Distances(Value a, Value b) { return Squeeze(Lengths(a - b + 1e-6, 1e-12F), 1); }

LossGraph TermOfExamples(int64_t examples) {
  return {{.shape = {examples}, .count = examples, .predictions = examples}};
}

}  // namespace

LossGraph AddInBatchNegatives(Draft& draft, const LossRequest& request) {
  const std::vector<Value> embeddings = EmbeddingsOf(request, 2);
  const Value candidates = Directions(Concat({embeddings.begin() + 1, embeddings.end()}, 0));
  const Value scores =
      MatMul(Directions(embeddings[0]), SwapAxes(candidates, 0, 1)) * request.loss.options.settings.at("scale");
  const int64_t examples = scores.dim(0);
  const Value own = Arange(draft.graph(), examples);
  LossGraph term = TermOfExamples(examples);
  if (examples > 0) ObserveRanking(request, Equal(BestClasses(scores), own), term);
  term.sum = SumAll(CrossEntropy(scores, own, BroadcastTo(request.scale, {examples})).loss);
  if (request.gradient) draft.Seed(term.sum, draft.graph().Float(1));
  return term;
}

LossGraph AddTriplet(Draft& draft, const LossRequest& request) {
  const std::vector<Value> embeddings = EmbeddingsOf(request, 3);
  const Value near = Distances(embeddings[0], embeddings[1]);
  const Value far = Distances(embeddings[0], embeddings[2]);
  LossGraph term = TermOfExamples(near.size());
  ObserveRanking(request, Less(near, far), term);
  const Value losses = Relu(near - far + request.loss.options.settings.at("margin"));
  term.sum = SumAll(losses * SampleWeights(draft, request, term.layout)) * request.scale;
  if (request.gradient) draft.Seed(term.sum, draft.graph().Float(1));
  return term;
}

LossGraph AddCosine(Draft& draft, const LossRequest& request) {
  const std::vector<Value> embeddings = EmbeddingsOf(request, 2);
  LossRequest regression = request;
  regression.output = Sum(Directions(embeddings[0]) * Directions(embeddings[1]), {1}, false);
  return AddSquaredError(draft, regression);
}

}  // namespace ontrain::training
