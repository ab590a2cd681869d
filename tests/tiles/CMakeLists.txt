# Every rank runs every test, on the default device and a restricted twin of it.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(tiles_tests ${sources} support.cpp ../support/scratch.cpp)
target_include_directories(tiles_tests PRIVATE ..)
target_link_libraries(tiles_tests PRIVATE Weft::tiles GTest::gmock_main)
target_compile_options(tiles_tests PRIVATE -O0)
weft_precompile(tiles_tests filesystem gmock/gmock.h random)

# The sweeps make many different kernels, which the interpreter does not have to compile.
weft_test(NAME tiles_alone COMMAND tiles_tests --gtest_brief=1 ENVIRONMENT WEFT_DEVICE=reference)
weft_test(NAME tiles_on_3 RANKS 3 COMMAND tiles_tests --gtest_brief=1 ENVIRONMENT WEFT_DEVICE=reference)
weft_test(NAME tiles_on_4 RANKS 4 COMMAND tiles_tests --gtest_brief=1 --gtest_filter=Traffic.*
          ENVIRONMENT WEFT_DEVICE=cpu)
weft_test(NAME tiles_on_opencl COMMAND tiles_tests --gtest_brief=1 --gtest_filter=Faults.*
          ENVIRONMENT WEFT_DEVICE=opencl:0)
set_tests_properties(tiles_on_opencl PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")

foreach(program with_pencil network_job)
  add_executable(tiles_${program} ${program}.cpp)
  target_link_libraries(tiles_${program} PRIVATE Weft::tiles Weft::pencil)
  target_compile_options(tiles_${program} PRIVATE -O0)
endforeach()
weft_test(NAME tiles_with_pencil_alone COMMAND tiles_with_pencil ENVIRONMENT WEFT_DEVICE=reference)
weft_test(NAME tiles_with_pencil_on_3 RANKS 3 COMMAND tiles_with_pencil ENVIRONMENT WEFT_DEVICE=reference)

# Jobs that must fail, and not hang.
add_executable(tiles_doomed_job doomed_job.cpp)
target_link_libraries(tiles_doomed_job PRIVATE Weft::tiles)
target_compile_options(tiles_doomed_job PRIVATE -O0)
foreach(way dies exits diverges)
  weft_test(NAME tiles_when_a_rank_${way} RANKS 2 COMMAND tiles_doomed_job ${way} ENVIRONMENT WEFT_DEVICE=reference)
  set_tests_properties(tiles_when_a_rank_${way} PROPERTIES TIMEOUT 60)
endforeach()
set_tests_properties(tiles_when_a_rank_dies tiles_when_a_rank_exits PROPERTIES WILL_FAIL ON)
set_tests_properties(tiles_when_a_rank_diverges PROPERTIES PASS_REGULAR_EXPRESSION "have submitted different tasks")
