sources += files(
    'ancestors.c',
    'build.c',
    'custom.c',
    'dicts.c',
    'flatten.c',
    'match.c',
    'paths.c',
    'read.c',
    'shortcut.c',
    'size.c',
)
