# An outside project. METHOD picks how it gets ahuber.
cmake_minimum_required(VERSION 3.18...4.1)
project(consumer LANGUAGES CXX)

if(METHOD STREQUAL "find_package")
  find_package(ahuber 0.1 REQUIRED)
elseif(METHOD STREQUAL "add_subdirectory")
  add_subdirectory("${AHUBER_SOURCE}" ahuber)
elseif(METHOD STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(ahuber GIT_REPOSITORY "${AHUBER_SOURCE}" GIT_TAG main)
  FetchContent_MakeAvailable(ahuber)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE ahuber::ahuber)

# One source per header, to show that each compiles alone.
file(GLOB_RECURSE headers RELATIVE "${AHUBER_SOURCE}/cpp/include" "${AHUBER_SOURCE}/cpp/include/*.hpp")
add_library(headers OBJECT EXCLUDE_FROM_ALL)
target_link_libraries(headers PRIVATE ahuber::ahuber)
target_precompile_headers(headers PRIVATE <Eigen/Core>)
foreach(header IN LISTS headers)
  file(WRITE "${PROJECT_BINARY_DIR}/alone/${header}.cpp" "#include <${header}>\n")
  target_sources(headers PRIVATE "${PROJECT_BINARY_DIR}/alone/${header}.cpp")
endforeach()
