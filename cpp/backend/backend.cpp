#include "backend/backend.h"

#include "backend/job.h"

namespace ontrain::backend {

Handle Backend::Widened(Handle halves) {
  Job job;
  const size_t ticket = job.Download(std::move(halves));
  return Adopt(Submit(std::move(job))->Wait().Take(ticket).Widened());
}

}  // namespace ontrain::backend
