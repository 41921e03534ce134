#pragma once

#include "base/tensor.h"

// Patterns that a formula leaves in a float tensor, and that training would not. A tensor without data has none.
namespace ontrain::training {

// One value throughout.
bool IsUniform(const Tensor& tensor);
// Only 0, 1, and what excludes a position from a softmax.
bool IsMask(const Tensor& tensor);
// Only whole numbers and halves.
bool HasRoundValues(const Tensor& tensor);
// Round values, stretches of a ramp, or any long run in one direction: positions, grids, anchors, slopes.
bool IsSeries(const Tensor& tensor);
// Most elements come again a few places on, as a detector's anchor boxes do.
bool HasRepeats(const Tensor& tensor);
// A symmetric bump, such as a Hann window.
bool IsWindow(const Tensor& tensor);
// Sines and cosines of several frequencies: a Fourier or cosine basis, with any window, or a table of positions.
bool HasSinusoids(const Tensor& tensor);
// Bumps that follow one another along a spectrum, such as mel filters.
bool IsFilterbank(const Tensor& tensor);

// Long filters that are each their own mirror image, or its negative, as those of signal processing are.
bool HasSymmetricFilters(const Tensor& tensor);
// A matrix each of whose outputs is one input times a number. The identity does not count.
bool IsSelection(const Tensor& tensor);
// The rows or the columns are orthonormal.
bool IsOrthonormal(const Tensor& tensor);

// A whole number, the root of one, or the inverse of either: 2, 0.125, 1 / sqrt(3).
bool IsPlainNumber(double number);
// Whether a model's code could hold it: it has few digits, as 0.18215 and 1 / 0.07 do, or is a known constant.
bool IsLiteral(double number);

}  // namespace ontrain::training
