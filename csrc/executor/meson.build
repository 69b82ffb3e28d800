sources += files(
    'deadlines.c',
    'job.c',
    'job_new.c',
    'leaves.c',
    'parking.c',
    'pool.c',
    'scheduler.c',
    'seats.c',
    'setup.c',
    'stream.c',
    'waiting.c',
    'workers.c',
)
