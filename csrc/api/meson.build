sources += files(
    'direct.c',
    'functions.c',
    'iterator.c',
    'methods.c',
    'module.c',
    'records.c',
)
