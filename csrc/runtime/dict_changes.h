/* Tells, in a few instructions, whether somebody else's dict has changed. */
#ifndef FT_DICT_CHANGES_H
#define FT_DICT_CHANGES_H

#include "runtime/platform.h"

/* Makes `ft_dict_stamp` work for `dict`, and waits for any change that a stamp already shows to be complete. */
int ft_dict_follow(PyObject *dict);

/* A number that differs after any change to a followed dict, and may differ without one. */
uint64_t ft_dict_stamp(PyObject *dict);

#endif
