# Options for what this project compiles itself. None of them reaches a consumer of ahuber::ahuber.

function(ahuber_set_warnings target)
  set_target_properties(${target} PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /bigobj /utf-8)
    return()
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
  if(AHUBER_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

function(ahuber_set_simd_level target level)
  if(level STREQUAL "v3")
    target_compile_options(${target} PRIVATE $<IF:$<BOOL:${MSVC}>,/arch:AVX2,-march=x86-64-v3>)
  elseif(level STREQUAL "v4")
    target_compile_options(${target} PRIVATE $<IF:$<BOOL:${MSVC}>,/arch:AVX512,-march=x86-64-v4>)
    # Eigen's dedicated AVX-512 kernels take four times as long to compile, for a tenth more speed.
    target_compile_definitions(${target} PRIVATE EIGEN_USE_AVX512_GEMM_KERNELS=0 EIGEN_USE_AVX512_TRSM_KERNELS=0)
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
      # False alarms inside the AVX-512 intrinsics that Eigen inlines.
      target_compile_options(${target} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized
                                               -Wno-aggressive-loop-optimizations)
    endif()
  elseif(NOT level STREQUAL "baseline")
    message(FATAL_ERROR "Unknown SIMD level '${level}': choose from baseline, v3 and v4")
  endif()
endfunction()
