/* Every difference between interpreter versions, builds and compilers. */
#ifndef FT_PLATFORM_H
#define FT_PLATFORM_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include "core/threads.h"

#include <stdbool.h>
#include <stdint.h>

#define FT_LIKELY(x) __builtin_expect(!!(x), 1)
#define FT_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define FT_INLINE static inline __attribute__((always_inline))
#define FT_INLINE_ACROSS_FILES inline __attribute__((always_inline)) /* by the linker; also declare it plainly */
#define FT_PREFETCH(address) __builtin_prefetch(address)
#define FT_OUT_OF_LINE __attribute__((noinline))
#define FT_COLD __attribute__((cold, noinline))

/* A pointer that is set once, to something made on demand. The acquire pairs with the release, so that whoever finds
 * the pointer also finds all that its maker wrote. FT_PUBLISH returns whether it won, and else sets `*winner`, which
 * starts as NULL. */
#define FT_PUBLISHED(slot) atomic_load_explicit(slot, memory_order_acquire)
#define FT_PUBLISH(slot, winner, made)                                                                                 \
    atomic_compare_exchange_strong_explicit(slot, winner, made, memory_order_acq_rel, memory_order_acquire)

/* Casts any method signature for a PyMethodDef. */
#define FT_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#if PY_VERSION_HEX < 0x030C0000
static inline PyObject *PyErr_GetRaisedException(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) {
        PyException_SetTraceback(value, traceback);
    }
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static inline void PyErr_SetRaisedException(PyObject *error)
{
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), error, PyException_GetTraceback(error));
}
#endif

#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#define Py_BEGIN_CRITICAL_SECTION2(first, second) {
#define Py_END_CRITICAL_SECTION2() }

#define Py_IsFinalizing _Py_IsFinalizing
#define _PyType_LookupRef(type, name) Py_XNewRef(_PyType_Lookup(type, name))

static inline int PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **value)
{
    *value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    return *value ? 1 : PyErr_Occurred() ? -1 : 0;
}

static inline int PyWeakref_GetRef(PyObject *reference, PyObject **object)
{
    PyObject *target = PyWeakref_GET_OBJECT(reference);
    *object = target == Py_None ? NULL : Py_NewRef(target);
    return *object != NULL;
}
#endif

/* What is assumed about CPython beyond its public API. Each is set only if its test passes at import, on the running
 * interpreter: see fast_paths.h. */
typedef struct {
    bool read_dicts, copy_dicts, read_attributes, write_attributes; /* entries.h */
    bool traverse_deques, traverse_ordered_dicts;                   /* tp_traverse lists their items in order */
    bool object_locks;                                              /* an object's lock is its ob_mutex */
} ft_fast_paths;

extern ft_fast_paths ft_fast;

#ifdef Py_GIL_DISABLED
#define FT_FREE_THREADED 1
#else
#define FT_FREE_THREADED 0
#endif

#if FT_FREE_THREADED && PY_MINOR_VERSION <= 15
#define FT_LOCK_BITS(object) ((object)->ob_mutex._bits)
#define FT_RESET_LOCK(object) ((void)(ft_fast.object_locks && (FT_LOCK_BITS(object) = 0)))
#else
#define FT_LOCK_BITS(object) ((void)(object), 0)
#define FT_RESET_LOCK(object) ((void)(object))
#endif

/* A debug build's total includes dicts' tables, which only CPython itself can add to it. */
#ifdef Py_REF_DEBUG
#define FT_COUNTS_ALL_REFERENCES 1
#else
#define FT_COUNTS_ALL_REFERENCES 0
#endif

#if PY_VERSION_HEX >= 0x030F0000
#define FT_FROZENDICT_TYPE (&PyFrozenDict_Type)
#else
#define FT_FROZENDICT_TYPE ((PyTypeObject *)NULL)
#endif

/* The builds whose private headers and locking entries.c is written for: 3.14, 3.14t and 3.15. */
#define FT_KNOWN_INTERNALS (PY_MINOR_VERSION == 14 || (PY_MINOR_VERSION == 15 && !FT_FREE_THREADED))

