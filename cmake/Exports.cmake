# The libraries export what the public headers declare, and nothing else.
set(weft_export_list ${PROJECT_BINARY_DIR}/exports.txt)
file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*)
add_custom_command(OUTPUT ${weft_export_list} DEPENDS ${public_headers} ${CMAKE_CURRENT_LIST_DIR}/ExportList.cmake
                   COMMAND ${CMAKE_COMMAND} -DHEADERS=${PROJECT_SOURCE_DIR}/include -DOUTPUT=${weft_export_list}
                           -P ${CMAKE_CURRENT_LIST_DIR}/ExportList.cmake VERBATIM)
add_custom_target(weft_export_list DEPENDS ${weft_export_list})

function(weft_export_public_api target)
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${weft_export_list})
  else()
    # Weft's threads and its handlers of fork and exit outlive a plug-in that brought it in, so it is never unloaded.
    target_link_options(${target} PRIVATE LINKER:--version-script=${weft_export_list} LINKER:-z,nodelete)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${weft_export_list})
  add_dependencies(${target} weft_export_list)
endfunction()
