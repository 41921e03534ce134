// Included before each of pthreadpool's sources. Its threads spin a million times, tens of milliseconds, before they
// sleep. A browser has other threads to run, and a spinning one keeps a core from the very thread that it waits for.
#include "threadpool-common.h"

#undef PTHREADPOOL_SPIN_WAIT_ITERATIONS
#define PTHREADPOOL_SPIN_WAIT_ITERATIONS 10000
