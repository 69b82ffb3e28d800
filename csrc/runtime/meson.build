sources += files(
    'dict_changes.c',
    'entries.c',
    'fast_paths.c',
    'state.c',
    'vector.c',
)
