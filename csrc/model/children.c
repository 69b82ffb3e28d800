#include "model/children.h"

/* The place just after the subtree that starts at `place`. */
static ft_place skip_subtree(const ft_treedef *treedef, ft_place place)
{
    for (uint32_t open = 1;; place.node++) {
        uint32_t run = ft_leaf_run(&treedef->nodes[place.node], place.leaf, open);
        place.leaf += run;
        if (!(open -= run)) {
            return place;
        }
        open += treedef->nodes[place.node].arity - 1;
    }
}

/* Where the parent's references went in a child's draft. One that is crowded out is just kept again. */
enum { MOVES = 32 };
typedef struct {
    uint32_t from, to;
} Move;

static Py_ssize_t move_ref(ft_treedef *parent, uint32_t ref, Move *moves, ft_draft *draft)
{
    Move *move = &moves[ref % MOVES];
    if (move->from != ref) {
        Py_ssize_t kept = ft_draft_keep(draft, Py_NewRef(parent->refs[ref]));
        if (kept < 0) {
            return -1;
        }
        *move = (Move){ref, (uint32_t)kept};
    }
    return move->to;
}

static PyObject *cut(ft_treedef *parent, ft_place start, ft_place end)
{
    Move moves[MOVES] = {{0}};
    ft_draft draft;
    ft_draft_init(&draft);
    bool valid = FT_RESERVE(&draft.nodes, (Py_ssize_t)(end.node - start.node)) == 0;
    for (const ft_node *node = parent->nodes + start.node; valid && node < parent->nodes + end.node; node++) {
        Py_ssize_t detail = move_ref(parent, node->detail, moves, &draft);
        Py_ssize_t aux = detail < 0 ? -1 : move_ref(parent, node->aux, moves, &draft);
        valid = aux >= 0;
        draft.nodes.at[draft.nodes.size++] =
            (ft_node){node->arity, node->first_leaf - start.leaf, node->kind, (uint32_t)detail, (uint32_t)aux};
    }
    ft_treedef *child = valid ? ft_draft_finish(&draft, parent->registry, end.leaf - start.leaf, FT_NO_HASH) : NULL;
    ft_draft_free(&draft);
    return (PyObject *)child;
}

static const ft_place FIRST_CHILD = {1, 0};

static const ft_place *child_places(ft_treedef *treedef)
{
    ft_place *places = FT_PUBLISHED(&treedef->child_places), *winner = NULL;
    if (places) {
        return places;
    }
    if (!(places = PyMem_New(ft_place, treedef->nodes[0].arity))) {
        PyErr_NoMemory();
        return NULL;
    }
    for (uint32_t i = 0; i < treedef->nodes[0].arity; i++) {
        places[i] = i ? skip_subtree(treedef, places[i - 1]) : FIRST_CHILD;
    }
    if (FT_PUBLISH(&treedef->child_places, &winner, places)) {
        return places;
    }
    PyMem_Free(places);
    return winner;
}

PyObject *ft_child(ft_treedef *treedef, Py_ssize_t index)
{
    if (index < 0 || index >= (Py_ssize_t)treedef->nodes[0].arity) {
        return PyErr_Format(PyExc_IndexError, "child index out of range: the root has %u", treedef->nodes[0].arity);
    }
    const ft_place *places = index ? child_places(treedef) : &FIRST_CHILD;
    return places ? cut(treedef, places[index], skip_subtree(treedef, places[index])) : NULL;
}

PyObject *ft_children(ft_treedef *treedef)
{
    ft_refs children;
    FT_VECTOR_INIT(&children);
    ft_place end = FIRST_CHILD;
    int status = 0;
    while (status == 0 && children.size < (Py_ssize_t)treedef->nodes[0].arity) { /* a bare leaf's sentinel has none */
        ft_place start = end;
        end = skip_subtree(treedef, start);
        status = ft_refs_push(&children, cut(treedef, start, end));
        if (status == 0 && children.size % FT_SIGNAL_INTERVAL == 0) {
            status = ft_check_signals();
        }
    }
    PyObject *result = status == 0 ? ft_refs_pop_list(&children, 0) : NULL;
    ft_refs_free(&children);
    return result;
}
