find_package(doctest QUIET)
if(NOT doctest_FOUND)
  include(FetchContent)
  # The header is all that is needed, and doctest's own CMake file is too old for CMake 4.
  FetchContent_Declare(doctest GIT_REPOSITORY https://github.com/doctest/doctest.git GIT_TAG v2.4.12
                       GIT_SHALLOW ON SOURCE_SUBDIR doctest)
  FetchContent_MakeAvailable(doctest)
  add_library(doctest::doctest INTERFACE IMPORTED)
  target_include_directories(doctest::doctest INTERFACE "${doctest_SOURCE_DIR}")
endif()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(ahuber_tests ${test_sources})
target_link_libraries(ahuber_tests PRIVATE ahuber::ahuber doctest::doctest)
ahuber_set_warnings(ahuber_tests)
ahuber_set_simd_level(ahuber_tests ${AHUBER_TEST_SIMD_LEVEL})
if(AHUBER_SANITIZE)
  target_compile_options(ahuber_tests PRIVATE -fsanitize=${AHUBER_SANITIZE} -fno-sanitize-recover=all
                                              -fno-omit-frame-pointer)
  target_link_options(ahuber_tests PRIVATE -fsanitize=${AHUBER_SANITIZE})
endif()
add_test(NAME ahuber_tests COMMAND ahuber_tests)
