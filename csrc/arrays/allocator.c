/* Faulting in fresh pages can cost as much as computing a result. So a large result gets pages of its own, which are
 * kept for the next one when it is freed. A small one gets NumPy's memory, so its caches work as ever.
 *
 * Either starts on a cache line, where NumPy's own alignment to 16 bytes would have wide stores straddle two. */
#include "arrays/allocator.h"

#include "core/pages.h"

/* Lies just before an array's data. */
typedef struct {
    char *start;
    size_t size;
    bool paged; /* from `pages`, and not from NumPy */
} Header;

enum { LINE = 64, PAGE = 4096, LARGE = 1 << 19 };

static const size_t TOO_LARGE = SIZE_MAX - 2 * PAGE;

/* Long enough for the other work between two steps of a training loop. */
static const double KEEP_SECONDS = 10;

static ft_pages pages;

/* It only ever gets one value, before any array has our handler. So no ordering is needed. */
static _Atomic(const ft_numpy_handler *) wrapped;

static const ft_numpy_handler *inner(void)
{
    return atomic_load_explicit(&wrapped, memory_order_relaxed);
}

static size_t bytes_for(Header header)
{
    return sizeof header + LINE + header.size;
}

static char *data_of(Header header)
{
    char *end = header.start + sizeof header + LINE;
    return end - ((uintptr_t)end & (LINE - 1));
}

static void *place(Header header, char *start)
{
    if (!(header.start = start)) {
        return NULL;
    }
    ((Header *)data_of(header))[-1] = header;
    return data_of(header);
}

static void *allocate(void *Py_UNUSED(context), size_t size)
{
    if (size > TOO_LARGE) {
        return NULL;
    }
    Header paged = {.size = size, .paged = true}, plain = {.size = size};
    void *data = size < LARGE ? NULL : place(paged, ft_pages_take(&pages, bytes_for(paged)));
    return data ? data : place(plain, inner()->allocate(inner()->context, bytes_for(plain)));
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t each)
{
    size_t size;
    if (__builtin_mul_overflow(count, each, &size) || size > TOO_LARGE) {
        return NULL;
    }
    Header header = {.size = size};
    return place(header, inner()->allocate_zeros(inner()->context, bytes_for(header), 1));
}

static void release(void *Py_UNUSED(context), void *data, size_t Py_UNUSED(size))
{
    Header header = data ? ((Header *)data)[-1] : (Header){0};
    if (header.paged) {
        ft_pages_give(&pages, header.start, bytes_for(header));
    } else if (data) {
        inner()->release(inner()->context, header.start, bytes_for(header));
    }
}

/* NumPy may call this one detached, when the others of its own must not be. */
static void *reallocate(void *context, void *data, size_t size)
{
    Header old = data ? ((Header *)data)[-1] : (Header){0}, new = {.size = size};
    if (size > TOO_LARGE ||
        !(new.start = inner()->reallocate(inner()->context, old.paged ? NULL : old.start, bytes_for(new)))) {
        return NULL;
    }
    size_t offset = (uintptr_t)data - (uintptr_t)old.start;
    if (old.paged) {
        memcpy(data_of(new), data, Py_MIN(size, old.size));
        release(context, data, old.size);
    } else if (data && data_of(new) != new.start + offset) {
        memmove(data_of(new), new.start + offset, Py_MIN(size, old.size));
    }
    return place(new, new.start);
}

ft_numpy_handler ft_result_handler = {"freetree_result", 1, NULL, allocate, allocate_zeros, reallocate, release};

void ft_allocator_wrap(const ft_numpy_handler *numpys)
{
    if (!inner()) {
        atomic_store_explicit(&wrapped, numpys, memory_order_relaxed);
    }
}

size_t ft_allocator_trim(void)
{
    return ft_pages_drop_spares(&pages);
}

static void before_fork(void)
{
    ft_mutex_lock(&pages.lock);
}

static void after_fork_in_parent(void)
{
    ft_mutex_unlock(&pages.lock);
}

static void after_fork_in_child(void)
{
    ft_pages_after_fork(&pages);
}

int ft_allocator_setup(void)
{
    if (!ft_pages_init(&pages, KEEP_SECONDS) || !ft_at_fork(before_fork, after_fork_in_parent, after_fork_in_child)) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}
