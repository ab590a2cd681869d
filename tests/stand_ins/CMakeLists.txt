# One library that stands in for CUDA, HIP and Metal. Each of the first two needs its maker's headers.
find_path(WEFT_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${PROJECT_BINARY_DIR}/cuda/nvidia/cu13
          PATH_SUFFIXES include)
find_path(WEFT_HIP_INCLUDE hip/hiprtc.h HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
if(NOT WEFT_CLANG OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "Left out: the tests on stand-in drivers, which need clang++ and Linux")
  return()
endif()

add_library(weft_stand_ins MODULE simulator.cpp gpu.cpp metal.cpp solvers.cpp)
target_include_directories(weft_stand_ins PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_compile_definitions(STAND_IN_CLANG="${WEFT_CLANG}" STAND_IN_LINKER="${CMAKE_CXX_COMPILER}"
                        STAND_IN_INCLUDE="${CMAKE_CURRENT_SOURCE_DIR}/include")
target_compile_options(weft_stand_ins PRIVATE -O1)
target_link_libraries(weft_stand_ins PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(weft_tests weft_stand_ins)

set(vendors metal)
foreach(vendor cuda hip)
  string(TOUPPER WEFT_${vendor}_INCLUDE headers)
  if(${headers})
    target_sources(weft_stand_ins PRIVATE ${vendor}.cpp)
    target_include_directories(weft_stand_ins SYSTEM PRIVATE ${${headers}})
    list(APPEND vendors ${vendor})
  else()
    message(STATUS "Left out: the tests on a stand-in for ${vendor}, which need its headers")
  endif()
endforeach()
if(WEFT_CUDA_INCLUDE)
  target_sources(weft_stand_ins PRIVATE cuda_libraries.cpp)
endif()

# The stand-in for rocBLAS has kernels for the first of its GPUs alone.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/rocblas/TensileLibrary_lazy_gfx90a.dat "")

# Drivers are loaded once in a process, so each vendor has one of its own. See backends/stand_in.hpp.
foreach(vendor IN LISTS vendors)
  weft_test(NAME stand_in_${vendor} COMMAND weft_tests --gtest_brief=1 --gtest_filter=*StandIn*:*Lowered*:On/Native.*
            ENVIRONMENT WEFT_TEST_STAND_IN=$<TARGET_FILE:weft_stand_ins> "WEFT_TEST_DEVICES=${vendor}:0 ${vendor}:1"
                        WEFT_CACHE_BYTES=0 ROCBLAS_TENSILE_LIBPATH=${CMAKE_CURRENT_BINARY_DIR}/rocblas)
  set_tests_properties(stand_in_${vendor} PROPERTIES COST 100)  # it is long, and so starts early
endforeach()

weft_test(NAME subnormals_on_metal COMMAND weft_tests --gtest_brief=1 --gtest_filter=On/Math.F32*
          ENVIRONMENT WEFT_TEST_STAND_IN=$<TARGET_FILE:weft_stand_ins> WEFT_TEST_DEVICES=metal:0)

# The same as counting drivers, with the vendors' own compilers. See backends/budgets_test.cpp.
set(counted_cuda sm_90)
set(counted_hip gfx90a)
list(REMOVE_ITEM vendors metal)
foreach(vendor IN LISTS vendors)
  weft_test(NAME budgets_on_${vendor} COMMAND weft_tests --gtest_brief=1 --gtest_filter=*Budgets*
            ENVIRONMENT WEFT_TEST_STAND_IN=$<TARGET_FILE:weft_stand_ins> WEFT_TEST_DEVICES=${vendor}:0
                        WEFT_STAND_IN_COUNTS=${counted_${vendor}} ROCBLAS_TENSILE_LIBPATH=${CMAKE_CURRENT_BINARY_DIR}/rocblas)
endforeach()

find_library(WEFT_OPENCL_LOADER OpenCL)
if(WEFT_OPENCL_INCLUDE AND WEFT_OPENCL_LOADER)
  add_library(weft_opencl_as_gpu MODULE opencl.cpp simulator.cpp)
  target_include_directories(weft_opencl_as_gpu SYSTEM PRIVATE ${WEFT_OPENCL_INCLUDE})
  target_link_options(weft_opencl_as_gpu PRIVATE LINKER:--no-as-needed)
  target_link_libraries(weft_opencl_as_gpu PRIVATE ${WEFT_OPENCL_LOADER} ${CMAKE_DL_LIBS})
  target_compile_options(weft_opencl_as_gpu PRIVATE -O0)
  weft_test(NAME lazy_allocation COMMAND weft_tests --gtest_brief=1 --gtest_filter=LazyDriver.*
            ENVIRONMENT WEFT_OPENCL_LIBRARY=$<TARGET_FILE:weft_opencl_as_gpu>)
  set_tests_properties(lazy_allocation PROPERTIES LABELS plain)
  weft_test(NAME opencl_subgroups COMMAND weft_tests --gtest_brief=1 --gtest_filter=IntelSubgroups.*
            ENVIRONMENT WEFT_OPENCL_LIBRARY=$<TARGET_FILE:weft_opencl_as_gpu> WEFT_STAND_IN_SUBGROUPS=1)
  set_tests_properties(opencl_subgroups PROPERTIES LABELS plain)
endif()

if(TARGET Weft::pencil)
  add_executable(mpi_on_stand_ins mpi/main.cpp)
  target_link_libraries(mpi_on_stand_ins PRIVATE Weft::pencil ${CMAKE_DL_LIBS})
  target_compile_options(mpi_on_stand_ins PRIVATE -O0)
  set(libraries CUDA NVRTC CUFFT HIP HIPRTC ROCFFT)
  list(TRANSFORM libraries REPLACE ".+" "WEFT_\\0_LIBRARY=$<TARGET_FILE:weft_stand_ins>")
  foreach(vendor IN LISTS vendors)
    weft_test(NAME mpi_on_${vendor} RANKS 2 COMMAND mpi_on_stand_ins $<TARGET_FILE:weft_stand_ins> ${vendor}
              ENVIRONMENT ${libraries} WEFT_GPU_AWARE_MPI=1 WEFT_CACHE_BYTES=0)
  endforeach()

  # What messages cost a GPU. See mpi/messages.cpp.
  if(WEFT_CUDA_INCLUDE AND TARGET Weft::tiles)
    add_executable(messages_on_stand_ins mpi/messages.cpp)
    target_link_libraries(messages_on_stand_ins PRIVATE Weft::pencil Weft::tiles ${CMAKE_DL_LIBS})
    target_compile_options(messages_on_stand_ins PRIVATE -O0)
    set(messages messages_on_stand_ins $<TARGET_FILE:weft_stand_ins>)
    weft_test(NAME messages_on_cuda RANKS 2 COMMAND ${messages} results
              ENVIRONMENT ${libraries} WEFT_GPU_AWARE_MPI=0 WEFT_CACHE_BYTES=0)
    list(FILTER libraries EXCLUDE REGEX NVRTC)
    weft_test(NAME budgets_of_messages RANKS 4 COMMAND ${messages} waits
              ENVIRONMENT ${libraries} WEFT_GPU_AWARE_MPI=0 WEFT_STAND_IN_COUNTS=sm_90)
  endif()
endif()

set(type_check ${WEFT_CLANG} -std=c++20 -fobjc-runtime=macosx -fobjc-arc -fsyntax-only -Wall -Wextra -Werror
               -I${PROJECT_SOURCE_DIR}/src -I${CMAKE_CURRENT_SOURCE_DIR}/include
               ${PROJECT_SOURCE_DIR}/src/backends/metal/layer.mm)
weft_test(NAME metal_layer_types_sdk_13 COMMAND ${type_check})
weft_test(NAME metal_layer_types_sdk_15 COMMAND ${type_check} -D__MAC_15_0)
