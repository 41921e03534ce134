// Times single products and convolutions of the benchmark's workloads, for tuning: `npm run bench:kernels`.
// Arguments: the thread count, and a word that picks cases by name.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "base/random.h"
#include "base/tensor.h"
#include "base/text.h"
#include "kernels/convolution.h"
#include "kernels/matmul.h"
#include "microkernels.h"
#include "tiles.h"

namespace ontrain::bench {
namespace {

struct Case {
  std::string name;
  double flops;
  // Makes the operands, and gives what is timed.
  std::function<std::function<void()>()> prepare;
};

Tensor Noise(int64_t size) {
  Tensor tensor(DataType::kFloat32, {size});
  for (int64_t i = 0; i < size; ++i) tensor.data<float>()[i] = RandomUniform(1, i) - 0.5F;
  return tensor;
}

// Weights that a real step reads once, and so from memory: each call takes the next copy.
class ColdWeights {
 public:
  explicit ColdWeights(int64_t size) : size_(size), values_(DataType::kFloat32, {std::max(size, kFloats)}) {
    std::fill_n(values_.data<float>(), values_.size(), 0.01F);
  }

  const float* Next() {
    offset_ = offset_ + (2 * size_) > values_.size() ? 0 : offset_ + size_;
    return values_.data<float>() + offset_;
  }

 private:
  static constexpr int64_t kFloats = int64_t{12} << 20;

