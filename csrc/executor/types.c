#include "executor/types.h"

unsigned ft_generation;
PyTypeObject *ft_pool_type, *ft_job_type;
PyObject *ft_unfinished;
