sources += files(
    'job.c',
    'leaves.c',
    'parking.c',
    'pool.c',
    'scheduler.c',
)
