sources += files(
    'entries.c',
    'state.c',
    'vector.c',
)
