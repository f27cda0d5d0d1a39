# What the project asks of the linker, in the words of Apple's and of those for ELF.

if(APPLE)
  set(ISORUN_LINK_DROP_UNUSED_CODE LINKER:-dead_strip)
  set(ISORUN_LINK_DROP_UNUSED_LIBRARIES LINKER:-dead_strip_dylibs)
  # Every Mach-O file has a UUID, and binds each symbol to the library that it was linked against.
  set(ISORUN_LINK_BUILD_ID "")
  set(ISORUN_LINK_HIDE_ARCHIVES "")
  set(ISORUN_OWN_FOLDER "@loader_path")
else()
  set(ISORUN_LINK_DROP_UNUSED_CODE -Wl,--gc-sections)
  set(ISORUN_LINK_DROP_UNUSED_LIBRARIES -Wl,--as-needed)
  set(ISORUN_LINK_BUILD_ID -Wl,--build-id)
  # A sanitizer is an archive too, and the C library must bind to its malloc.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    set(ISORUN_LINK_HIDE_ARCHIVES -Wl,--exclude-libs,ALL)
  endif()
  set(ISORUN_OWN_FOLDER "$ORIGIN")
endif()

# Makes a shared library export the isorun_* functions alone, and depend only on what it calls.
function(isorun_export_c_functions target)
  if(APPLE)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,_isorun_*")
  else()
    set(exports "${PROJECT_SOURCE_DIR}/src/api/exports.map")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}")
    # A sanitizer's own functions come from the program.
    if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
      target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${exports}")
  endif()
  target_link_options(${target} PRIVATE ${ISORUN_LINK_DROP_UNUSED_LIBRARIES} ${ISORUN_LINK_BUILD_ID})
endfunction()
