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
weft_sources(sources bindings)
nanobind_add_module(weft_python NB_SUPPRESS_WARNINGS ${sources})
target_compile_options(weft_python PRIVATE ${warnings})
target_link_libraries(weft_python PRIVATE Weft::weft)
set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                             INSTALL_RPATH ${weft_origin}/lib)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py weft/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weft/${module} ${package}/${module} SYMBOLIC)
endforeach()
add_custom_command(TARGET weft_python POST_BUILD WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} VERBATIM
                   COMMAND ${Python_EXECUTABLE} -m nanobind.stubgen --quiet --import . --module weft._core
                           --recursive --include-private --output-dir weft)

if(SKBUILD)
  install(TARGETS weft_python LIBRARY DESTINATION weft)
  install(DIRECTORY ${package}/_core DESTINATION weft)
elseif(WEFT_TESTS)
  weft_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${PROJECT_SOURCE_DIR}/tests/python
            ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(python PROPERTIES LABELS plain)
endif()
