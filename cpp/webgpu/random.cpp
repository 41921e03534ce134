// Random numbers, with the bits that the CPU draws.
#include <algorithm>

#include "webgpu/launch.h"

namespace ontrain::webgpu {

Shader& DefineRandom(Shader& shader, const Instruction& instruction, const View& key) {
  const auto [stream, ratio] = instruction.As<RandomStream>();
  const auto threshold = static_cast<int64_t>(ratio > 0 ? std::min(ratio, 1.0F) * 0x1p32F : 0);
  return shader.Reads("seed", key)
      .With("stream_low", static_cast<uint32_t>(stream))
      .With("stream_high", static_cast<uint32_t>(stream >> 32U))
      .With("threshold", threshold)
      .With("drops_all", threshold >> 32)
      .Defines(
          R"(fn stream_key() -> Int { return mix_key(mix_key(seed(0), seed(1)), Int(u.stream_low, u.stream_high)); }
fn is_kept(key: Int, position: Int) -> bool {
  return u.drops_all == 0 && mix_key(key, shifted_right(position, 1))[position.x % 2] >= u.threshold;
})");
}

template <>
void Emit<Op::kRandomMask>(const Instruction& instruction, Kernel& kernel) {
  const View& y = instruction.outputs[0];
  DefineRandom(kernel.Add().Writes("y", y), instruction, instruction.inputs[0])
      .ForEach(y.size(), "set_y(i, truth(is_kept(stream_key(), Int(i, 0))));");
}

template <>
void Emit<Op::kRandomUniform>(const Instruction& instruction, Kernel& kernel) {
  const View& y = instruction.outputs[0];
  DefineRandom(kernel.Add().Writes("y", y), instruction, instruction.inputs[0])
      .ForEach(y.size(), "set_y(i, f32(mix_key(stream_key(), Int(i, 0)).y >> 8) * 0x1p-24);");
}

}  // namespace ontrain::webgpu
