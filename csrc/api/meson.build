sources += files(
    'direct.c',
    'export.c',
    'functions.c',
    'iterator.c',
    'labels.c',
    'lazy_paths.c',
    'methods.c',
    'module.c',
    'records.c',
)
