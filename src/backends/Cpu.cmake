# The cpu back end's plug-in, which holds all that touches LLVM. Without it the interpreter serves `cpu`.
option(WEFT_LLVM "Compile kernels for the CPU with LLVM" ON)
option(WEFT_STATIC_LLVM "Link LLVM into the plug-in, with its targets for x86-64 and Arm alone" OFF)
set(plugin_folder weft-${PROJECT_VERSION})
target_compile_definitions(weft PRIVATE WEFT_PLUGIN_FOLDER="${plugin_folder}")
if(NOT WEFT_LLVM)
  return()
endif()

# llvm-config, since LLVM's CMake package wants a C compiler and libraries that Weft does not use.
set(llvm_names)
set(llvm_kegs)  # Homebrew leaves LLVM off the path
foreach(major RANGE 19 40)
  list(APPEND llvm_names llvm-config-${major})
  list(APPEND llvm_kegs /opt/homebrew/opt/llvm@${major}/bin /usr/local/opt/llvm@${major}/bin)
endforeach()
find_program(WEFT_LLVM_CONFIG NAMES ${llvm_names} llvm-config HINTS ${llvm_kegs} /opt/homebrew/opt/llvm/bin /usr/local/opt/llvm/bin)
foreach(query version includedir libdir)
  execute_process(COMMAND ${WEFT_LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query} OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()
string(REGEX MATCH "^[0-9]+" llvm_major "${llvm_version}")
if(NOT llvm_major OR llvm_major LESS 19 OR NOT EXISTS ${llvm_includedir}/llvm-c/LLJIT.h)
  unset(WEFT_LLVM_CONFIG CACHE)
  message(WARNING "LLVM 19 or later was not found (Debian: llvm-19-dev), so the cpu device will be the slow interpreter")
  return()
endif()
find_library(WEFT_LLVM_LIBRARY NAMES LLVM-${llvm_major} LLVM HINTS ${llvm_libdir} NO_DEFAULT_PATH REQUIRED)

add_library(weft_llvm MODULE backends/cpu/llvm/plugin.cpp)
target_include_directories(weft_llvm PRIVATE .)
target_include_directories(weft_llvm SYSTEM PRIVATE ${llvm_includedir})
target_compile_options(weft_llvm PRIVATE -fno-rtti)  # it derives from a class of LLVM's, which may have been built so
# By its own path: through the links in LLVM's folder, a Debian package would not learn which package it depends on.
file(REAL_PATH ${WEFT_LLVM_LIBRARY} llvm_library)
if(WEFT_STATIC_LLVM)
  execute_process(COMMAND ${WEFT_LLVM_CONFIG} --link-static --libfiles --system-libs orcjit irreader passes x86codegen
                          aarch64codegen
                  OUTPUT_VARIABLE llvm_library COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(llvm_library UNIX_COMMAND ${llvm_library})
  target_compile_definitions(weft_llvm PRIVATE WEFT_STATIC_LLVM)
  if(NOT APPLE)
    # Another library of the process, such as PoCL or Numba, may bring an LLVM of its own.
    target_link_options(weft_llvm PRIVATE LINKER:--exclude-libs,ALL,--as-needed,--gc-sections,--no-undefined)
  endif()
endif()
target_link_libraries(weft_llvm PRIVATE ${llvm_library})
set_target_properties(weft_llvm PROPERTIES PREFIX "" SUFFIX .so OUTPUT_NAME llvm CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${plugin_folder}
                      INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(weft weft_llvm)
install(TARGETS weft_llvm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/${plugin_folder})
