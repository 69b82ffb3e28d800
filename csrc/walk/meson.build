sources += files(
    'ancestors.c',
    'build.c',
    'dicts.c',
    'flatten.c',
    'match.c',
    'paths.c',
    'read.c',
    'shortcut.c',
)
