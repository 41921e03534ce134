#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "graph/plan.h"

namespace ontrain::webgpu {

inline constexpr int kThreads = 256;
// A system resets a GPU that takes about two seconds over one submit. A slow integrated one does this in a fifth of
// one.
inline constexpr double kFlopsPerSubmit = 2e10;

// "f32" for floats and halves, or for every other type "Int": 64 bits in a vec2u.
const char* WgslType(DataType type);

// One run of a shader, before its tensors have places.
struct Launch {
  // The first uniforms, which are filled in for each run. The operands' offsets come last.
  enum Header : uint8_t { kGroups, kFirstGroup, kSharers, kAdds, kCheck, kHeaderSize };
  struct Operand {
    int buffer = -1;
    DataType type = DataType::kFloat32;
    int64_t offset = 0;
    bool is_written = false;
    // The bytes of its buffer that it lies within, in multiples of eight.
    int64_t begin = 0;
    int64_t end = 0;
  };

  // WGSL without its pages. It holds no size, so that other shapes need no other shader.
  const std::string* source = nullptr;
  std::vector<Operand> operands;
  std::vector<uint32_t> uniforms = std::vector<uint32_t>(kHeaderSize);
  int64_t groups = 0;
  // It has nothing to do with the launches beside it that have its source, so one dispatch may run them all.
  bool shares_dispatch = false;
  // It only copies its first operand to its second, and need not run if that is the same memory.
  bool is_needless_in_place = false;
  // It may write the job's status.
  bool checks = false;
  double flops = 0;
  // The flops of a large product that takes as long.
  double cost = 0;
};

// The words of uniforms that a launch takes up.
size_t RecordSize(const Launch& launch);

// The whole shader, for operands that lie on these of the dispatch's pages.
std::string ShaderFor(const Launch& launch, std::string_view page_of_operand);

// Writes a launch. Its code can call what library.cpp defines, and sees:
//   group, thread  the workgroup, and the place in it
//   u.adds         whether the instruction adds to its first output
// Indices are u32, in which negative strides wrap to the right sum.
class Shader {
 public:
  // name(i) gives an element, counted from the view's first. An absent view is all zeros.
  Shader& Reads(std::string_view name, const View& view);
  // Likewise, and set_name(i, value) changes one, unless a check has failed or the view is absent.
  Shader& Writes(std::string_view name, const View& view);
  // u.name
  Shader& With(std::string_view name, int64_t value);
  Shader& WithFloat(std::string_view name, float value);
  // Functions and variables.
  Shader& Defines(std::string_view wgsl);
  // locate(i) sets at0, at1... to the offsets of the i-th element of `shape`, for each list of strides.
  Shader& Locates(Shape shape, std::vector<Shape> strides);
  // name(value) combines the values of `lanes` threads that are `spacing` apart, by an expression in a and b. Both are
  // powers of two. Every thread must call it, and gets the result.
  Shader& Combines(std::string_view name, std::string_view type, std::string_view expression,
                   std::string_view lanes = "256", std::string_view spacing = "1");

  // Each of these ends the shader. `code` runs for each i below `count`, or in each thread of `groups`.
  void ForEach(int64_t count, std::string_view code);
  void ForGroups(int64_t groups, std::string_view code, int threads = kThreads);

  Launch launch;
  // What `launch.source` is to point to.
  std::string source;

 private:
  void AddOperand(std::string_view name, const View& view, bool is_written);

  std::string fields_;
};

// Drops the axes of size 1, and merges neighbours that every list of strides walks evenly.
void MergeAxes(Shape& shape, std::vector<Shape>& strides);

// The launches of one instruction.
class Kernel {
 public:
  // `workspace` is the number of a buffer that only this instruction uses while it runs.
  explicit Kernel(int workspace) : workspace_(workspace) {}

  Shader& Add() { return shaders.emplace_back(); }
  // Uninitialised and contiguous.
  View Workspace(DataType type, const Shape& shape);

  std::deque<Shader> shaders;
  int64_t workspace_bytes = 0;

 private:
  int workspace_;
};

// Each primitive defines this in its family's file. An instruction whose outputs are all empty never reaches it.
template <Op kOp>
void Emit(const Instruction& instruction, Kernel& kernel);

// What several families need.
// With any strides on both sides. `adds` is a condition in WGSL.
void EmitCopy(Kernel& kernel, const View& x, const View& y, std::string_view adds = "false",
              bool shares_dispatch = false);
// Writes the status if `is_bad`, an expression in i, holds for any i below `count`, with the first such i and its
// `value`.
void EmitCheck(Shader& shader, int64_t count, std::string_view is_bad, std::string_view value,
               std::string_view afterwards = "");
// Defines stream_key(), and is_kept(that key, position): the element of the instruction's kRandomMask.
Shader& DefineRandom(Shader& shader, const Instruction& instruction, const View& key);
// A function of a and b, of one type, as an expression.
std::string Binary(Function function, DataType type);

// A contiguous tensor as [outer, length, inner], around the axes [begin, end).
struct AxisSplit {
  AxisSplit(const View& view, int begin, int end)
      : outer(Product(view.shape, 0, begin)),
        length(Product(view.shape, begin, end)),
        inner(Product(view.shape, end, view.rank())) {}

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Reduces `term`, an expression in the flat index i, along `length` and into y. `shader` has what `term` reads.
void EmitReduction(Kernel& kernel, Shader shader, std::string_view term, Reducer reducer, AxisSplit split,
                   const View& y);

}  // namespace ontrain::webgpu
