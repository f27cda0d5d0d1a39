isorun_layer(emit_common USES kernel module)
