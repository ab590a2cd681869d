cmake_minimum_required(VERSION 3.22)
project(Weft VERSION 0.1.0 DESCRIPTION "One array program on a CPU or any GPU" LANGUAGES CXX)

option(WEFT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)

enable_testing()
add_subdirectory(src)
if(WEFT_EXAMPLES OR WEFT_TESTS)
  add_subdirectory(examples)
endif()
add_subdirectory(cli)
if(WEFT_TESTS)
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
