#include "training/state/training_state.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/function_ref.h"
#include "compiler/plan_builder.h"
#include "graph/ops.h"

namespace ontrain::training {
namespace {

using backend::Handle;
using Parts = TrainingState::Parts;

// The same state with other tensors, which are asked for in a fixed order.
template <typename To, typename From>
State<To> Converted(const State<From>& from, Parts parts, FunctionRef<To(const From&)> convert) {
  State<To> to{.weights = {{}, from.weights.added, from.weights.complete, from.weights.nominal},
               .optimizer = {from.optimizer.record, {}, from.optimizer.successor},
               .progress = {from.progress.seed, from.progress.passes, from.progress.position, {}},
               .properties = from.properties};
  for (const auto& [name, tensor] : from.weights.tensors) {
    to.weights.tensors[name] = {convert(tensor.value), tensor.statistic, tensor.required,
                                tensor.file_hash,      tensor.edited,    convert(tensor.average)};
    if (parts == Parts::kAll) to.weights.tensors[name].anchor = convert(tensor.anchor);
  }
  if (parts == Parts::kWeights) return to;
  for (const auto& [name, moments] : from.optimizer.moments) {
    Moments<To>& converted = to.optimizer.moments[name] = {.steps = moments.steps};
    for (const From& moment : moments.tensors) converted.tensors.push_back(convert(moment));
  }
  for (const auto& [name, best] : from.progress.best) to.progress.best[name] = convert(best);
  return to;
}

}  // namespace

void RequireValues(bool nominal) {
  if (!nominal) return;
  Fail(ErrorCode::kInvalidArgument, "The checkpoint is nominal: it has names but no weights. Set them all first, with ",
       "fromBuffer(weights, false).");
}

void TrainingState::Place(const HostState& state, std::shared_ptr<backend::Backend> target) {
  State::operator=(Converted<Handle, Tensor>(
      state, Parts::kAll, [&](const Tensor & tensor) { return tensor.has_data() ? target->Adopt(tensor) : nullptr; }));
  backend = std::move(target);
  halves = std::ranges::count_if(
      weights.tensors, [](const auto& entry) { return entry.second.value && IsHalf(entry.second.value->type()); });
}

backend::Pending<HostState> TrainingState::Download(Parts parts) const {
  // One walk over the state asks for the tensors, and a second one collects them.
  backend::Job job;
  Converted<Tensor, Handle>(*this, parts, [&](const Handle& handle) {
    if (handle) job.Download(handle);
    return Tensor();
  });
  return {*backend, std::move(job), [this, parts](backend::Outcome& outcome) {
            size_t ticket = 0;
            return Converted<Tensor, Handle>(
                *this, parts, [&](const Handle& handle) { return handle ? outcome.Take(ticket++) : Tensor(); });
          }};
}

backend::Pending<Feeds> TrainingState::DownloadWeights(Names names, bool averaged) const {
  backend::Job job;
  for (const std::string& name : names) job.Download(WeightOf(name, averaged));
  return {*backend, std::move(job), [names = std::move(names)](backend::Outcome& outcome) {
            Feeds tensors;
            for (const std::string& name : names) tensors.push_back({name, outcome.Take(tensors.size())});
            return tensors;
          }};
}

backend::Pending<bool> TrainingState::AllFinite() const {
  std::vector<Handle> tensors;
  for (const auto& [name, tensor] : weights.tensors) {
    if (tensor.edited && tensor.value && tensor.value->type() == DataType::kFloat32) tensors.push_back(tensor.value);
  }
  for (const auto& [name, moments] : optimizer.moments)
    tensors.insert(tensors.end(), moments.tensors.begin(), moments.tensors.end());
  if (tensors.empty()) return backend::Pending<bool>([](backend::Outcome&) { return true; });

  PlanBuilder builder(backend::EvaluateOnHost);
  std::vector<Value> values;
  for (const Handle& tensor : tensors) values.push_back(builder.Argument("checked", tensor->type(), tensor->shape()));
  builder.Output("flags", SumAll(Build<Op::kClipFactor>(Clipping(), values)[1]));
  backend::Job job;
  job.Run({backend->Prepare(builder.Compile({.limits = backend->plan_limits()})), tensors, backend->NewArena()});
  const size_t flags = job.DownloadOutput("flags");
  return {*backend, std::move(job),
          [flags](backend::Outcome& outcome) { return *outcome.Take(flags).data<float>() == 0; }};
}

const Handle& TrainingState::WeightOf(const std::string& name, bool averaged) const {
  const StateTensor<Handle>& tensor = weights.tensors.at(name);
  return averaged && tensor.average ? tensor.average : tensor.value;
}

void TrainingState::Widen(const std::string& name) {
  Handle& value = weights.tensors.at(name).value;
  if (!IsHalf(value->type())) return;
  value = backend->Widened(value);
  --halves;
}

void TrainingState::RequireFits(const std::string& name, const Tensor& value) const {
  const backend::DeviceTensor& own = *weights.tensors.at(name).value;
  if (value.has_data() && value.type() == own.type() && value.shape() == own.shape()) return;
  Fail(ErrorCode::kInvalidArgument, "The parameter \"", name, "\" is ", NameOf(own.type()), " ", own.shape(),
       ", but the new value is ", NameOf(value.type()), " ", value.shape(), ".");
}

void TrainingState::SetWeight(const std::string& name, std::span<const std::byte> bytes) {
  StateTensor<Handle>& tensor = weights.tensors.at(name);
  backend->Upload(bytes, *tensor.value);
  tensor.edited = true;
  tensor.average = tensor.anchor = nullptr;
}

std::vector<std::shared_ptr<const TrainingSpec>> TrainingState::Users() const {
  std::vector<std::shared_ptr<const TrainingSpec>> alive;
  for (const std::weak_ptr<const TrainingSpec>& user : users) {
    if (!user.expired()) alive.push_back(user.lock());
  }
  return alive;
}

Tensor Owned(Tensor downloaded) {
  if (IsHalf(downloaded.type())) return downloaded.Widened();
  return downloaded.shares_data() ? downloaded.Clone() : std::move(downloaded);
}

backend::Pending<Tensor> DownloadCopy(backend::Backend& backend, Handle tensor) {
  backend::Job job;
  const size_t ticket = job.Download(std::move(tensor));
  return {backend, std::move(job), [ticket](backend::Outcome& outcome) { return Owned(outcome.Take(ticket)); }};
}

}  // namespace ontrain::training
