/* Growable arrays that start inside their owner, so that a small tree needs no allocation. */
#ifndef FT_VECTOR_H
#define FT_VECTOR_H

#include "runtime/platform.h"

#define FT_VECTOR(type, count)                                                                                         \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        Py_ssize_t size, capacity;                                                                                     \
        type small[count];                                                                                             \
        _Static_assert(sizeof(type) % sizeof(void *) == 0, "a vector grows by ft_copy_words");                         \
    }

#define FT_VECTOR_INIT(v) ((v)->at = (v)->small, (v)->size = 0, (v)->capacity = sizeof((v)->small) / sizeof(*(v)->at))

#define FT_VECTOR_FREE(v) ((v)->at != (v)->small ? PyMem_Free((v)->at) : (void)0)

/* Makes room for `extra` more items. Runs no Python code. Returns -1 when out of memory. */
#define FT_RESERVE(v, extra)                                                                                           \
    (FT_LIKELY((extra) <= (v)->capacity - (v)->size)                                                                   \
         ? 0                                                                                                           \
         : ft_vector_grow(&(v)->at, &(v)->capacity, (v)->small, sizeof(*(v)->at), (v)->size + (extra)))

int ft_vector_grow(void *at, Py_ssize_t *capacity, void *small, size_t item_size, Py_ssize_t needed);

/* A vector of strong references. */
typedef FT_VECTOR(PyObject *, 16) ft_refs;

FT_INLINE void ft_refs_truncate(ft_refs *refs, Py_ssize_t size)
{
    while (refs->size > size) {
        PyObject *item = refs->at[--refs->size];
        Py_XDECREF(item);
    }
}

FT_INLINE void ft_refs_free(ft_refs *refs)
{
    ft_refs_truncate(refs, 0);
    FT_VECTOR_FREE(refs);
}

/* Steals `item`, on failure too. A NULL item counts as a failure that is already reported. */
FT_INLINE int ft_refs_push(ft_refs *refs, PyObject *item)
{
    if (FT_UNLIKELY(!item || FT_RESERVE(refs, 1) < 0)) {
        Py_XDECREF(item);
        return -1;
    }
    refs->at[refs->size++] = item;
    return 0;
}

/* Moves the items from `start` on to `stack`, so that they pop in their present order. */
FT_INLINE int ft_refs_defer(ft_refs *refs, Py_ssize_t start, ft_refs *stack)
{
    Py_ssize_t count = refs->size - start;
    if (FT_RESERVE(stack, count) < 0) {
        return -1;
    }
    PyObject **from = refs->at + refs->size, **to = stack->at + stack->size;
    for (Py_ssize_t i = 0; i < count; i++) {
        to[i] = from[-1 - i];
    }
    refs->size = start;
    stack->size += count;
    return 0;
}

/* These move the items from `start` on into a new object. On failure the items stay where they are. */
PyObject *ft_refs_pop_list(ft_refs *refs, Py_ssize_t start);
PyObject *ft_refs_pop_tuple(ft_refs *refs, Py_ssize_t start);

/* A new tuple of borrowed items. */
PyObject *ft_tuple_of(PyObject *const *items, Py_ssize_t count);

#endif
