/* The type Job. */
#ifndef FT_JOB_H
#define FT_JOB_H

#include "executor/types.h"

extern PyType_Spec ft_job_spec;

/* Lets go of all that a job which has ended was given. */
void ft_job_drop_inputs(ft_job *job);

#endif
