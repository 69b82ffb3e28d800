sources += files(
    'cache.c',
    'store.c',
)
