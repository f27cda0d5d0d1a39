# The runtime for a machine with no operating system: the ordinary sources, with the bare_metal folders in place of
# those that need threads or files. Users link one archive, so the layers are not kept apart here.

set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-Os -DNDEBUG")
set_directory_properties(PROPERTIES LINK_OPTIONS "")
include_directories(. src "${PROJECT_BINARY_DIR}")
include_directories(SYSTEM src/base/os/bare_metal/include "${ISORUN_LIBCXX}" "${ISORUN_PICOLIBC}")
add_compile_options(-fno-rtti -fno-threadsafe-statics -fnew-alignment=8)
add_compile_definitions(ISORUN_VERSION="${PROJECT_VERSION}" _GNU_SOURCE FLATBUFFERS_PREFER_PRINTF JSON_NO_IO
                        JSON_HAS_FILESYSTEM=0 FMT_STATIC_THOUSANDS_SEPARATOR=1)

add_custom_command(
  OUTPUT schema_generated.h
  COMMAND "${ISORUN_FLATC}" --cpp "${PROJECT_SOURCE_DIR}/src/format/module/schema.fbs"
  DEPENDS src/format/module/schema.fbs)
file(CONFIGURE OUTPUT built_drivers.h CONTENT "#include \"runtime/drivers/cpu/driver.h\"\n#define ISORUN_FOR_EACH_DRIVER(X) X(cpu)\n")

set(folders base base/os/bare_metal format/target format/module runtime/device runtime/device/bare_metal
            runtime/session runtime/generation runtime/drivers runtime/drivers/cpu api/core api/core/bare_metal
            api/without_compiler)
list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.cpp")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
list(FILTER sources EXCLUDE REGEX "/(base/parallel|base/work|device/thread_pool|device/workers|core/weight_files)\\.cpp$")
# The C API refers to CUDA's declarations.
add_library(libisorun-runtime STATIC ${sources} src/runtime/drivers/cuda/api.cpp src/runtime/drivers/streams/api.cpp
                                     src/runtime/drivers/streams/fence.cpp src/format/io/model_file.cpp
                                     schema_generated.h)
target_include_directories(libisorun-runtime PUBLIC include)
set_target_properties(libisorun-runtime PROPERTIES OUTPUT_NAME isorun-runtime ARCHIVE_OUTPUT_DIRECTORY lib)

file(GLOB sources CONFIGURE_DEPENDS tools/protocol/*.cpp tools/worker/*.cpp)
list(FILTER sources EXCLUDE REGEX "/standard_stream\\.cpp$")
add_executable(isorun-rt tools/cli/bare_metal/isorun_rt.cpp ${sources})
target_link_libraries(isorun-rt PRIVATE libisorun-runtime)
set_target_properties(isorun-rt PROPERTIES LINKER_LANGUAGE C)

# picolibc's script is read too early to see a __stack_size from the command line, so the heap's end is given instead.
set(ISORUN_MEMORY_MAP "__flash=0x80000000;__flash_size=4M;__ram=0x80400000;__ram_size=508M;__heap_end=__stack-1M"
    CACHE STRING "Where isorun-rt lies, as picolibc's symbols; by default, in QEMU's virt machine with 512 MiB")
list(TRANSFORM ISORUN_MEMORY_MAP PREPEND "LINKER:--defsym=" OUTPUT_VARIABLE memory_map)
target_link_options(isorun-rt PRIVATE --oslib=semihost --crt0=semihost ${memory_map} LINKER:--no-warn-rwx-segments)
