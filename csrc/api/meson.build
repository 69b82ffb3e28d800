sources += files(
    'allocator.c',
    'blocks.c',
    'direct.c',
    'export.c',
    'functions.c',
    'iterator.c',
    'labels.c',
    'join.c',
    'lazy_paths.c',
    'methods.c',
    'module.c',
    'records.c',
)
