#include "webgpu/submission.h"

#include <utility>

#include "backend/failures.h"

namespace ontrain::webgpu {

backend::Outcome Submission::Wait() {
  backend::Outcome outcome{.completed_commands = is_cut ? job.commands().size() - 1 : 0};
  try {
    const Status status = results->Wait();
    if (status.check != 0) {
      const auto& [command, plan, instruction] = checks[status.check - 1];
      outcome.completed_commands = command;
      try {
        backend::FailOnElement(*instruction, status.position, status.value);
      } catch (const Error& error) {
        backend::FailIn(*plan, *instruction, error);
      }
    }
    for (size_t i = 0; i < downloads.size(); ++i) results->ReadDownload(i, downloads[i].bytes());
    outcome.downloads = std::move(downloads);
    size_t dispatch = 0;
    for (auto& [entry, end] : timings) {
      while (dispatch < end) entry.seconds += results->SecondsOfTimed(dispatch++);
      outcome.timings.push_back(std::move(entry));
    }
    outcome.completed_commands = job.commands().size();
  } catch (...) {
    outcome.failure = std::current_exception();
  }
  return outcome;
}

}  // namespace ontrain::webgpu
