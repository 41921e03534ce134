#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "webgpu/shaders.h"

namespace ontrain::webgpu {

// Where a buffer begins.
struct Place {
  uint32_t page = 0;
  int64_t offset = 0;
};

// The operands that must first be copied to one further page, if a dispatch cannot bind all the launch's. They
// are only read, since no launch with so many operands writes more than five.
std::vector<size_t> OperandsToGather(const Launch& launch, std::span<const Place> buffers);

// Turns launches, and the places that their buffers have on this run, into a device's commands.
class Encoder {
 public:
  struct Options {
    bool adds = false;
    // What it reports if it checks, and fails.
    uint32_t check = 0;
    bool is_timed = false;
    // It does not depend on the launches of the last dispatch, and may join them.
    bool is_independent = false;
  };

  explicit Encoder(Shaders& shaders) : shaders_(shaders) {}

  void Dispatch(const Launch& launch, std::span<const Place> buffers, const Options& options);
  void Download(Place place, int64_t bytes);

  [[nodiscard]] const std::vector<Command>& commands() const { return commands_; }
  [[nodiscard]] const std::vector<uint32_t>& uniforms() const { return uniforms_; }
  [[nodiscard]] size_t timed_dispatches() const { return timed_dispatches_; }
  [[nodiscard]] bool is_cut() const { return is_cut_; }

 private:
  [[nodiscard]] bool CanJoinLast(const Command& command, const Launch& launch) const;
  void MakeRoomInSubmit(double cost);
  void Append(Command command, const Launch& launch, std::span<const Place> buffers, const Options& options,
              int64_t first_group, int64_t end_group);

  Shaders& shaders_;
  std::vector<Command> commands_;
  std::vector<uint32_t> uniforms_;
  size_t timed_dispatches_ = 0;
  double cost_of_submit_ = 0;
  bool is_cut_ = false;
};

}  // namespace ontrain::webgpu
