sources += files(
    'children.c',
    'key_order.c',
    'keys.c',
    'registration.c',
    'registry.c',
    'sort.c',
    'treedef.c',
)
