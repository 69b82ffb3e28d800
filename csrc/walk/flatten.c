/* A container's children are read straight onto the end of `leaves`. Those at the front that are known to be
 * leaves stay there; the rest move to `pending`. A container of leaves alone therefore needs no frame. */
#include "walk/flatten.h"

#include "walk/ancestors.h"
#include "walk/custom.h"
#include "walk/dicts.h"
#include "walk/paths.h"
#include "walk/read.h"
#include "walk/size.h"

enum { FIRST_DEPTH_CHECK = 32, LOOKAHEAD = 8 };

void ft_walk_init(ft_walk *walk, ft_registry *registry, PyObject *tree, PyObject *is_leaf, unsigned options)
{
    walk->registry = registry;
    walk->is_leaf = is_leaf == Py_None ? NULL : is_leaf;
    walk->options = options;
    walk->cache = NULL;
    walk->untagged = NULL;
    walk->plain = true;
    walk->has_custom = false;
    walk->unstored_key_order = 0;
    walk->count = walk->count_at_scan = 1;
    walk->count_check = Py_MIN(FT_SIGNAL_INTERVAL, registry->max_nodes);
    walk->depth_check = Py_MIN(FIRST_DEPTH_CHECK, registry->max_depth);
    walk->size_check = FT_FIRST_SIZE_CHECK;
    walk->sample = Py_NewRef(Py_None);
    walk->repeats = false;
    FT_VECTOR_INIT(&walk->pending);
    FT_VECTOR_INIT(&walk->leaves);
    FT_VECTOR_INIT(&walk->own_keys);
    FT_VECTOR_INIT(&walk->keys);
    FT_VECTOR_INIT(&walk->values);
    FT_VECTOR_INIT(&walk->frames);
    ft_draft_init(&walk->draft);
    walk->pending.at[walk->pending.size++] = Py_NewRef(tree);
}

void ft_walk_free(ft_walk *walk)
{
    ft_walk_pause(walk);
    while (walk->frames.size) {
        Py_DECREF(walk->frames.at[--walk->frames.size].container);
    }
    FT_VECTOR_FREE(&walk->frames);
    Py_XDECREF(walk->sample);
    ft_refs_free(&walk->pending);
    ft_refs_free(&walk->leaves);
    ft_refs_free(&walk->own_keys);
    ft_refs_free(&walk->keys);
    ft_refs_free(&walk->values);
    ft_draft_free(&walk->draft);
}

int ft_walk_resume(ft_walk *walk)
{
    if (!(walk->cache = ft_cache_claim(walk->registry))) {
        return -1;
    }
    walk->leaf_type = NULL;
    walk->flushes = walk->cache->flushes;
    return 0;
}

void ft_walk_pause(ft_walk *walk)
{
    ft_cache *cache = walk->cache;
    walk->cache = NULL;
    if (cache) {
        ft_cache_release(cache);
        Py_CLEAR(walk->untagged);
    }
}

int ft_walk_forget(ft_walk *walk, Py_ssize_t settled)
{
    ft_draft *draft = &walk->draft;
    ft_frame *frames = walk->frames.at;
    Py_ssize_t depth = walk->frames.size, old = depth;
    while (old && frames[old - 1].node >= settled) {
        old--;
    }
    ft_refs *details = &walk->keys;
    if (FT_RESERVE(details, depth - old) < 0 || FT_RESERVE(&draft->refs, depth - old) < 0) {
        return -1;
    }
    for (Py_ssize_t i = depth - 1; i >= old; i--) {
        details->at[details->size++] = Py_NewRef(draft->refs.at[draft->nodes.at[frames[i].node].detail]);
    }
    ft_refs_truncate(&draft->refs, 1 + old);
    for (Py_ssize_t i = old; i < depth; i++) {
        ft_node node = draft->nodes.at[frames[i].node];
        draft->nodes.at[frames[i].node = i] =
            (ft_node){.arity = node.arity, .kind = node.kind, .detail = (uint32_t)i + 1};
        draft->refs.at[draft->refs.size++] = details->at[--details->size];
    }
    draft->nodes.size = depth;
    walk->unstored_key_order = 0;
    return 0;
}

