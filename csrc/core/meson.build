sources += files(
    'budget.c',
    'ranges.c',
    'table.c',
    'window.c',
)
