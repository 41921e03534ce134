#include "training/front_ends/parameter_groups.h"

#include "base/error.h"
#include "training/model/names.h"

namespace ontrain::training {
namespace {

struct Member {
  // Its own name comes first, and then its modules.
  Names names;
  bool is_bias_or_norm = false;
};

std::vector<Member> MembersOf(const TrainingSpec& spec, const std::vector<FileTensor>& tensors) {
  ByName<const FileTensor*> in_file;
  for (const FileTensor& tensor : tensors) in_file[tensor.name] = &tensor;
  std::vector<Member> members;
  for (const ParameterInfo& parameter : spec.parameters) {
    if (spec.weights.at(parameter.name).statistic) continue;
    Member& member = members.emplace_back(Member{{parameter.name}, parameter.dims.size() <= 1});
    const auto found = in_file.find(parameter.name);
    if (found == in_file.end()) continue;
    member.names.insert(member.names.end(), found->second->modules.begin(), found->second->modules.end());
    member.is_bias_or_norm = found->second->is_bias_or_norm;
  }
  return members;
}

}  // namespace

void ApplyGroups(const std::vector<ParameterGroup>& groups, const std::vector<FileTensor>& tensors,
                 TrainingSpec& spec) {
  if (groups.empty()) return;
  const std::vector<Member> members = MembersOf(spec, tensors);
  for (const ParameterGroup& group : groups) {
    const auto apply_to = [&](const Member& member) {
      OptimizerSpec::Override& own = spec.optimizer.overrides[member.names[0]];
      if (!own.rate_scale) own.rate_scale = group.rate_scale;
      if (!own.weight_decay) own.weight_decay = group.weight_decay;
    };
    for (const Member& member : members) {
      if (group.biases_and_norms && member.is_bias_or_norm) apply_to(member);
    }
    for (const Pattern& pattern : group.match) {
      Names others;
      for (const Member& member : members) {
        if (Matches(pattern, member.names)) {
          apply_to(member);
        } else {
          others.push_back(member.names[0]);
        }
      }
      if (others.size() < members.size()) continue;
      Fail(ErrorCode::kInvalidArgument, "The pattern \"", pattern.text, "\" in optimizer.groups matches no parameter.",
           Suggestions(pattern.text, others), " inspect() lists them all.");
    }
  }
}

}  // namespace ontrain::training
