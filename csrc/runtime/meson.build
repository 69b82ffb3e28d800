sources += files(
    'dict_changes.c',
    'entries.c',
    'state.c',
    'vector.c',
)
