#include "training/state/choose_backend.h"

#include "base/error.h"
#include "lowering/custom_ops.h"

namespace ontrain::training {
namespace {

// A rule of thumb: with fewer, a step on the CPU often takes only milliseconds, of which a GPU can save little.
constexpr int64_t kLeastWeights = 1'000'000;

// Empty if it can.
std::string WhyCannotRun(const backend::Backend& backend, const TrainingSpec& spec) {
  if (backend.runs_custom_operators()) return "";
  const std::string name = lowering::CustomOpIn(*spec.training.model, *spec.registry);
  return name.empty() ? "" : Text("The backend \"", backend.name(), "\" cannot run the custom operator ", name, ".");
}

// Empty if it does.
std::string WhyDoesNotSuit(const backend::Backend& backend, const TrainingSpec& spec) {
  const int64_t page_bytes = backend.plan_limits().page_bytes;
  int64_t count = 0;
  for (const TensorInfo& tensor : spec.description.tensors) {
    count += ElementCount(tensor.dims);
    // Halves may yet be unfrozen.
    const int64_t bytes =
        ElementCount(tensor.dims) * (tensor.role == TensorRole::kQuantized ? 1 : int64_t{sizeof(float)});
    if (bytes > page_bytes)
      return Text("The GPU binds at most ", page_bytes, " bytes at once, and \"", tensor.name, "\" may take ", bytes,
                  ".");
  }
  if (count < kLeastWeights) return Text("The model has ", count, " weights, too few to gain from a GPU.");
  return "";
}

}  // namespace

void ChooseBackend(TrainingSpec& spec, GivenState& given) {
  std::string& reason = spec.description.backend_reason;
  if (given.backend_is_optional && given.state && !given.state->contents().Users().empty()) {
    given.backend = nullptr;
    reason = "Its checkpointState is in use on this back end.";
  }
  if (!given.backend || given.backend == backend::HostBackend()) return;
  reason = WhyCannotRun(*given.backend, spec);
  if (!given.backend_is_optional) {
    if (!reason.empty()) Fail(ErrorCode::kUnsupported, reason, " Use the backend \"cpu\".");
    return;
  }
  if (reason.empty()) reason = WhyDoesNotSuit(*given.backend, spec);
  if (reason.empty()) {
    reason = "The GPU can run the whole model, which is large enough to gain.";
  } else {
    given.backend = backend::HostBackend();
  }
}

}  // namespace ontrain::training
