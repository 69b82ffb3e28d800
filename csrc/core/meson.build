sources += files(
    'budget.c',
    'overlaps.c',
    'pages.c',
    'ranges.c',
    'sorting.c',
    'spans.c',
    'stages.c',
    'table.c',
    'window.c',
)
