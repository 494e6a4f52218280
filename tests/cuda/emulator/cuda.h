// Just enough of CUDA C for g++ to compile the kernels unchanged. scheduler.cpp runs them.
// No system header is included, which keeps each build to a fraction of a second.

struct Half;
struct Bfloat;

namespace emulator {

struct Index {
  unsigned x;
};

// Each of these stops the calling thread until the others arrive. `line` tells call sites apart.
void barrier(int line);
unsigned long long shuffle(unsigned mask, unsigned long long bits, unsigned source_lane, int line);

void tick();  // for a test to plant where it wants to count

template <typename T>
T shuffle_value(unsigned mask, T value, unsigned source_lane, int line) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = shuffle(mask, bits, source_lane, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// The NumPy name of each type that a kernel may take.
template <typename T> struct Name;
template <> struct Name<float> { static constexpr const char* text = "float32"; };
template <> struct Name<double> { static constexpr const char* text = "float64"; };
template <> struct Name<Half> { static constexpr const char* text = "float16"; };
template <> struct Name<Bfloat> { static constexpr const char* text = "bfloat16"; };
template <> struct Name<bool> { static constexpr const char* text = "bool"; };
template <> struct Name<signed char> { static constexpr const char* text = "int8"; };
template <> struct Name<unsigned char> { static constexpr const char* text = "uint8"; };
template <> struct Name<short> { static constexpr const char* text = "int16"; };
template <> struct Name<unsigned short> { static constexpr const char* text = "uint16"; };
template <> struct Name<int> { static constexpr const char* text = "int32"; };
template <> struct Name<long long> { static constexpr const char* text = "int64"; };

struct Parameter {
  const char* type;
  int is_pointer;
};

template <typename T> constexpr Parameter parameter = {Name<T>::text, 0};
template <typename T> constexpr Parameter parameter<T*> = {Name<T>::text, 1};
template <typename T> constexpr Parameter parameter<const T*> = {Name<T>::text, 1};

// A kernel's parameters, ending in a null.
template <typename... Types>
const Parameter* parameters(void (*)(Types...)) {
  static constexpr Parameter list[] = {parameter<Types>..., {nullptr, 0}};
  return list;
}

// Call a kernel with its arguments, which lie in one 8-byte cell each.
struct Caller {
  template <typename... Types>
  Caller(void (*kernel)(Types...), Types... arguments) { kernel(arguments...); }
};

template <typename T>
T next_argument(const char*& cell) {
  T value;
  __builtin_memcpy(&value, cell, sizeof value);
  cell += 8;
  return value;
}

template <typename... Types>
void call(void (*kernel)(Types...), const char* cells) {
  Caller{kernel, next_argument<Types>(cells)...};  // braces evaluate from left to right
}

}  // namespace emulator

extern emulator::Index threadIdx, blockIdx, blockDim, gridDim;

#define __global__
#define __device__
#define __forceinline__ static inline
#define __launch_bounds__(...)

// Shared memory is gathered in one section, to be filled with NaN before each thread block.
// AddressSanitizer guards only ordinary variables, so its builds do without.
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static
#else
#define __shared__ static __attribute__((section("shared_memory")))
#endif
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

extern "C" void poison_shared_memory() {
  for (char* byte = __start_shared_memory; byte != __stop_shared_memory; ++byte) *byte = -1;
}

inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }

inline void __syncwarp(int line = __builtin_LINE()) { emulator::shuffle(~0u, 0, 0, line); }

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
  return emulator::shuffle_value(mask, value, (threadIdx.x % 32) ^ distance, line);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width, int line = __builtin_LINE()) {
  const unsigned first = threadIdx.x % 32 / width * width;
  return emulator::shuffle_value(mask, value, first + source % width, line);
}

inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double fmin(double a, double b) { return __builtin_fmin(a, b); }

#define BOTH_PRECISIONS(name)                                    \
  inline float name(float x) { return __builtin_##name##f(x); }  \
  inline double name(double x) { return __builtin_##name(x); }
BOTH_PRECISIONS(exp)
BOTH_PRECISIONS(log)
BOTH_PRECISIONS(log1p)
BOTH_PRECISIONS(sqrt)
BOTH_PRECISIONS(fabs)

#define EXPORT_KERNEL(name)                                                       \
  extern "C" void call_##name(const char* cells) { emulator::call(name, cells); } \
  extern "C" const emulator::Parameter* parameters_of_##name() { return emulator::parameters(name); }
