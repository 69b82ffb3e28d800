/* The executor's native half: the types Pool and Job. */
#ifndef FT_EXECUTOR_SETUP_H
#define FT_EXECUTOR_SETUP_H

#include "runtime/platform.h"

/* Adds the executor's types and functions to the module. */
int ft_job_setup(PyObject *module);

#endif