bool ft_walk_went_deep(const ft_walk *walk)
{
    return walk->depth_check > FIRST_DEPTH_CHECK;
}

ft_treedef *ft_walk_treedef(ft_walk *walk)
{
    Py_ssize_t leaf_count = walk->leaves.size;
    if (walk->plain && walk->flushes == walk->cache->flushes) {
        return ft_cache_treedef(walk->cache, &walk->draft, walk->registry, leaf_count);
    }
    return ft_draft_finish(&walk->draft, walk->registry, leaf_count, FT_NO_HASH);
}

PyObject *ft_walk_paths(ft_walk *walk, ft_treedef *treedef)
{
    bool storable = !walk->has_custom && !walk->unstored_key_order && walk->flushes == walk->cache->flushes;
    PyObject *paths = storable ? ft_cache_find_paths(walk->cache, treedef) : NULL;
    if (!paths && (paths = ft_leaf_paths(treedef, &walk->own_keys)) && storable &&
        ft_cache_add_paths(walk->cache, treedef, paths) < 0) {
        Py_CLEAR(paths);
    }
    return paths;
}

/* Steals `object`. For what the store may not keep. */
FT_INLINE Py_ssize_t keep(ft_walk *walk, PyObject *object)
{
    walk->plain &= object == Py_None;
    return ft_draft_keep(&walk->draft, object);
}

/* Steals `registration`. */
static ft_type_entry *adopt(ft_walk *walk, ft_type_entry *entry, PyObject *registration)
{
    Py_ssize_t ref = keep(walk, registration);
    entry->call = ref < 0 ? 0 : walk->cache->call;
    entry->ref = (uint32_t)ref;
    entry->last_aux = 0;
    return ref < 0 ? NULL : entry;
}

/* Keeps a class alive, and so its address its own, for as long as a classification without a tag holds. */
FT_COLD static int pin(ft_walk *walk, PyTypeObject *type)
{
    if (!walk->untagged && !(walk->untagged = PyList_New(0))) {
        return -1;
    }
    return PyList_Append(walk->untagged, (PyObject *)type);
}

/* The slow half of `classify`: this call has not met the type yet. */
static ft_type_entry *meet_type(ft_walk *walk, PyTypeObject *type, ft_type_entry *entry)
{
    PyObject *registration;
    if (entry && PyWeakref_GetRef(entry->detail, &registration) > 0) {
        return adopt(walk, entry, registration);
    }
    Py_INCREF(type); /* the object may be given another class while this thread waits or runs Python code */
    int renewed = ft_cache_renew_leaf(walk->cache, type);
    if (renewed) {
        entry = renewed < 0 ? NULL : ft_cache_probe_type(walk->cache, type);
        Py_DECREF(type);
        return entry;
    }
    /* The tag is read first, so that a change to the class during the lookup voids the classification. */
    unsigned tag = ft_assign_type_tag(type, ft.maxlen_name);
    ft_classification classification;
    entry = ft_registry_classify(walk->registry, type, &classification) < 0
                ? NULL
                : ft_cache_add_type(walk->cache, type, tag, &classification);
    if (entry && !entry->tag && entry->kind == FT_LEAF && pin(walk, type) < 0) {
        entry = NULL;
    }
    Py_DECREF(type);
    Py_XDECREF(classification.signs);
    if (entry && classification.registration) {
        return adopt(walk, entry, (PyObject *)classification.registration);
    }
    Py_XDECREF(classification.registration);
    return entry;
}

/* The entry stays valid until the next call. Its registration, if it has one, is in the draft. */
FT_INLINE ft_type_entry *classify(ft_walk *walk, PyTypeObject *type)
{
    ft_type_entry *entry = ft_cache_find_type(walk->cache, type);
    if (FT_LIKELY(entry && (!FT_HAS_REGISTRATION(entry->kind) || entry->call == walk->cache->call))) {
        return entry;
    }
    return meet_type(walk, type, entry);
}

int ft_walk_opens(ft_walk *walk, PyTypeObject *type)
{
    ft_type_entry *entry = classify(walk, type);
    return entry ? entry->kind != FT_LEAF : -1;
}

