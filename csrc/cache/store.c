#include "cache/store.h"

/* Only a hint, so greenlets may share it. */
static _Thread_local unsigned last_cache;

FT_INLINE bool try_claim(ft_cache *cache)
{
    /* Acquire pairs with ft_cache_release, and hands over all that the last user wrote. */
    return !atomic_exchange_explicit(&cache->busy, true, memory_order_acquire);
}

/* Searching from the first cache keeps their number down to the most calls that ever overlapped. */
FT_COLD static ft_cache *claim_another(ft_store *store)
{
    ft_cache *made = NULL;
    for (unsigned i = 0; i < FT_CACHES; i++) {
        ft_cache *cache = FT_PUBLISHED(&store->caches[i]);
        if (!cache && !made && !(made = ft_cache_new())) {
            return NULL;
        }
        if (!cache && FT_PUBLISH(&store->caches[i], &cache, made)) {
            last_cache = i;
            return made;
        }
        if (!made && try_claim(cache)) {
            last_cache = i;
            return cache;
        }
    }
    if (made || (made = ft_cache_new())) {
        made->spare = true;
    }
    return made;
}

ft_cache *ft_cache_claim(ft_registry *registry)
{
    ft_cache *cache = FT_PUBLISHED(&registry->store->caches[last_cache]);
    if (FT_UNLIKELY(!cache || !try_claim(cache)) && !(cache = claim_another(registry->store))) {
        return NULL;
    }
    cache->call++;
    uint64_t version = ft_registry_version(registry);
    if (FT_UNLIKELY(version != cache->version || version == FT_CHANGING)) {
        ft_cache_forget_types(cache);
        cache->version = version;
    }
    return cache;
}

void ft_cache_release(ft_cache *cache)
{
    if (FT_UNLIKELY(cache->spare)) {
        ft_cache_free(cache);
    } else {
        atomic_store_explicit(&cache->busy, false, memory_order_release);
    }
}

static int store_traverse(ft_store *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    int status = 0;
    for (unsigned i = 0; i < FT_CACHES && !status; i++) {
        ft_cache *cache = FT_PUBLISHED(&self->caches[i]);
        status = cache ? ft_cache_traverse(cache, visit, arg) : 0;
    }
    return status;
}

/* No call can be using an unreachable store, and whatever found it so has ordered the last one's writes. */
static int store_clear(ft_store *self)
{
    for (unsigned i = 0; i < FT_CACHES; i++) {
        ft_cache *cache = atomic_exchange_explicit(&self->caches[i], NULL, memory_order_relaxed);
        if (cache) {
            ft_cache_free(cache);
        }
    }
    return 0;
}

static void store_dealloc(ft_store *self)
{
    PyObject_GC_UnTrack(self);
    store_clear(self);
    ft_free_instance((PyObject *)self);
}

static PyObject *get_nbytes(ft_store *self, void *Py_UNUSED(closure))
{
    size_t bytes = 0;
    for (unsigned i = 0; i < FT_CACHES; i++) {
        ft_cache *cache = FT_PUBLISHED(&self->caches[i]);
        bytes += cache ? ft_cache_bytes(cache) : 0;
    }
    return PyLong_FromSize_t(bytes);
}

int ft_store_setup(PyObject *module)
{
    static PyGetSetDef getters[] = {
        {"nbytes", (getter)get_nbytes, NULL, "An upper estimate of the key orders, treedefs and paths held.", NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_getset, getters},
        {Py_tp_traverse, store_traverse},
        {Py_tp_clear, store_clear},
        {Py_tp_dealloc, store_dealloc},
        {0},
    };
    PyType_Spec spec = {
        "freetree._native.Store", sizeof(ft_store), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (ft.store_type = ft_add_type(module, &spec)) ? 0 : -1;
}
