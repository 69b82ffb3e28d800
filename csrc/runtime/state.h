/* The extension's types and constants, set once at import.
 *
 * They are per process, not per module: cffi rules out subinterpreters anyway, and a global spares the hot
 * paths a lookup. */
#ifndef FT_STATE_H
#define FT_STATE_H

#include "runtime/platform.h"

typedef enum {
    FT_LEAF,
    FT_NONE,
    FT_TUPLE,
    FT_LIST,
    FT_DEQUE,
    FT_DICT,
    FT_ORDERED_DICT,
    FT_DEFAULT_DICT,
    FT_FROZEN_DICT,
    FT_NAMEDTUPLE,
    FT_DATACLASS,
    FT_CUSTOM,
} ft_kind;

#define FT_HAS_KEY_ORDER(kind) ((kind) >= FT_DICT && (kind) <= FT_FROZEN_DICT)
#define FT_HAS_REGISTRATION(kind) ((kind) >= FT_NAMEDTUPLE)

typedef struct {
    PyTypeObject *builtins[FT_NAMEDTUPLE]; /* by kind; NULL for a leaf, or where this Python lacks the type */
    PyTypeObject *key_types[4];
    PyTypeObject *key_order_type, *registration_type, *store_type, *registry_type, *treedef_type, *iterator_type;
    PyTypeObject *lazy_paths_type;
    PyTypeObject *record_type; /* this named tuple and the next two come from Python, through `set_up` */
    PyObject *default_registry;
    PyObject *hole;
    PyObject *modules; /* sys.modules */
    PyObject *empty_tuple;
    PyObject *do_nothing; /* a Python function */
    newfunc python_new;   /* the tp_new of a class that defines __new__ in Python */
    PyObject *default_factory_name, *getattribute_name, *maxlen_name;
} ft_state;

extern ft_state ft;

int ft_state_setup(void);

/* Creates a heap type and adds it to the module. */
PyTypeObject *ft_add_type(PyObject *module, PyType_Spec *spec);

/* The end of a collectable heap type's tp_dealloc. */
void ft_free_instance(PyObject *self);

/* Passes through the interpreter loop, which is the portable way to let signal handlers, queued frees, the
 * collector and threads that wait for the GIL have their turn. Every long loop calls it now and then. */
int ft_check_signals(void);

enum { FT_SIGNAL_INTERVAL = 1 << 15 }; /* cheap steps between two checks for signals */

/* Raises and releases `error`, the result of calling a Python method that explains a failure. Returns -1. */
int ft_raise(PyObject *error);

/* Raises a new exception whose cause is the current one. */
void ft_raise_from_current(PyObject *type, const char *format, ...);

/* Whether an exception's class is one of the very ones with which Python refuses a value, such as TypeError, so that a
 * fallback may take it for an answer. A class that a program defined is not, since a signal handler may have raised it.
 * Nor are an OSError, which a timeout is, a bare Exception, and a lack of memory or stack. */
bool ft_is_ordinary(PyObject *type);

/* The next two are about the current exception. */

FT_INLINE bool ft_error_is_ordinary(void)
{
    return ft_is_ordinary(PyErr_Occurred());
}

FT_INLINE bool ft_error_is_exhaustion(void)
{
    return PyErr_ExceptionMatches(PyExc_MemoryError) || PyErr_ExceptionMatches(PyExc_RecursionError);
}

int ft_check_arguments(const char *function, Py_ssize_t given, Py_ssize_t expected);

/* The high bits are the good ones. The multiplication does not depend on `hash`, so a loop of these is pipelined. */
FT_INLINE uint64_t ft_mix(uint64_t hash, uint64_t value)
{
    return (hash << 23 | hash >> 41) + value * 0x9E3779B97F4A7C15u;
}

#endif
