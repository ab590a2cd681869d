find_package(GTest REQUIRED)

# One program, whose folders mirror src/. It sees the library's private headers too.
weft_sources(sources *)
list(FILTER sources EXCLUDE REGEX "/(fuzz|interop|package|pencil|plug_in|programs|tiles|stand_ins)/[^/]*$")
set(WEFT_ONLY_TESTS "" CACHE STRING "A regular expression: build the test files that match it, and no other test")
list(FILTER sources INCLUDE REGEX "/support/|(${WEFT_ONLY_TESTS}.)")
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_tests PRIVATE Weft::weft GTest::gmock)
weft_precompile(weft_tests filesystem gmock/gmock.h random)
target_compile_options(weft_tests PRIVATE -O0)  # the tests spend their time in the library, and in the compiler
weft_use_dlpack(weft_tests io/dlpack_test.cpp)
weft_use_dlpack(weft_tests backends/stand_in_test.cpp)
set_source_files_properties(support/build.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";PROGRAM_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\";HAS_LIBZIP=${WEFT_HAS_LIBZIP}")

# A process for each test would load the drivers each time, and one for all would leave cores idle.
set(shards 8)
foreach(number RANGE 1 ${shards})
  math(EXPR index "${number} - 1")
  weft_test(NAME weft_tests_${number}_of_${shards} COMMAND weft_tests --gtest_brief=1
            ENVIRONMENT GTEST_TOTAL_SHARDS=${shards} GTEST_SHARD_INDEX=${index})
endforeach()

if(WEFT_ONLY_TESTS)
  return()
endif()

# Programs that tests start as child processes.
weft_sources(programs programs)

# The manual's example of a new operation is one more.
set(manual ${PROJECT_SOURCE_DIR}/docs/architecture.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} page)
string(REGEX REPLACE ".*```c\\+\\+\n([^`]*)```.*" "\\1" example "${page}")
file(CONFIGURE OUTPUT new_operation.cpp CONTENT "${example}" @ONLY)
list(APPEND programs ${CMAKE_CURRENT_BINARY_DIR}/new_operation.cpp)

foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE Weft::weft)
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(weft_tests ${name})
endforeach()
add_dependencies(weft_tests nearest_neighbours)
weft_test(NAME new_operation COMMAND new_operation ENVIRONMENT WEFT_DEVICE=reference)
set_tests_properties(new_operation PROPERTIES PASS_REGULAR_EXPRESSION "^\\[14\\. 32\\. 18\\.\\]")

# Arrays with emulated 64-bit types, and on Mesa's rusticl, a driver without doubles. Its loops end after 65,535 rounds,
# so it gets one thread: on a busy machine an item would give up waiting for a lock that another thread holds.
set(array_tests On/Views.*:On/Writes.*:On/Fusion.*:On/Lifetimes.*:On/Errors.*:On/Edges.*:On/Layouts.*:On/RandomPrograms.*)
weft_test(NAME without_64_bit_types COMMAND weft_tests --gtest_brief=1 --gtest_filter=${array_tests}
          ENVIRONMENT WEFT_TEST_DEVICES=cpu,no-i64,no-f64)
weft_test(NAME in_16_registers COMMAND weft_tests --gtest_brief=1 --gtest_filter=${array_tests}:-*LargeEnough*
          ENVIRONMENT WEFT_TEST_DEVICES=reference,no-i64,no-f64,max-registers=16)
weft_test(NAME rusticl COMMAND weft_tests --gtest_brief=1
                               --gtest_filter=${array_tests}:On/Emulation.*:On/Atomics.*:-*Past31Bits*
          ENVIRONMENT WEFT_TEST_DEVICES=opencl:0 OCL_ICD_VENDORS=rusticl.icd RUSTICL_ENABLE=llvmpipe LP_NUM_THREADS=1)
set_tests_properties(rusticl PROPERTIES LABELS plain)

# The code for narrower vectors, which have no masks or fewer. A host that lacks one of these skips its cases.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  foreach(kind x86-64-v2 x86-64-v3)
    weft_test(NAME on_${kind} COMMAND weft_tests --gtest_brief=1 --gtest_filter=Records.*:ShortRows.*:On/Edges.*:On/Layouts.*:On/Sorting.*:On/Tracing.*:On/OneValue.*:On/Convolutions.*:On/Attention.*
              ENVIRONMENT WEFT_TEST_DEVICES=cpu WEFT_CPU=${kind})
  endforeach()
endif()

# The schedules for GPUs, under a detector of races and bad accesses.
weft_test(NAME races COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind $<TARGET_FILE:weft_tests> --gtest_brief=1
                             --gtest_filter=On/Layouts.*:On/ScanLoop.Takes*:On/Eig.ACycle*:-*LargeEnough*
          ENVIRONMENT WEFT_TEST_EFFORT=2)
weft_test(NAME races_in_factorisations COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind $<TARGET_FILE:weft_tests>
                                               --gtest_brief=1 --gtest_filter=On/Factorisations.*:On/Spectra.*)
weft_test(NAME races_in_transforms COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind $<TARGET_FILE:weft_tests> --gtest_brief=1
                                          --gtest_filter=On/FftLengths.*OfAGpu*:On/FftLengths.Long*:On/ScanLoop.Attention*:On/Convolutions.*:On/Attention.*
          ENVIRONMENT WEFT_TEST_EFFORT=2)
weft_test(NAME races_in_gpu_schedules COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/under_oclgrind $<TARGET_FILE:weft_tests>
                                              --gtest_brief=1 --gtest_filter=On/GpuSchedules.*:On/AttentionSchedules.RunOn*
          ENVIRONMENT WEFT_TEST_EFFORT=2)
set_tests_properties(races races_in_gpu_schedules races_in_factorisations races_in_transforms PROPERTIES LABELS plain)

# Weft as a user gets it. The label `plain` marks a test that cannot take a library with a sanitizer.
foreach(way install deb fetch)
  weft_test(NAME package_${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/try ${way} ${PROJECT_BINARY_DIR})
  set_tests_properties(package_${way} PROPERTIES RESOURCE_LOCK installing LABELS plain)
endforeach()

find_program(WEFT_CLANG NAMES clang++-19 clang++)
find_program(WEFT_PYTHON python3 HINTS ${PROJECT_BINARY_DIR}/python-tools/bin NO_CACHE)
if(WEFT_CLANG AND WEFT_PYTHON AND NOT APPLE)
  list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE flags)
  list(JOIN flags " " flags)
  set(libraries)
  foreach(library weft_public weft_pencil weft_tiles)
    if(TARGET ${library})
      list(APPEND libraries $<TARGET_FILE:${library}>)
    endif()
  endforeach()
  weft_test(NAME exports COMMAND ${WEFT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/package/exports.py
                                 ${PROJECT_SOURCE_DIR}/include "${WEFT_CLANG} ${flags}" ${libraries})
endif()

if(WEFT_PYTHON)
  weft_test(NAME check_layers COMMAND ${WEFT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/scripts/check_layers_test.py)
endif()

weft_add_folder_of(pencil pencil)
weft_add_folder_of(tiles tiles)
add_subdirectory(stand_ins)
add_subdirectory(interop)
add_subdirectory(plug_in)
if(TARGET weft_command)
  add_dependencies(weft_tests weft_command)
  weft_test(NAME check_on_cpu COMMAND $<TARGET_FILE:weft_command> check cpu)
endif()