/* The tag is compared too, because the last leaf may have been given another class, and its old one been freed. */
FT_INLINE bool is_last_leaf_type(ft_walk *walk, PyTypeObject *type)
{
    return type == walk->leaf_type && ft_type_tag(type) == walk->leaf_tag;
}

FT_INLINE void set_last_leaf_type(ft_walk *walk, const ft_type_entry *entry)
{
    walk->leaf_type = entry->type;
    walk->leaf_tag = entry->tag;
}

/* The index of the first of `leaves` from `start` on that is not known to be a leaf, or -1. */
FT_INLINE Py_ssize_t skip_leaves(ft_walk *walk, Py_ssize_t start)
{
    PyObject **at = walk->leaves.at;
    for (Py_ssize_t end = walk->leaves.size; start < end;) {
        PyTypeObject *type = Py_TYPE(at[start]);
        if (!is_last_leaf_type(walk, type)) {
            if (type == &PyDict_Type) {
                break;
            }
            ft_type_entry *entry = ft_cache_find_type(walk->cache, type);
            if (FT_UNLIKELY(!entry)) {
                int renewed = ft_cache_renew_leaf(walk->cache, type);
                if (renewed <= 0) {
                    return renewed < 0 ? -1 : start;
                }
                continue;
            }
            if (entry->kind != FT_LEAF) {
                break;
            }
            set_last_leaf_type(walk, entry);
        }
        while (++start < end && Py_TYPE(at[start]) == type) {
        }
    }
    return start;
}

/* Steals `aux`, which may be NULL. Neighbours of one class often have the same, and then share a reference. */
FT_INLINE Py_ssize_t keep_aux(ft_walk *walk, ft_type_entry *entry, PyObject *aux)
{
    if (aux == walk->draft.refs.at[entry->last_aux]) {
        Py_DECREF(aux);
        return entry->last_aux;
    }
    Py_ssize_t ref = keep(walk, aux);
    entry->last_aux = ref < 0 ? 0 : (uint32_t)ref;
    return ref;
}

/* Takes a dataclass's static fields off the leaves. Neighbours usually agree on them, and then share one
 * tuple. */
FT_INLINE Py_ssize_t keep_static_fields(ft_walk *walk, ft_type_entry *entry, Py_ssize_t count)
{
    if (count == 1) { /* see ft_aux_is_bare */
        return keep_aux(walk, entry, walk->leaves.at[--walk->leaves.size]);
    }
    Py_ssize_t start = walk->leaves.size - count, same = 0;
    PyObject *last = walk->draft.refs.at[entry->last_aux];
    while (entry->last_aux && same < count && PyTuple_GET_ITEM(last, same) == walk->leaves.at[start + same]) {
        same++;
    }
    if (entry->last_aux && same == count) {
        ft_refs_truncate(&walk->leaves, start);
        return entry->last_aux;
    }
    return keep_aux(walk, entry, ft_refs_pop_tuple(&walk->leaves, start));
}

static Py_ssize_t read_custom(ft_walk *walk, ft_type_entry *entry, PyObject *object, PyObject **own_keys)
{
    PyObject *detail = walk->draft.refs.at[entry->ref];
    bool keyed = walk->options & FT_WALK_KEYED && ft_has_own_keys(FT_CUSTOM, detail);
    PyObject *aux = ft_read_custom((ft_registration *)detail, object, walk->registry->max_nodes - walk->count,
                                   &walk->leaves, keyed ? own_keys : NULL);
    if (aux && keyed && ft_refs_push(&walk->own_keys, *own_keys) < 0) {
        Py_CLEAR(aux);
    }
    return keep_aux(walk, entry, aux);
}

