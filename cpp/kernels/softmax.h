#pragma once

#include <cstdint>

#include "kernels/work.h"

// Each may write its first result over its first operand. A row that is all -infinity has probability zero everywhere.
namespace ontrain::kernels {

void Softmax(Rows rows, const float* x, float* y);
void LogSoftmax(Rows rows, const float* x, float* y);
void SoftmaxGradient(Rows rows, const float* dy, const float* y, float* dx);

// Each row's -weight * log softmax[label], and its gradient. `losses` may be null.
void CrossEntropy(Rows rows, const float* logits, const int64_t* labels, const float* weights, float* gradient,
                  float* losses);

// The steps of a softmax over one row, on the calling thread.

// It skips NaN, which the sum then brings back.
float LargestOf(const float* x, int width);
// What to subtract from the row so that no exponential overflows.
float ShiftFor(float largest);
// The sum of exp(x - shift), whose terms go to `terms` unless it is null.
float SumExponentials(const float* x, int width, float shift, float* terms);
// Results that would be subnormal are zero.
void Scale(float* x, int width, float factor);

}  // namespace ontrain::kernels
