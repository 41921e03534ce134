#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "training/model/inputs.h"
#include "training/values.h"

namespace ontrain::training {

// The past inputs of a decoder, for one sequence. They may have more slots than positions, so that their shapes, and
// with them the plan, seldom change.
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

  struct Entry {
    const ModelInputs::Input* past = nullptr;
    std::string present;
    Tensor values;
  };

  // Has no entries unless every past input has its `present` output.
  KeyValueCache(const ModelInputs& inputs, const onnx::Graph& graph);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  // An encoder-decoder's keys and values of the encoder's output. They come from the run that has no past.
  [[nodiscard]] std::vector<Entry>& encoder_entries() { return encoder_entries_; }
  // The positions that it holds.
  [[nodiscard]] int64_t length() const { return length_; }
  [[nodiscard]] int64_t slots() const { return slots_; }
  [[nodiscard]] FreeSlots free_slots() const { return free_slots_; }
  // With GroupQueryAttention, the model drops old positions unless there are free slots for the new ones.
  [[nodiscard]] bool is_windowed() const { return is_windowed_; }

  // At least as many as its length.
  void SetSlots(int64_t slots);
  // One tensor for each entry, with `count` positions.
  void Append(std::span<const Tensor> fresh, int64_t count);
  void Clear();

 private:
  std::vector<Entry> entries_;
  std::vector<Entry> encoder_entries_;
  int64_t length_ = 0;
  int64_t slots_ = 0;
  FreeSlots free_slots_ = FreeSlots::kNone;
  bool is_windowed_ = false;
};

}  // namespace ontrain::training