/* Appends the children to `leaves`, and sets the node's `detail` and `aux`. */
FT_INLINE int read_children(ft_walk *walk, ft_kind kind, ft_type_entry *entry, PyObject *object, ft_node *node,
                            PyObject **own_keys)
{
    Py_ssize_t detail = 0, aux = 0;
    ft_registration *registration;
    PyObject *maxlen;
    switch (kind) {
    case FT_TUPLE:
        return ft_read_tuple(object, &walk->leaves);
    case FT_LIST:
        return ft_read_list(object, &walk->leaves);
    case FT_DEQUE:
        aux = ft_read_deque(object, &walk->leaves, &maxlen) < 0 ? -1 : keep(walk, maxlen);
        break;
    case FT_DEFAULT_DICT:
        if ((aux = keep(walk, PyObject_GetAttr(object, ft.default_factory_name))) < 0) {
            return -1;
        }
        /* fall through */
    case FT_DICT:
    case FT_FROZEN_DICT:
        detail = ft_walk_dict(walk, object);
        break;
    case FT_ORDERED_DICT:
        detail = ft_walk_ordered_dict(walk, object);
        aux = detail < 0 ? -1 : keep(walk, ft_read_attributes(object));
        break;
    case FT_NAMEDTUPLE:
        detail = entry->ref;
        aux = ft_read_namedtuple((ft_registration *)walk->draft.refs.at[detail], object, &walk->leaves);
        break;
    case FT_DATACLASS:
        registration = (ft_registration *)walk->draft.refs.at[detail = entry->ref];
        aux = ft_read_dataclass(registration, object, &walk->leaves) < 0
                  ? -1
                  : keep_static_fields(walk, entry, PyTuple_GET_SIZE(registration->static_fields));
        break;
    case FT_CUSTOM:
        detail = entry->ref;
        walk->has_custom = true;
        aux = read_custom(walk, entry, object, own_keys);
        break;
    default:
        break;
    }
    node->detail = (uint32_t)detail;
    node->aux = (uint32_t)aux;
    return detail < 0 || aux < 0 ? -1 : 0;
}

FT_COLD static int check_depth(ft_walk *walk)
{
    Py_ssize_t limit = walk->registry->max_depth;
    if (ft_ancestors_check(walk) < 0) {
        return -1;
    }
    if (walk->frames.size >= limit) {
        PyErr_Format(PyExc_RecursionError,
                     "the tree is nested deeper than max_depth=%zd; if that is intended, use a Registry with a larger "
                     "max_depth",
                     limit);
        return -1;
    }
    walk->depth_check = Py_MIN(2 * walk->frames.size, limit);
    return 0;
}

FT_COLD static int check_count(ft_walk *walk)
{
    /* A wide cycle must not wait for the depth to double; a deep tree must not be scanned at every check for signals.
     */
    bool too_many = walk->count > walk->registry->max_nodes;
    if (too_many || walk->frames.size < (walk->count - walk->count_at_scan) / 16) {
        walk->count_at_scan = walk->count;
        if (ft_ancestors_check(walk) < 0) {
            return -1;
        }
    }
    walk->count_check = Py_MIN(walk->count + FT_SIGNAL_INTERVAL, walk->registry->max_nodes);
    if (too_many) {
        return ft_registry_refuse_size(walk->registry);
    }
    Py_CLEAR(walk->sample);
    if (walk->count >= walk->size_check) {
        walk->size_check = 2 * walk->count;
        if (ft_size_check(walk) < 0) {
            return -1;
        }
    }
    return ft_check_signals();
}

/* Steals `object`. Only a kind with a registration needs `entry`. */
FT_INLINE int open_container(ft_walk *walk, ft_kind kind, ft_type_entry *entry, PyObject *object)
{
    Py_ssize_t start = walk->leaves.size;
    ft_node node = {.kind = kind, .first_leaf = (uint32_t)start};
    PyObject *own_keys = NULL;
    int status = -1;
    if (FT_UNLIKELY(walk->frames.size >= walk->depth_check) && check_depth(walk) < 0) {
        goto release;
    }
    if (read_children(walk, kind, entry, object, &node, &own_keys) < 0 || FT_RESERVE(&walk->draft.nodes, 1) < 0) {
        if (FT_HAS_REGISTRATION(kind)) {
            ft_ancestors_blame(walk);
        }
        goto release;
    }
    node.arity = (uint32_t)(walk->leaves.size - start);
    walk->draft.nodes.at[walk->draft.nodes.size++] = node;
    walk->count += walk->leaves.size - start;
    if ((kind == FT_CUSTOM || walk->is_leaf) && node.arity) {
        ft_size_notice(walk, object);
    }

    Py_ssize_t rest = walk->is_leaf ? start : skip_leaves(walk, start), floor = walk->pending.size;
    if (rest == walk->leaves.size) {
        status = 0;
    } else if (rest >= 0 && FT_RESERVE(&walk->frames, 1) == 0 &&
               ft_refs_defer(&walk->leaves, rest, &walk->pending) == 0) {
        walk->frames.at[walk->frames.size++] = (ft_frame){object, own_keys, walk->draft.nodes.size - 1, floor};
        for (Py_ssize_t i = walk->pending.size - 1, end = Py_MAX(floor, i - LOOKAHEAD); i >= end; i--) {
            ft_prefetch_items(walk->pending.at[i]);
        }
        return 0;
    }
release:
    Py_DECREF(object);
    return status;
}

