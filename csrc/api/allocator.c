/* NumPy aligns arrays to 16 bytes, so wide loads and stores straddle cache lines. That goes unnoticed while a loop
 * waits for memory, but on a block in the cache it costs a third of the speed.
 *
 * The memory is still NumPy's, so its caches and its use of huge pages are as ever. */
#include "api/allocator.h"

/* Lies just before an array's data. */
typedef struct {
    char *start;
    size_t size;
} Header;

enum { LINE = 64, PADDING = sizeof(Header) + LINE };

/* It only ever gets one value, before any array has our handler. So no ordering is needed. */
static _Atomic(const ft_numpy_handler *) wrapped;

static const ft_numpy_handler *inner(void)
{
    return atomic_load_explicit(&wrapped, memory_order_relaxed);
}

static char *data_in(char *start)
{
    return start + PADDING - ((uintptr_t)start + PADDING) % LINE;
}

static void *place(char *start, size_t size)
{
    if (!start) {
        return NULL;
    }
    ((Header *)data_in(start))[-1] = (Header){start, size};
    return data_in(start);
}

static void *allocate(void *Py_UNUSED(context), size_t size)
{
    return size > SIZE_MAX - PADDING ? NULL : place(inner()->allocate(inner()->context, size + PADDING), size);
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t each)
{
    size_t size;
    if (__builtin_mul_overflow(count, each, &size) || size > SIZE_MAX - PADDING) {
        return NULL;
    }
    return place(inner()->allocate_zeros(inner()->context, size + PADDING, 1), size);
}

/* NumPy may call this one detached, when the others must not be. */
static void *reallocate(void *Py_UNUSED(context), void *data, size_t size)
{
    Header old = data ? ((Header *)data)[-1] : (Header){0};
    size_t offset = (uintptr_t)data - (uintptr_t)old.start;
    char *start = size > SIZE_MAX - PADDING ? NULL : inner()->reallocate(inner()->context, old.start, size + PADDING);
    if (start && data_in(start) != start + offset) {
        memmove(data_in(start), start + offset, Py_MIN(size, old.size));
    }
    return place(start, size);
}

static void release(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(size))
{
    if (data) {
        Header header = ((Header *)data)[-1];
        inner()->release(inner()->context, header.start, header.size + PADDING);
    }
}

ft_numpy_handler *ft_aligned_handler(const ft_numpy_handler *numpys)
{
    static ft_numpy_handler aligned = {"freetree_aligned", 1, NULL, allocate, allocate_zeros, reallocate, release};
    if (!inner()) {
        atomic_store_explicit(&wrapped, numpys, memory_order_relaxed);
    }
    return &aligned;
}