/* Lets the interpreter load a long-lived object on any thread without counting the reference, as it does a function.
 * Only the collector can then free it. */
static inline void ft_share_cheaply(PyObject *object)
{
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    PyUnstable_Object_EnableDeferredRefcount(object);
#else
    (void)object;
#endif
}

/* 3.12 and 3.13 guard the C stack by counting nested calls, and have room for less than 1 KB each. A function with
 * a larger frame counts as `calls` more while it runs, and gives them back with a negative number. */
FT_INLINE void ft_charge_stack(int calls)
{
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000
    PyThreadState_Get()->c_recursion_remaining -= calls;
#else
    (void)calls;
#endif
}

/* memcpy, for whole words. glibc's turns to `rep movsb` from a few kilobytes on, which on AMD's Zen 3 is many times
 * slower between blocks that start at like offsets in their pages, as the allocator's large ones do. */
FT_INLINE void ft_copy_words(void *to, const void *from, size_t bytes)
{
    enum { WORD = sizeof(void *), BLOCK = 4 * WORD };
    size_t done = 0;
    for (; done + BLOCK <= bytes; done += BLOCK) {
        memcpy((char *)to + done, (const char *)from + done, BLOCK);
    }
    for (; done < bytes; done += WORD) {
        memcpy((char *)to + done, (const char *)from + done, WORD);
    }
}

/* Reads a field that CPython may be writing atomically on another thread. Relaxed, so the value may be compared or
 * prefetched, but a pointer must not be followed. */
#define FT_PEEK(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

/* A number that no other class has had and that changes when the class does, or 0 if it has none. */
FT_INLINE unsigned ft_type_tag(PyTypeObject *type)
{
    return FT_PEEK(type->tp_version_tag);
}

static inline unsigned ft_assign_type_tag(PyTypeObject *type, PyObject *any_name)
{
#if PY_VERSION_HEX >= 0x030C0000
    (void)any_name;
    return PyUnstable_Type_AssignVersionTag(type) ? ft_type_tag(type) : 0;
#else
    _PyType_Lookup(type, any_name); /* assigns one as a side effect */
    return PyType_HasFeature(type, Py_TPFLAGS_VALID_VERSION_TAG) ? ft_type_tag(type) : 0;
#endif
}

/* What a dict display compiles to: it sizes the dict once and takes no lock, where PyDict_SetItem takes one per
 * item. It is exported but private, so the reference is weak, and NULL on an interpreter that hides it. A DLL's names
 * cannot be weak. */
typedef PyObject *ft_dict_maker(PyObject *const *, Py_ssize_t, PyObject *const *, Py_ssize_t, Py_ssize_t);
#ifdef _WIN32
#define FT_DICT_FROM_ITEMS ((ft_dict_maker *)NULL)
#else
extern ft_dict_maker _PyDict_FromItems __attribute__((weak));
#define FT_DICT_FROM_ITEMS _PyDict_FromItems
#endif

#ifndef FT_LARGE_LIST
#define FT_LARGE_LIST 1024
#endif

/* PyList_New, for a size that the input decides. If free-threaded 3.14 cannot allocate a fresh list's items, it
 * frees the uninitialised pointer to them. Dropping an empty list first leaves a clean one to be recycled. Only a
 * large allocation is likely enough to fail to be worth that. */
FT_INLINE PyObject *ft_list_new(Py_ssize_t size)
{
    if (FT_FREE_THREADED && FT_UNLIKELY(size >= FT_LARGE_LIST)) {
        PyObject *empty = PyList_New(0);
        if (!empty) {
            return NULL;
        }
        Py_DECREF(empty);
    }
    return PyList_New(size);
}

/* An instance of a tuple subclass, with its items still to be set. */
static inline PyObject *ft_tuple_alloc(PyTypeObject *type, Py_ssize_t size)
{
    PyObject *tuple = type->tp_alloc(type, size);
#if PY_VERSION_HEX >= 0x030E0000
    if (tuple) {
        ((PyTupleObject *)tuple)->ob_hash = -1;
    }
#endif
    return tuple;
}

#endif
