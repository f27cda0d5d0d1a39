isorun_layer(import_aten USES import_common io ops)
isorun_operator_families(import_aten)
