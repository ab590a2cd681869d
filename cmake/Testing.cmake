# How tests are run.
enable_testing()

set(weft_launcher_flags ${MPIEXEC_PREFLAGS})
if(MPIEXEC_EXECUTABLE)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher_version ERROR_QUIET)
  if(launcher_version MATCHES "Open ?(MPI|RTE)")
    list(APPEND weft_launcher_flags --oversubscribe --bind-to none)
  endif()
endif()

# weft_test(NAME name [RANKS count] COMMAND ... [ENVIRONMENT variable=value...])
# A test whose kernels stay out of the user's caches, and whose messages stay in shared memory and on the loopback.
# With RANKS the command starts with a target's name, and runs under MPI's launcher however few cores there are.
function(weft_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;RANKS" "COMMAND;ENVIRONMENT")
  if(test_RANKS)
    list(POP_FRONT test_COMMAND program)
    list(PREPEND test_COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${test_RANKS} ${weft_launcher_flags}
                              $<TARGET_FILE:${program}>)
  endif()
  add_test(NAME ${test_NAME} COMMAND ${test_COMMAND})
  set(caches ${PROJECT_BINARY_DIR}/tests/caches)
  list(APPEND test_ENVIRONMENT
       WEFT_CACHE_DIR=${caches}/weft POCL_CACHE_DIR=${caches}/pocl MESA_SHADER_CACHE_DIR=${caches}/mesa
       CUDA_CACHE_PATH=${caches}/cuda STARPU_HOME=${caches}
       OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
       OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo)
  # A sanitizer's report counts even from a child process, or where a test is judged by what it prints.
  set_tests_properties(${test_NAME} PROPERTIES ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT 1200 SKIP_RETURN_CODE 77
                       FAIL_REGULAR_EXPRESSION "SUMMARY: [A-Za-z]+Sanitizer")
endfunction()

# Adds a folder that belongs to one of the optional libraries, if that is built.
function(weft_add_folder_of library folder)
  if(TARGET Weft::${library})
    add_subdirectory(${folder})
  endif()
endfunction()
