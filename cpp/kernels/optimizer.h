#pragma once

#include <cstdint>
#include <span>

// Each function makes one threaded pass over all its tensors, with the same bits on any number of threads.
// Every tensor brings its own settings. Moments that would be subnormal become zero: WebAssembly cannot flush them,
// and they are slow.
namespace ontrain::kernels {

enum class AdamRule : uint8_t {
  // torch.optim.AdamW, and ONNX Runtime's adam_mode 0: the weights decay before the update.
  kDecoupledDecay,
  // torch.optim.Adam: weight_decay * weights is added to the gradient.
  kCoupledDecay,
  // ONNX Runtime's adam_mode 1, and Samsung ONE: epsilon is added before bias correction, and decay comes last.
  kLateDecay,
};

struct AdamUpdate {
  float* weights = nullptr;
  // Null stands for zeros.
  const float* gradient = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  int64_t size = 0;

  AdamRule rule = AdamRule::kDecoupledDecay;
  double learning_rate = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  // This update's number, from 1.
  int64_t step = 1;
  bool correct_bias = true;
};

// torch.optim.SGD without dampening.
struct SgdUpdate {
  float* weights = nullptr;
  // Null stands for zeros.
  const float* gradient = nullptr;
  // Starts at zero. Null for no momentum.
  float* velocity = nullptr;
  int64_t size = 0;

  double learning_rate = 0;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

// Gradients are read as gradient * gradient_scale, and are left as they are.
void ApplyAdam(std::span<const AdamUpdate> updates, float gradient_scale);
void ApplySgd(std::span<const SgdUpdate> updates, float gradient_scale);

// Finite exactly when every element is: large values do not overflow it.
double SumOfSquares(std::span<const std::span<const float>> tensors);

}  // namespace ontrain::kernels