static int ask_is_leaf(ft_walk *walk, PyObject *object)
{
    bool with_path = walk->options & FT_WALK_PREDICATE_PATHS;
    PyObject *args[] = {NULL, with_path ? ft_ancestors_path(walk, walk->frames.size) : NULL, object};
    if (with_path && !args[1]) {
        return -1;
    }
    PyObject *answer = PyObject_Vectorcall(walk->is_leaf, args + 2 - with_path,
                                           (1 + with_path) | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
    int is_leaf = !answer ? -1 : answer == Py_False ? 0 : PyObject_IsTrue(answer);
    Py_XDECREF(answer);
    Py_XDECREF(args[1]);
    return is_leaf;
}

/* Steals `object`. */
static int visit_by_classification(ft_walk *walk, PyObject *object)
{
    if (FT_UNLIKELY(walk->options & FT_WALK_HOLES) && object == ft.hole) {
        return ft_refs_push(&walk->leaves, object);
    }
    ft_type_entry *entry = classify(walk, Py_TYPE(object));
    if (entry && entry->kind == FT_LEAF) {
        if (FT_LIKELY(entry->until)) {
            set_last_leaf_type(walk, entry);
        }
    } else if (FT_LIKELY(entry)) {
        return open_container(walk, entry->kind, entry, object);
    } else {
        Py_DECREF(object);
        return -1;
    }
    return ft_refs_push(&walk->leaves, object);
}

/* Steals `object`. The commonest kinds need no classification, and each gets its own copy of open_container. */
FT_INLINE int visit(ft_walk *walk, PyObject *object)
{
    int is_leaf = FT_UNLIKELY(walk->is_leaf) ? ask_is_leaf(walk, object) : 0;
    if (is_leaf < 0) {
        Py_DECREF(object);
        return -1;
    }
    PyTypeObject *type = Py_TYPE(object), **builtins = walk->cache->builtins;
    return is_leaf || is_last_leaf_type(walk, type) ? ft_refs_push(&walk->leaves, object)
           : type == builtins[FT_DICT]              ? open_container(walk, FT_DICT, NULL, object)
           : type == builtins[FT_LIST]              ? open_container(walk, FT_LIST, NULL, object)
           : type == builtins[FT_TUPLE]             ? open_container(walk, FT_TUPLE, NULL, object)
           : type == builtins[FT_NONE]              ? open_container(walk, FT_NONE, NULL, object)
                                                    : visit_by_classification(walk, object);
}

int ft_walk_run(ft_walk *walk, Py_ssize_t wanted)
{
    for (unsigned steps = 1;; steps++) {
        if (FT_UNLIKELY(walk->count > walk->count_check) && check_count(walk) < 0) {
            return -1;
        }
        if (!walk->pending.size || walk->leaves.size >= wanted) {
            return 0;
        }
        while (walk->frames.size && walk->frames.at[walk->frames.size - 1].floor >= walk->pending.size) {
            Py_DECREF(walk->frames.at[--walk->frames.size].container);
        }
        if (walk->pending.size > LOOKAHEAD) {
            ft_prefetch_items(walk->pending.at[walk->pending.size - 1 - LOOKAHEAD]);
        }
        if (visit(walk, walk->pending.at[--walk->pending.size]) < 0 ||
            (FT_UNLIKELY(steps % FT_SIGNAL_INTERVAL == 0) && ft_check_signals() < 0)) {
            return -1;
        }
    }
}
