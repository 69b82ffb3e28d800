#include "native/store.h"

static _Thread_local unsigned last_lane;

ft_store *ft_store_new(void)
{
    return (ft_store *)ft.store_type->tp_alloc(ft.store_type, 0);
}

FT_INLINE bool try_claim(ft_lane *lane)
{
    /* Acquire pairs with ft_lane_release, and hands over all that the last user wrote. */
    return !atomic_exchange_explicit(&lane->busy, true, memory_order_acquire);
}

/* Searching from the first lane keeps their number down to the most calls that ever overlapped. */
FT_COLD static ft_lane *claim_another(ft_store *store)
{
    ft_lane *made = NULL;
    for (unsigned i = 0; i < FT_LANES; i++) {
        ft_lane *lane = atomic_load(&store->lanes[i]);
        if (!lane && !made && !(made = ft_lane_new())) {
            return NULL;
        }
        if (!lane && atomic_compare_exchange_strong(&store->lanes[i], &lane, made)) {
            last_lane = i;
            return made;
        }
        if (!made && try_claim(lane)) {
            last_lane = i;
            return lane;
        }
    }
    if (made || (made = ft_lane_new())) {
        made->spare = true;
    }
    return made;
}

ft_lane *ft_lane_claim(ft_registry *registry)
{
    ft_lane *lane = atomic_load(&registry->store->lanes[last_lane]);
    if (FT_UNLIKELY(!lane || !try_claim(lane)) && !(lane = claim_another(registry->store))) {
        return NULL;
    }
    lane->call++;
    uint64_t version = ft_registry_version(registry);
    if (FT_UNLIKELY(version != lane->version || version == FT_CHANGING)) {
        ft_lane_forget_types(lane);
        lane->version = version;
    }
    return lane;
}

void ft_lane_release(ft_lane *lane)
{
    if (FT_UNLIKELY(lane->spare)) {
        ft_lane_free(lane);
    } else {
        atomic_store_explicit(&lane->busy, false, memory_order_release);
    }
}

static int store_traverse(ft_store *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    int status = 0;
    for (unsigned i = 0; i < FT_LANES && !status; i++) {
        ft_lane *lane = atomic_load(&self->lanes[i]);
        status = lane ? ft_lane_traverse(lane, visit, arg) : 0;
    }
    return status;
}

/* No call can be using an unreachable store. */
static int store_clear(ft_store *self)
{
    for (unsigned i = 0; i < FT_LANES; i++) {
        ft_lane *lane = atomic_exchange(&self->lanes[i], NULL);
        if (lane) {
            ft_lane_free(lane);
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
    for (unsigned i = 0; i < FT_LANES; i++) {
        ft_lane *lane = atomic_load(&self->lanes[i]);
        bytes += lane ? ft_lane_bytes(lane) : 0;
    }
    return PyLong_FromSize_t(bytes);
}

int ft_store_setup(PyObject *module)
{
    static PyGetSetDef getters[] = {
        {"nbytes", (getter)get_nbytes, NULL, "An upper estimate of the layouts and structures held.", NULL},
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
