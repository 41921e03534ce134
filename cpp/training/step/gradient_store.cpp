#include "training/step/gradient_store.h"

#include <cmath>
#include <utility>

#include "base/error.h"

namespace ontrain::training {

using backend::Handle;

void GradientStore::RequireWhole() const {
  if (!incomplete_) return;
  Fail(ErrorCode::kInvalidArgument,
       "The gradients are incomplete, because a step failed while adding to them. The "
       "weights are intact: call lazyResetGrad, and run the batches again.");
}

void GradientStore::Remember(Suspect batch) {
  if (!suspect_ || std::isfinite(suspect_->loss)) suspect_ = std::move(batch);
}

backend::Pending<Tensor> GradientStore::Download(backend::Backend& backend, const std::string& name,
                                                 const Shape& shape) const {
  const StoredGradient gradient = reached_.contains(name) ? reached_.at(name) : StoredGradient();
  backend::Job job;
  for (const Handle& part : {gradient.dense, gradient.sparse.indices, gradient.sparse.rows}) {
    if (part) job.Download(part);
  }
  return {backend, std::move(job), [gradient, shape](backend::Outcome& outcome) {
            size_t ticket = 0;
            Tensor whole = gradient.dense ? Owned(outcome.Take(ticket++)) : Tensor::Zeros(DataType::kFloat32, shape);
            if (!gradient.sparse.rows) return whole;
            const Tensor indices = outcome.Take(ticket);
            const Tensor rows = outcome.Take(ticket + 1);
            const int64_t width = Product(shape, 1, whole.rank());
            for (int64_t i = 0; i < rows.size(); ++i) {
              whole.data<float>()[(indices.data<int64_t>()[i / width] * width) + (i % width)] += rows.data<float>()[i];
            }
            return whole;
          }};
}

Accumulation::Accumulation(GradientStore& store, Runner& runner) : store_(&store), runner_(&runner) {
  if (!store.resets_) reached_ = store.reached_;
}

Downloads Accumulation::AddBackward(backend::Job& job, Run run, const Names& outputs, std::string_view prefix) {
  backend::Backend& backend = *runner_->state().backend;
  const bool resets = store_->resets_ && !first_write_;
  ForEachSlot(run, Slot::Role::kGradient, [&](const Slot& slot, Handle& tensor) {
    Handle& buffer = store_->buffers_[slot.name];
    if (!buffer) buffer = backend.Allocate(slot.type, slot.shape);
    if (!std::exchange(reached_[slot.name].dense, buffer) && !resets) job.Zero(buffer);
    tensor = buffer;
  });
  ByName<RowGradient<Handle>> tables;
  ForEachSlot(run, Slot::Role::kRowIndices, [&](const Slot& slot, Handle& tensor) {
    tensor = tables[slot.name].indices = backend.Allocate(slot.type, slot.shape);
  });
  ForEachSlot(run, Slot::Role::kGradientRows, [&](const Slot& slot, Handle& tensor) {
    tensor = tables[slot.name].rows = backend.Allocate(slot.type, slot.shape);
  });
  if (!first_write_) first_write_ = job.commands().size();
  run.options = {.part = backend::RunOptions::Part::kBackward, .reset_accumulators = resets};
  job.Run(std::move(run));
  Downloads downloads(job, outputs, prefix);
  for (const auto& [name, rows] : tables) AddRows(job, name, rows);
  return downloads;
}

void Accumulation::AddRows(backend::Job& job, const std::string& name, RowGradient<Handle> added) {
  RowGradient<Handle>& sum = reached_[name].sparse;
  if (sum.rows) {
    const Shape& table = runner_->spec().weights.at(name).dims;
    Run run = runner_->Bind(runner_->PrepareRowSum(table, sum.rows->shape()[0], added.rows->shape()[0]), {});
    run.slots = {sum.indices, sum.rows, added.indices, added.rows};
    for (const Slot& slot : std::span(run.plan->plan().signature.slots).last(2)) {
      run.slots.push_back(runner_->state().backend->Allocate(slot.type, slot.shape));
    }
    added = {run.slots[4], run.slots[5]};
    job.Run(std::move(run));
  }
  sum = std::move(added);
}

void Accumulation::RequireWhole() const {
  if (!store_->resets_) store_->RequireWhole();
}

void Accumulation::Finish(const backend::Outcome& outcome, OnFailure on_failure) {
  GradientStore& store = *store_;
  if (!outcome.failure) {
    store.reached_ = std::move(reached_);
    store.incomplete_ = store.incomplete_ && !store.resets_;
    store.resets_ = false;
  } else if (outcome.completed_commands >= *first_write_) {
    store.incomplete_ = on_failure == OnFailure::kRefuse || !store.resets_;
    if (!store.incomplete_) store.reached_.clear();
  }
  outcome.ThrowIfFailed();
}

}  // namespace ontrain::training
