/* The constructor of Job. */
#ifndef FT_JOB_NEW_H
#define FT_JOB_NEW_H

#include "executor/types.h"

int ft_job_options_setup(void);
PyObject *ft_job_new(PyObject *type, PyObject *const *args, size_t flagged_count, PyObject *names);

#endif
