# One extension module per SIMD level. Levels cannot share a binary: the linker would merge their inline
# functions, and with them their differing alignments.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(levels ${AHUBER_SIMD_LEVELS})
if(NOT levels)
  include(CheckCXXCompilerFlag)
  # Fails on other architectures and on universal macOS builds, which get the baseline module alone.
  check_cxx_compiler_flag(-march=x86-64-v4 AHUBER_HAS_X86_LEVELS)
  set(levels baseline)
  if(AHUBER_HAS_X86_LEVELS OR (MSVC AND CMAKE_CXX_COMPILER_ARCHITECTURE_ID STREQUAL "x64"))
    list(PREPEND levels v4 v3)
  endif()
endif()

function(ahuber_add_module name)
  Python_add_library(${name} MODULE WITH_SOABI ${ARGN})
  ahuber_set_warnings(${name})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  # Hidden visibility does not cover the standard library's templates, so export the entry point alone.
  if(APPLE)
    target_link_options(${name} PRIVATE "LINKER:-exported_symbol,_PyInit_${name}")
  elseif(UNIX)
    target_link_options(${name} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/cmake/exports.map")
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION ahuber_cpp)
endfunction()

ahuber_add_module(_cpu cpp/probe/cpu.cpp)

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
if(binding_sources)
  foreach(level IN LISTS levels)
    ahuber_add_module(_core_${level} ${binding_sources})
    ahuber_set_simd_level(_core_${level} ${level})
    target_link_libraries(_core_${level} PRIVATE ahuber::ahuber pybind11::headers)
    target_compile_definitions(_core_${level} PRIVATE AHUBER_MODULE_NAME=_core_${level})
    if(NOT MSVC)
      # Neither changes a value; they let loops with sqrt or a comparison vectorise.
      target_compile_options(_core_${level} PRIVATE -fno-math-errno -fno-trapping-math)
    endif()
  endforeach()
endif()
