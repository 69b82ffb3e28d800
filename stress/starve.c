/* A hook on Python's allocators, for allocations.py. It counts the blocks in use, and makes one allocation fail.
 *
 * Only what freetree's C code asks for is eligible, directly or through the C API. The interpreter loop is left
 * alone, because it does not itself survive every failure. */
#include <Python.h>

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    PyMemAllocatorEx inner;
    atomic_long blocks;
} Hook;

typedef struct {
    uintptr_t start, size;
} Span;

static Hook hooks[3]; /* by domain */
static Span interpreter_loop, extensions[8];
static size_t extension_count;
static _Thread_local long countdown; /* the allocation that brings it to zero fails */

static bool holds(Span span, void *address)
{
    return (uintptr_t)address - span.start < span.size;
}

static bool asked_by_freetree(void)
{
    void *frames[24];
    int count = backtrace(frames, 24);
    for (int i = 0; i < count && !holds(interpreter_loop, frames[i]); i++) {
        for (size_t j = 0; j < extension_count; j++) {
            if (holds(extensions[j], frames[i])) {
                return true;
            }
        }
    }
    return false;
}

static bool fails(void)
{
    return countdown && asked_by_freetree() && !--countdown;
}

static void *counted(Hook *hook, void *block)
{
    hook->blocks += block != NULL;
    return block;
}

static void *hook_malloc(void *context, size_t size)
{
    Hook *hook = context;
    return fails() ? NULL : counted(hook, hook->inner.malloc(hook->inner.ctx, size));
}

static void *hook_calloc(void *context, size_t count, size_t size)
{
    Hook *hook = context;
    return fails() ? NULL : counted(hook, hook->inner.calloc(hook->inner.ctx, count, size));
}

static void *hook_realloc(void *context, void *old, size_t size)
{
    Hook *hook = context;
    void *block = fails() ? NULL : hook->inner.realloc(hook->inner.ctx, old, size);
    return old ? block : counted(hook, block);
}

static void hook_free(void *context, void *block)
{
    Hook *hook = context;
    hook->blocks -= block != NULL;
    hook->inner.free(hook->inner.ctx, block);
}

void install(void)
{
    Dl_info info;
    const ElfW(Sym) * symbol;
    void *loop = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    if (!loop || !dladdr1(loop, &info, (void **)&symbol, RTLD_DL_SYMENT)) {
        Py_FatalError("cannot find the interpreter loop");
    }
    interpreter_loop = (Span){(uintptr_t)loop, symbol->st_size};
    for (PyMemAllocatorDomain domain = PYMEM_DOMAIN_RAW; domain <= PYMEM_DOMAIN_OBJ; domain++) {
        PyMem_GetAllocator(domain, &hooks[domain].inner);
        PyMem_SetAllocator(domain,
                           &(PyMemAllocatorEx){&hooks[domain], hook_malloc, hook_calloc, hook_realloc, hook_free});
    }
}

void add_extension(void *start, void *end)
{
    extensions[extension_count++] = (Span){(uintptr_t)start, (uintptr_t)end - (uintptr_t)start};
}

/* On this thread, the allocation after the next `count` will fail. */
void fail_after(int count)
{
    countdown = count + 1;
}

/* Whether that failure has come. If it has not, it is called off. */
int failure_came(void)
{
    bool came = countdown == 0;
    countdown = 0;
    return came;
}

/* Relative to the moment of `install`. The raw domain is left out: the core also frees there what it got from
 * aligned_alloc. */
int blocks(void)
{
    return (int)(hooks[PYMEM_DOMAIN_MEM].blocks + hooks[PYMEM_DOMAIN_OBJ].blocks);
}
