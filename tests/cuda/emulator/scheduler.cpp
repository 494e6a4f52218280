// Runs a CUDA launch on one CPU thread, with a fiber for each CUDA thread.
//
// Thread blocks run one after another. Each warp runs alone until its next barrier, and each lane
// until its next shuffle, which is as far out of step as a GPU may let them get. So code that
// lacks a barrier goes wrong here in the forward order or the backward one.
#include <ucontext.h>

#include <cstdlib>

namespace emulator {
struct Index {
  unsigned x;
};
}  // namespace emulator

emulator::Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 16;

enum class Stop { shuffle, barrier, finished };

// The ucontext functions make a system call at every switch, so they only start a fiber. `noipa`
// stops the optimiser from concluding that a switch leaves memory and registers alone.
using Context = void* [5];

struct Fiber {
  Context context;
  char* stack;
  bool started;
  Stop stop;
  int line;
  unsigned mask, source_lane;
  unsigned long long sent, received;
};

Fiber fibers[MOST_THREADS];
Context scheduler;
void (*kernel)(const char*);
const char* arguments;

__attribute__((noipa)) void jump(Context to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_context(Context from, Context to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void wait_at(Stop stop, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stop = stop;
  fiber.line = line;
  switch_context(fiber.context, scheduler);
}

void run_kernels() {
  for (;;) {
    kernel(arguments);
    wait_at(Stop::finished, 0);
  }
}

__attribute__((noipa)) void start(Fiber& fiber) {
  static ucontext_t entry;
  if (!fiber.stack) fiber.stack = static_cast<char*>(std::malloc(STACK_BYTES));
  fiber.started = true;
  getcontext(&entry);
  entry.uc_stack.ss_sp = fiber.stack;
  entry.uc_stack.ss_size = STACK_BYTES;
  makecontext(&entry, run_kernels, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&entry);
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  Fiber& fiber = fibers[thread];
  if (fiber.started) switch_context(scheduler, fiber.context);
  else start(fiber);
}

bool stopped_together(const Fiber* first, unsigned count) {
  for (const Fiber* other = first; other < first + count; ++other)
    if (other->stop != first->stop || other->line != first->line) return false;
  return true;
}

unsigned in_order(unsigned position, unsigned count, bool backward) {
  return backward ? count - 1 - position : position;
}

// Until the warp finishes or reaches a barrier. Like those below, it returns a fault or null.
const char* run_warp(unsigned warp, bool backward) {
  Fiber* lanes = fibers + warp * WARP;
  for (;;) {
    for (unsigned lane = 0; lane < WARP; ++lane) resume(warp * WARP + in_order(lane, WARP, backward));
    if (!stopped_together(lanes, WARP)) return "a warp's lanes wait at different places";
    if (lanes->stop != Stop::shuffle) return nullptr;
    for (Fiber* lane = lanes; lane < lanes + WARP; ++lane) {
      if (lane->mask != ~0u || lane->source_lane >= WARP) return "a shuffle is not of a whole warp";
      lane->received = lanes[lane->source_lane].sent;
    }
  }
}

const char* run_block(bool backward) {
  const unsigned warps = blockDim.x / WARP;
  do {
    for (unsigned warp = 0; warp < warps; ++warp)
      if (const char* fault = run_warp(in_order(warp, warps, backward), backward)) return fault;
    if (!stopped_together(fibers, blockDim.x)) return "some threads miss a barrier";
  } while (fibers->stop != Stop::finished);
  return nullptr;
}

}  // namespace

// Builds that count are compiled as for ThreadSanitizer, whose hooks report every access.
extern "C" {
const char *watched_start, *watched_end;
unsigned long long bytes_read, ticks;

void __tsan_read_range(const char* address, unsigned long size) {
  if (address >= watched_start && address < watched_end) bytes_read += size;
}
void __tsan_write_range(const char*, unsigned long) {}
void __tsan_init() {}
#define HOOKS(size)                                                                  \
  void __tsan_read##size(const char* address) { __tsan_read_range(address, size); } \
  void __tsan_write##size(const char*) {}
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
}

namespace emulator {

void tick() { ++ticks; }

void barrier(int line) { wait_at(Stop::barrier, line); }

unsigned long long shuffle(unsigned mask, unsigned long long bits, unsigned source_lane, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.mask = mask;
  fiber.sent = bits;
  fiber.source_lane = source_lane;
  wait_at(Stop::shuffle, line);
  return fiber.received;
}

}  // namespace emulator

extern "C" const char* launch(void (*call)(const char*), const char* cells, void (*poison)(),
                              unsigned blocks, unsigned threads, bool backward) {
  if (blocks == 0 || threads == 0 || threads > MOST_THREADS || threads % WARP)
    return "a launch needs a block, and from 1 to 32 whole warps in it";
  kernel = call;
  arguments = cells;
  gridDim.x = blocks;
  blockDim.x = threads;
  for (unsigned block = 0; block < blocks; ++block) {
    blockIdx.x = in_order(block, blocks, backward);
    poison();
    if (const char* fault = run_block(backward)) {
      for (Fiber& fiber : fibers) fiber.started = false;  // they are stuck inside the kernel
      return fault;
    }
  }
  return nullptr;
}
