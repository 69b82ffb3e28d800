/* Direct: wraps a public Python function, and goes straight to C when a call gives no option.
 *
 * Filling in keyword defaults costs the interpreter half as much as flattening a function's arguments does. */
#ifndef FT_DIRECT_H
#define FT_DIRECT_H

#include "runtime/state.h"

int ft_direct_setup(PyObject *module);

#endif
