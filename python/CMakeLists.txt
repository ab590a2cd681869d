# The Python package. In the build folder it is whole under `python/`, for the tests, and `pip install` makes it a wheel.
if(NOT SKBUILD AND EXISTS ${PROJECT_BINARY_DIR}/python-tools/bin/python)
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/python-tools/bin/python)
endif()
if(Python_EXECUTABLE)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(SKBUILD AND NOT (Python_FOUND AND TARGET weft_llvm AND TARGET weft_command AND WEFT_DLPACK_INCLUDE))
  message(FATAL_ERROR "The package needs the headers of Python, LLVM 19 or later, CLI11 and DLPack: see docs/python.md")
elseif(NOT (Python_FOUND AND nanobind_ROOT AND WEFT_DLPACK_INCLUDE))
  message(STATUS "Left out: the Python package, which needs nanobind and the headers of Python and DLPack")
  return()
endif()

# nanobind's own sources are not held to Weft's warnings.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
find_package(nanobind CONFIG REQUIRED)
set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py weft/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weft/${module} ${package}/${module} SYMBOLIC)
endforeach()

# The extension module weft.NAME, with its type stubs.
function(weft_extension target name library)
  nanobind_add_module(${target} NB_SUPPRESS_WARNINGS ${ARGN})
  target_compile_options(${target} PRIVATE ${warnings})
  target_link_libraries(${target} PRIVATE ${library})
  # With an RPATH, and not a RUNPATH, the C++ library of a conda environment is found before the system's older one.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH ${weft_origin}/lib INSTALL_RPATH_USE_LINK_PATH ON)
  add_custom_command(TARGET ${target} POST_BUILD WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} VERBATIM
                     COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen --quiet --import . --module weft.${name}
                             --recursive --include-private --output-dir weft)
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION weft)
  endif()
endfunction()

weft_sources(sources bindings)
weft_extension(weft_python _core Weft::weft ${sources})
# These two are apart, so that `import weft` loads no MPI.
foreach(library pencil tiles)
  if(TARGET Weft::${library})
    weft_sources(sources bindings/${library})
    weft_extension(weft_python_${library} _${library} Weft::${library} ${sources}
                   bindings/callbacks.cpp bindings/convert.cpp bindings/gil.cpp)
    add_dependencies(weft_python_${library} weft_python)
  endif()
endforeach()

if(SKBUILD)
  install(DIRECTORY ${package}/ DESTINATION weft FILES_MATCHING PATTERN *.pyi PATTERN __pycache__ EXCLUDE)
elseif(WEFT_TESTS)
  set(pytest -m pytest -q -p no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/python)
  weft_test(NAME python COMMAND ${Python_EXECUTABLE} ${pytest} ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(python PROPERTIES LABELS plain COST 100)  # it is long, and so starts early
  if(TARGET Weft::pencil)
    weft_test(NAME python_ranks RANKS 3 COMMAND Python::Interpreter ${pytest}/test_cluster.py
              ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
    set_tests_properties(python_ranks PROPERTIES LABELS plain)
  endif()
endif()
