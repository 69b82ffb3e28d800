sources += files(
    'budget.c',
    'pages.c',
    'ranges.c',
    'table.c',
    'window.c',
)
