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

}  // namespace ontrain::kernels
