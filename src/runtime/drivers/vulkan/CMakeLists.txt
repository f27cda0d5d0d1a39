# Only the headers are needed: the loader is opened at run time.
find_path(ISORUN_VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
isorun_layer(driver_vulkan USES device)
target_include_directories(isorun_driver_vulkan SYSTEM PRIVATE "${ISORUN_VULKAN_HEADERS}")
