/* The functions by which another library takes one of our dataclasses apart and rebuilds it, with no Python between.
 *
 * The library cannot change or forget a registration, so each call checks that the rule is current. */
#ifndef FT_EXPORT_H
#define FT_EXPORT_H

#include "runtime/state.h"

int ft_export_setup(PyObject *module);

#endif