  int64_t size_;
  int64_t offset_ = 0;
  Tensor values_;
};

// `form` has a T for each of a and b that is transposed, as in "NT".
Case Product(const char* name, const std::string& form, int64_t m, int64_t n, int64_t k, int64_t batch = 1) {
  const auto prepare = [=]() -> std::function<void()> {
    const kernels::MatMul product({.shape = {batch, m, n},
                                   .depth = k,
                                   .a_strides = form[0] == 'T' ? Shape{m * k, 1, m} : Shape{m * k, k, 1},
                                   .b_strides = form[1] == 'T' ? Shape{n * k, 1, k} : Shape{n * k, n, 1},
                                   .y_strides = {m * n, n, 1}});
    const bool cold = form[0] == 'N' && batch == 1;
    return [=, a = Noise(batch * m * k), b = Noise(batch * k * n), y = Noise(batch * m * n),
            weights = ColdWeights(k * n), workspace = Noise(product.WorkspaceBytes() / 4)]() mutable {
      product.Run(a.data<float>(), cold ? weights.Next() : b.data<float>(), nullptr, y.data<float>(),
                  workspace.data<float>());
    };
  };
  return {Text(name, " ", form, " ", Shape{batch, m, n, k}), 2.0 * static_cast<double>(batch * m * n * k), prepare};
}

Case Quantized(int64_t m, int64_t n, int64_t k, bool transposed) {
  const auto prepare = [=]() -> std::function<void()> {
    const kernels::QuantizedShape shape = {.m = m, .n = n, .k = k, .transposed = transposed};
    return [=, a = Noise(m * std::max(n, k)), y = Noise(m * std::max(n, k)), codes = Noise(n * k / 8),
            scales = Noise(n * k / 32), workspace = Noise(kernels::QuantizedWorkspaceBytes(shape) / 4)] {
      kernels::QuantizedMatMul(shape, a.data<float>(), {codes.data<uint8_t>(), scales.data<float>()}, y.data<float>(),
                               workspace.data<float>());
    };
  };
  return {Text("4-bit ", transposed ? "NN " : "NT ", Shape{m, n, k}), 2.0 * static_cast<double>(m * n * k), prepare};
}

// A linear layer's three products.
void AddLinear(std::vector<Case>& cases, const char* name, int64_t rows, int64_t in, int64_t out) {
  cases.push_back(Product(name, "NN", rows, out, in));
  cases.push_back(Product(name, "NT", rows, in, out));
  cases.push_back(Product(name, "TN", in, out, rows));
}

// A square, padded convolution and its gradients. `layer` is batch, size, groups, in, out, kernel and stride.
void AddConv(std::vector<Case>& cases, const char* name, const Shape& layer) {
  const int64_t size = layer[1];
  const kernels::ConvAxis axis = {size, DivideRoundingUp(size, layer[6]), layer[5], layer[6], 1, layer[5] / 2};
  const kernels::ConvShape shape = {layer[0], layer[2], layer[3], layer[4], {kernels::ConvAxis{}, axis, axis}};
  const int64_t weights = shape.groups * shape.in_channels * shape.out_channels * shape.taps();
  for (const std::string result : {"y", "dx", "dw"}) {
    if (result == "dx" && shape.groups * shape.in_channels < 4) continue;
    const auto prepare = [=]() -> std::function<void()> {
      const int64_t bytes =
          std::max({kernels::ConvWorkspaceBytes(shape), kernels::ConvInputGradientWorkspaceBytes(shape),
                    kernels::ConvFilterGradientWorkspaceBytes(shape)});
      return [=, xs = Noise(shape.batch * size * size * shape.groups * shape.in_channels), ws = Noise(weights),
              ys = Noise(shape.output_pixels() * shape.groups * shape.out_channels), space = Noise(bytes / 4)] {
        auto* x = xs.data<float>();
        auto* w = ws.data<float>();
        auto* y = ys.data<float>();
        if (result == "y") kernels::Conv(shape, x, w, nullptr, {}, y, space.data<float>());
        if (result == "dx") kernels::ConvInputGradient(shape, y, w, x, space.data<float>());
        if (result == "dw") kernels::ConvFilterGradient(shape, y, x, false, w, space.data<float>());
      };
    };
    cases.push_back(
        {Text(name, " ", result, " ", layer), 2.0 * static_cast<double>(shape.output_pixels() * weights), prepare});
  }
}

std::vector<Case> Cases() {
  std::vector<Case> cases = {Product("mlp", "NT", 64, 500, 784), Product("mlp", "TN", 500, 784, 64)};
  AddConv(cases, "cnn", {64, 28, 1, 1, 32, 3, 1});
  AddConv(cases, "cnn", {64, 14, 1, 32, 64, 3, 1});
  AddLinear(cases, "cnn", 64, 3136, 128);
  AddConv(cases, "resnet", {8, 112, 1, 3, 64, 7, 2});
  for (const int64_t scale : {1, 2, 4, 8}) {
    AddConv(cases, "resnet", {8, DivideRoundingUp(28, scale), 1, 64 * scale, 64 * scale, 3, 1});
  }
  AddConv(cases, "resnet", {8, 28, 1, 64, 128, 3, 2});
  AddConv(cases, "resnet", {8, 7, 1, 256, 512, 3, 2});
  AddConv(cases, "mobilenet", {8, 64, 96, 1, 1, 3, 2});
  AddConv(cases, "mobilenet", {8, 32, 144, 1, 1, 3, 1});
  AddConv(cases, "mobilenet", {8, 4, 960, 1, 1, 3, 1});
  AddLinear(cases, "mobilenet", 32768, 16, 96);
  AddLinear(cases, "mobilenet", 8192, 24, 144);
  AddLinear(cases, "mobilenet", 512, 384, 64);
  AddLinear(cases, "encoder", 512, 384, 384);
  AddLinear(cases, "encoder", 512, 384, 1536);
  AddLinear(cases, "encoder", 512, 1536, 384);
  for (const Case& more :
       {Product("encoder", "NT", 64, 64, 32, 96), Product("encoder", "NN", 64, 32, 64, 96),
        Product("encoder", "TN", 64, 32, 64, 96), Product("lora", "NN", 128, 1536, 576),
        Product("lora", "NT", 128, 576, 1536), Product("lora", "NN", 128, 576, 1536),
        Product("lora", "NT", 128, 1536, 576), Product("lora", "NT", 128, 8, 576), Product("lora", "NT", 128, 576, 8),
        Product("lora", "TN", 8, 576, 128), Product("token", "NN", 1, 1536, 576), Product("token", "NT", 1, 1536, 576),
        Quantized(1, 1536, 576, false), Quantized(128, 1536, 576, false), Quantized(128, 1536, 576, true)}) {
    cases.push_back(more);
  }
  return cases;
}

// Calls `run` for some milliseconds, and gives the seconds of one call.
double Seconds(const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (int calls = 1;; ++calls) {
    run();
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    if (elapsed.count() > 0.003) return elapsed.count() / calls;
  }
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The machine's speed drifts, so each round is set against the peak measured just before it.
void Report(const std::string& name, double flops, const std::function<void()>& run, int threads) {
  constexpr int kRounds = 9;
  std::vector<double> times;
  std::vector<double> shares;
  for (int round = 0; round < kRounds; ++round) {
    const int pieces = 8 * threads;
    const double peak = pieces * kPeakFlops / Seconds([&] { ParallelFor(pieces, [](int64_t) { RunPeak(); }); });
    times.push_back(Seconds(run));
    shares.push_back(flops / times.back() / peak);
  }
  std::printf("%-46s %8.3f ms %6.1f GFLOP/s %4.0f%% of peak\n", name.c_str(), 1e3 * Median(times),
              flops / Median(times) / 1e9, 100 * Median(shares));
}

void Report(const Pairing& pairing) {
  std::vector<double> ratios(15);
  for (double& ratio : ratios) ratio = Seconds(pairing.ours) / Seconds(pairing.xnnpack);
  std::ranges::sort(ratios);
  std::printf("%-46s %5.2f times XNNPACK's time (quartiles %.2f to %.2f)\n", pairing.name.c_str(), ratios[7], ratios[3],
              ratios[11]);
}

}  // namespace
}  // namespace ontrain::bench

int main(int count, char** arguments) {
  namespace bench = ontrain::bench;
  const std::string word = count > 2 ? arguments[2] : "";
  for (const bench::Tile& tile : bench::Tiles()) {
    if (tile.name.find(word) != std::string::npos) bench::Report(tile.name, bench::kTileFlops, tile.run, 1);
  }
  for (const bench::Pairing& pairing : bench::Pairings()) {
    if (("xnnpack " + pairing.name).find(word) != std::string::npos) bench::Report(pairing);
  }
  const int threads = count > 1 ? static_cast<int>(std::strtol(arguments[1], nullptr, 10)) : 2;
  ontrain::SetThreadCount(threads);
  for (const bench::Case& each : bench::Cases()) {
    if (each.name.find(word) != std::string::npos) bench::Report(each.name, each.flops, each.prepare(), threads);
  }
  ontrain::SetThreadCount(1);
}
