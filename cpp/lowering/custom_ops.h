#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "include/ontrain_custom_op.h"

namespace ontrain {

// A user's operator. The functions are OntrainOp's, except that they fail by throwing.
struct CustomOp {
  using Function = std::function<void(OntrainCall&)>;

  std::string domain;
  std::string name;
  Function outputs;
  Function forward;
  // May be empty.
  Function backward;
};

// The operators of a linked or loaded library: CustomOpsOf(RegisterCustomOps(), "my_ops"). Fails with kCustomOp, naming
// the library, if it was built with another version of the header.
std::vector<CustomOp> CustomOpsOf(const OntrainLibrary* library, const std::string& library_name);

namespace onnx {
struct Model;
}  // namespace onnx

namespace lowering {

class Registry;

// The standard operators and these, which take the place of any with their names. Fails with kCustomOp if a name is
// given twice. Graphs that are lowered with it, and their plans, must not outlive it.
std::shared_ptr<const Registry> RegistryWith(std::vector<CustomOp> ops);

// The name of a user's operator that the model has a node of. Empty if there is none.
std::string CustomOpIn(const onnx::Model& model, const Registry& registry);

}  // namespace lowering
}  // namespace ontrain
