sources += files(
    'direct.c',
    'functions.c',
    'iterator.c',
    'labels.c',
    'join.c',
    'methods.c',
    'module.c',
    'records.c',
)
