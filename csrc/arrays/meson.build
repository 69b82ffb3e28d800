sources += files(
    'allocator.c',
    'blocks.c',
    'join.c',
    'sharing.c',
)
