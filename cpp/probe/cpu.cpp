// The module `_cpu`, which says which SIMD levels this machine can run. It is built without SIMD flags,
// so it loads anywhere.
#include <Python.h>

#include <array>
#include <cstdint>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(_M_X64) || defined(__x86_64__)

struct Registers {
  std::uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Registers cpuid(std::uint32_t leaf) {
  Registers out;
#if defined(_M_X64)
  __cpuidex(reinterpret_cast<int*>(&out), static_cast<int>(leaf), 0);
#else
  __cpuid_count(leaf, 0, out.eax, out.ebx, out.ecx, out.edx);
#endif
  return out;
}

// XCR0: the registers that the operating system saves on a context switch.
std::uint32_t saved_registers() {
#if defined(_M_X64)
  return static_cast<std::uint32_t>(_xgetbv(0));
#else
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

template <int... Bits>
bool has(std::uint32_t word) {
  return ((((word >> Bits) & 1U) != 0) && ...);
}

// The x86-64 psABI level, with 1 for anything below v3.
long highest_level() {
  if (cpuid(0).eax < 7) return 1;
  // SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX, F16C
  if (!has<0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29>(cpuid(1).ecx)) return 1;
  const std::uint32_t saved = saved_registers();
  const std::uint32_t features = cpuid(7).ebx;
  // XMM and YMM state; BMI1, AVX2, BMI2; LAHF, LZCNT
  if (!has<1, 2>(saved) || !has<3, 5, 8>(features) || !has<0, 5>(cpuid(0x80000001U).ecx)) return 1;
  // Mask and ZMM state; AVX-512 F, DQ, CD, BW, VL
  return has<5, 6, 7>(saved) && has<16, 17, 28, 30, 31>(features) ? 4 : 3;
}

#else

long highest_level() { return 1; }

#endif

int execute(PyObject* target) { return PyModule_AddIntConstant(target, "level", highest_level()); }

std::array<PyModuleDef_Slot, 2> slots{{{Py_mod_exec, reinterpret_cast<void*>(execute)}, {0, nullptr}}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "_cpu",  nullptr, 0,      nullptr,
                       slots.data(),          nullptr, nullptr, nullptr};

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes the name
PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
