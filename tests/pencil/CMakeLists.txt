# Every rank runs every test, on the default device.
weft_sources(sources .)
add_executable(pencil_tests ${sources} ../support/scratch.cpp)
target_include_directories(pencil_tests PRIVATE ..)
target_link_libraries(pencil_tests PRIVATE Weft::pencil GTest::gmock)
target_compile_options(pencil_tests PRIVATE -O0)

foreach(ranks 1 3 6)
  weft_test(NAME pencil_on_${ranks} RANKS ${ranks} COMMAND pencil_tests --gtest_brief=1 --gtest_filter=-Huge.*
            ENVIRONMENT WEFT_DEVICE=cpu)
endforeach()
weft_test(NAME pencil_past_31_bits RANKS 2 COMMAND pencil_tests --gtest_brief=1 --gtest_filter=Huge.*
          ENVIRONMENT WEFT_DEVICE=cpu)
# MPI takes no buffer of OpenCL's, so its messages go through the host. Its errors come late, as a GPU's do.
weft_test(NAME pencil_through_the_host RANKS 2 COMMAND pencil_tests --gtest_brief=1
          --gtest_filter=Costs.*:DelayedErrors.* ENVIRONMENT WEFT_DEVICE=opencl:0)
set_tests_properties(pencil_through_the_host PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")

# The benchmark is built against an installed Weft. From this target the linter learns where MPI's header is.
add_executable(pencil_benchmark EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/weft/pencil.cpp)
target_link_libraries(pencil_benchmark PRIVATE Weft::pencil)
