isorun_layer(cache USES module)
# The cache tells builds apart by this note.
target_link_options(isorun_cache INTERFACE ${ISORUN_LINK_BUILD_ID})
