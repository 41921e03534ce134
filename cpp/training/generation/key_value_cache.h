#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "training/model/inputs.h"
#include "training/step/runner.h"
#include "training/values.h"

namespace ontrain::training {

// The past inputs of a decoder, for one sequence, in the back end's memory. They may have more slots than positions, so
// that their shapes, and with them the plan, seldom change.
class KeyValueCache {
 public:
  // How the model comes to skip the slots that hold no position.
  enum class FreeSlots : uint8_t {
    // They come first, and its mask hides them as the padding of a batch.
    kPadding,
    // They come last, and GroupQueryAttention writes into the first.
    kFilled,
    // They come last. The model would count them as positions, so it is compiled with graph/open_length.h.
    kOpen,
    // GroupQueryAttention without a mask cannot have any.
    kNone,
  };

  // What one run does with the cache.
  struct Use {
    // Those of its past inputs.
    int64_t slots = 0;
    // The positions after it.
    int64_t length = 0;
    // Whether they fit in those slots. If not, it gives the cache new tensors.
    bool is_in_place = false;
  };

  // Is of no use unless every past input has its `present` output.
  KeyValueCache(const ModelInputs& inputs, const onnx::Graph& graph);

  [[nodiscard]] bool is_usable() const { return !entries_.empty(); }
  // The positions that it holds.
  [[nodiscard]] int64_t length() const { return length_; }
  [[nodiscard]] FreeSlots free_slots() const { return free_slots_; }
  // With GroupQueryAttention, the model drops old positions unless there are free slots for the new ones.
  [[nodiscard]] bool is_windowed() const { return is_windowed_; }

  // The next run's past inputs, without their data.
  [[nodiscard]] Feeds PastInputs(const Use& use) const;
  // The outputs that it takes from the next run. Those for an encoder come only from the run that has no past.
  [[nodiscard]] Names Presents() const;
  // Has the plan store their values.
  void Keep(Draft& draft, std::span<const Value> presents, const Use& use) const;
  // Adds the run to the job, with the cache bound to it. If that job fails, the cache must be cleared.
  void AddRun(Runner& runner, backend::Job& job, Run run, const Use& use);
  void Clear();

 private:
  struct Entry {
    // The shape of its values in so many slots.
    [[nodiscard]] Shape ShapeWith(int64_t slots) const;

    const ModelInputs::Input* past = nullptr;
    backend::Handle values{};
  };

  void Resize(Runner& runner, backend::Job& job, int64_t slots);

  std::vector<Entry> entries_;
  // The index of each, by the names of the slots that read it and that store it.
  ByName<int64_t> by_slot_;
  int64_t length_ = 0;
  int64_t slots_ = 0;
  FreeSlots free_slots_ = FreeSlots::kNone;
  bool is_windowed_ = false;
};

}  // namespace ontrain::training
