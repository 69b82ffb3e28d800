/* What freetree uses of NumPy's binary interface, so that it needs no NumPy to build. NumPy's own headers inline these
 * layouts and numbers into every extension, so they cannot change within an ABI version. */
#ifndef FT_NDARRAY_H
#define FT_NDARRAY_H

#include "runtime/platform.h"

/* The first fields of PyArrayObject. */
typedef struct {
    PyObject_HEAD
    char *data;
    int ndim;
    Py_ssize_t *shape, *strides;
    PyObject *base, *dtype;
    int flags;
} ft_ndarray;

static inline Py_ssize_t ft_ndarray_size(const ft_ndarray *array)
{
    size_t count = 1; /* unsigned: an empty array's other axes may overflow */
    for (int axis = 0; axis < array->ndim; axis++) {
        count *= (size_t)array->shape[axis];
    }
    return (Py_ssize_t)count;
}

/* The first fields of PyArray_Descr, as of NumPy 2. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char letters[4]; /* the third is the byte order */
    int number;
    uint64_t flags;
    Py_ssize_t item_size, alignment;
    PyObject *metadata;
} ft_dtype;

enum { FT_ARRAY_C_ORDER = 1, FT_ARRAY_FORTRAN_ORDER = 2 }; /* an array's flags: it is contiguous in that order */
enum { FT_ARRAY_OWNS_DATA = 4, FT_ARRAY_ALIGNED = 0x100, FT_ARRAY_WRITABLE = 0x400 };
enum { FT_ARRAY_WARNS_ON_WRITE = INT32_MIN };
enum { FT_NUMPY_MOST_AXES = 64 };
enum { FT_DTYPE_HAS_REFERENCES = 1 }; /* to objects or to strings */

/* PyDataMem_Handler, version 1: where arrays get their memory. */
typedef struct {
    char name[127];
    uint8_t version;
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeros)(void *context, size_t count, size_t size);
    void *(*reallocate)(void *context, void *data, size_t size);
    void (*release)(void *context, void *data, size_t size);
} ft_numpy_handler;

/* Places in the table that the capsule _ARRAY_API points to. */
enum {
    FT_NUMPY_ABI_VERSION = 0,
    FT_NUMPY_ARRAY_TYPE = 2,
    FT_NUMPY_DTYPE_TYPE = 3,
    FT_NUMPY_NEW_ARRAY = 94,
    FT_NUMPY_NEW_LIKE = 277,
    FT_NUMPY_SET_BASE = 282,
    FT_NUMPY_SET_HANDLER = 304,
    FT_NUMPY_GET_HANDLER = 305,
    FT_NUMPY_DEFAULT_HANDLER = 306,
};

/* Versions of the binary interface. In the first, only `ft_ndarray` is as described here. */
enum { FT_NUMPY_1 = 0x01000009, FT_NUMPY_2 = 0x02000000 };

/* NumPy's table of functions, or NULL unless `api` is the capsule of a version from `oldest` to FT_NUMPY_2. */
static inline void **ft_numpy_table(PyObject *api, unsigned oldest)
{
    void **table = PyCapsule_IsValid(api, NULL) ? PyCapsule_GetPointer(api, NULL) : NULL;
    unsigned version = table ? ((unsigned (*)(void))table[FT_NUMPY_ABI_VERSION])() : 0;
    return version >= oldest && version <= FT_NUMPY_2 ? table : NULL;
}

#endif
