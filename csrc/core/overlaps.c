/* Each span has a box: its addresses, and their residues by the strides that are commonest around it. For views of one
 * buffer, those say which rows and columns it covers.
 *
 * First, sorting along each side of the boxes splits the spans into tangles, between which nothing overlaps. Nearly
 * always that leaves each span alone. Each other tangle gets a tree of boxes. The calls then look their spans up in
 * turn, and enter them. A node sums up what has been entered below it, so that a search skips a subtree that can tell
 * it nothing new, however many of the spans in there it overlaps. */
#include "core/overlaps.h"

#include "core/sorting.h"

#include <stdlib.h>
#include <string.h>

enum { SIDES = 4, WORK_AT_LEAST = 1 << 22, WORK_PER_SPAN = 256 };

static const uint32_t NONE = UINT32_MAX;

typedef struct {
    uint64_t low, high, run;
    uint32_t axes, call; /* `axes` is where they start in the common array */
    uint32_t leaf;       /* its node, if it is in a tangle */
    uint8_t count;
    bool written;
} Use;

/* How a tangle's boxes are measured. The first side is the address, and a period of 0 means that there is no such side.
 */
typedef struct {
    uint64_t origin, periods[SIDES];
} Frame;

typedef struct {
    ft_interval sides[SIDES];
} Box;

/* Of the calls that have entered spans below a node: how many stages reach to the last of them, or 0 if there is none;
 * and a call in whose chain they all are, or NONE. */
typedef struct {
    uint32_t stages, call;
} Summary;

typedef struct {
    Box box;
    Summary of[2];          /* all the spans, and the written ones */
    uint32_t parent, right; /* the left child is the next node */
    uint32_t use;           /* for a leaf, whose `right` is NONE */
} Node;

struct ft_overlaps {
    Use *uses;
    ft_axis *axes;
    Node *nodes;
    size_t use_count, axis_count, node_count, use_room, axis_room, node_room;
    bool any_written;
    ft_keyed *spare;
    int64_t work;

    /* By call. `chain` leads towards the chain's first call, and `stages` counts from the chain's start until the end.
     */
    uint32_t calls, *chain, *stages, *lengths;
    int32_t *awaited;
};

/* Returns the array, or a larger copy with room for `wanted` items in its place, or NULL. */
static void *with_room(void *array, size_t *room, size_t wanted, size_t size)
{
    if (wanted <= *room) {
        return array;
    }
    size_t larger = wanted > 2 * *room ? wanted : 2 * *room;
    void *copy = wanted < NONE && larger <= SIZE_MAX / size ? malloc(larger * size) : NULL;
    if (copy && array) {
        memcpy(copy, array, *room * size);
        free(array);
    }
    *room = copy ? larger : *room;
    return copy;
}

ft_overlaps *ft_overlaps_new(uint32_t calls)
{
    ft_overlaps *self = calloc(1, sizeof(ft_overlaps));
    if (!self || !(self->uses = with_room(NULL, &self->use_room, calls + 1, sizeof(Use))) ||
        !(self->axes = with_room(NULL, &self->axis_room, 1, sizeof(ft_axis)))) {
        ft_overlaps_free(self);
        return NULL;
    }
    self->calls = calls;
    return self;
}

void ft_overlaps_free(ft_overlaps *self)
{
    if (self) {
        free(self->uses);
        free(self->axes);
        free(self->nodes);
        free(self->chain);
        free(self);
    }
}

bool ft_overlaps_add(ft_overlaps *self, uint32_t call, const ft_span *span, bool written)
{
    Use *uses = with_room(self->uses, &self->use_room, self->use_count + 1, sizeof(Use));
    self->uses = uses ? uses : self->uses;
    ft_axis *axes = with_room(self->axes, &self->axis_room, self->axis_count + span->count, sizeof(ft_axis));
    self->axes = axes ? axes : self->axes;
    if (!uses || !axes) {
        return false;
    }
    uses[self->use_count++] = (Use){
        span->bounds.low, span->bounds.high, span->run, (uint32_t)self->axis_count, call, NONE, span->count, written};
    for (unsigned i = 0; i < span->count; i++) {
        axes[self->axis_count++] = span->axes[i];
    }
    self->any_written |= written;
    return true;
}

static ft_span span_of(const ft_overlaps *self, uint32_t index)
{
    const Use *use = &self->uses[index];
    return (ft_span){{use->low, use->high}, use->run, self->axes + use->axes, use->count};
}

static ft_interval side_of(const ft_overlaps *self, uint32_t use, const Frame *frame, int side)
{
    ft_span span = span_of(self, use);
    if (side == 0) {
        return span.bounds;
    }
    return frame->periods[side] ? ft_span_residues(&span, frame->origin, frame->periods[side]) : (ft_interval){0, 0};
}

/* Planting the trees. */

/* Makes the subtree of some boxes, which the values of `at` index, and returns its root. */
static uint32_t grow(ft_overlaps *self, const Node *leaves, ft_keyed *at, size_t count, uint32_t parent)
{
    uint32_t index = (uint32_t)self->node_count++;
    Node *node = &self->nodes[index];
    *node = leaves[at[0].value];
    node->parent = parent;
    if (count == 1) {
        self->uses[node->use].leaf = index;
        return index;
    }
    /* The cut goes across the side along which the boxes lie most thinly. */
    int best = 0;
    double least_depth = 0;
    for (int side = 0; side < SIDES; side++) {
        ft_interval *all = &node->box.sides[side];
        double widths = 0;
        for (size_t i = 0; i < count; i++) {
            ft_interval one = leaves[at[i].value].box.sides[side];
            *all = (ft_interval){one.low < all->low ? one.low : all->low, one.high > all->high ? one.high : all->high};
            widths += (double)(one.high - one.low) + 1;
        }
        double depth = widths / ((double)(all->high - all->low) + 1);
        if (side == 0 || depth < least_depth) {
            best = side;
            least_depth = depth;
        }
    }
    for (size_t i = 0; i < count; i++) {
        ft_interval one = leaves[at[i].value].box.sides[best];
        at[i].key = one.low + (one.high - one.low) / 2;
    }
    ft_sort_keyed(at, count, self->spare);
    grow(self, leaves, at, count / 2, index);
    node->right = grow(self, leaves, at + count / 2, count - count / 2, index);
    return index;
}

/* Whether two uses can have one leaf, in which the later call takes the place of the earlier, for which it waits. */
static bool are_twins(const ft_overlaps *self, uint32_t a, uint32_t b)
{
    ft_span first = span_of(self, a), second = span_of(self, b);
    return self->uses[a].written && self->uses[b].written && ft_spans_equal(&first, &second);
}

static bool plant(ft_overlaps *self, const ft_keyed *tangle, size_t count, const Frame *frame)
{
    size_t distinct = 1;
    for (size_t i = 1; i < count; i++) {
        distinct += !are_twins(self, tangle[i - 1].value, tangle[i].value);
    }
    Node *nodes = with_room(self->nodes, &self->node_room, self->node_count + 2 * distinct, sizeof(Node));
    self->nodes = nodes ? nodes : self->nodes;
    Node *leaves = nodes ? calloc(distinct, sizeof(Node) + sizeof(ft_keyed)) : NULL;
    if (!leaves) {
        return false;
    }
    ft_keyed *at = (ft_keyed *)(leaves + distinct);
    for (uint32_t i = 0, made = 0; i < count; i++) {
        if (i == 0 || !are_twins(self, tangle[i - 1].value, tangle[i].value)) {
            leaves[made] = (Node){.right = NONE, .use = tangle[i].value};
            for (int side = 0; side < SIDES; side++) {
                leaves[made].box.sides[side] = side_of(self, tangle[i].value, frame, side);
            }
            at[made].value = made;
            made++;
        }
    }
    grow(self, leaves, at, distinct, NONE);
    free(leaves);
    for (size_t i = 1; i < count; i++) {
        Use *use = &self->uses[tangle[i].value];
        use->leaf = use->leaf == NONE ? self->uses[tangle[i - 1].value].leaf : use->leaf;
    }
    return true;
}

/* Splitting into tangles. */

/* A vote that any stride with more than a quarter of the axes wins. The spans are in order of address. */
static Frame choose_frame(const ft_overlaps *self, const ft_keyed *at, size_t count)
{
    Frame frame = {.origin = self->uses[at[0].value].low};
    size_t votes[SIDES] = {0};
    for (size_t i = 0; i < count; i++) {
        ft_span span = span_of(self, at[i].value);
        for (unsigned axis = 0; axis < span.count; axis++) {
            int chosen = 0;
            for (int side = SIDES - 1; side > 0; side--) {
                if (frame.periods[side] == span.axes[axis].stride) {
                    chosen = side;
                    break;
                }
                chosen = votes[side] ? chosen : side;
            }
            if (chosen) {
                frame.periods[chosen] = span.axes[axis].stride;
                votes[chosen]++;
            }
            for (int side = 1; !chosen && side < SIDES; side++) {
                votes[side]--;
            }
        }
    }
    return frame;
}

static bool may_conflict(const ft_overlaps *self, const ft_keyed *at, size_t count)
{
    bool written = false, several_calls = false;
    for (size_t i = 0; i < count && !(written && several_calls); i++) {
        written |= self->uses[at[i].value].written;
        several_calls |= self->uses[at[i].value].call != self->uses[at[0].value].call;
    }
    return written && several_calls;
}

/* Splits some uses at the gaps along this side and the later ones, and plants a tree for each tangle that is left. */
static bool untangle(ft_overlaps *self, ft_keyed *at, size_t count, const Frame *frame, int side)
{
    if (side == SIDES || (side > 0 && !frame->periods[side])) {
        return plant(self, at, count, frame);
    }
    for (size_t i = 0; i < count; i++) {
        at[i].key = side_of(self, at[i].value, frame, side).low;
    }
    ft_sort_keyed(at, count, self->spare);
    for (size_t start = 0, end; start < count; start = end) {
        uint64_t reach = at[start].key;
        for (end = start; end < count && at[end].key <= reach; end++) {
            uint64_t high = side_of(self, at[end].value, frame, side).high;
            reach = high > reach ? high : reach;
        }
        if (end - start > 1 && may_conflict(self, at + start, end - start)) {
            Frame inner = side == 0 ? choose_frame(self, at + start, end - start) : *frame;
            if (!untangle(self, at + start, end - start, &inner, side + 1)) {
                return false;
            }
        }
    }
    return true;
}

/* Taking the calls in turn. */

static uint32_t chain_of(ft_overlaps *self, uint32_t call)
{
    while (self->chain[call] != call) {
        call = self->chain[call] = self->chain[self->chain[call]];
    }
    return call;
}

static bool in_one_chain(ft_overlaps *self, uint32_t a, uint32_t b)
{
    return a != NONE && b != NONE && chain_of(self, a) == chain_of(self, b);
}

static void sum_up(ft_overlaps *self, Node *node, int kind)
{
    Summary left = node[1].of[kind], right = self->nodes[node->right].of[kind];
    node->of[kind] = left.stages > right.stages ? left : right;
    if (left.stages && right.stages && !in_one_chain(self, left.call, right.call)) {
        node->of[kind].call = NONE;
    }
}

static bool boxes_meet(const Box *a, const Box *b)
{
    bool meet = true;
    for (int side = 0; side < SIDES; side++) {
        meet &= a->sides[side].low <= b->sides[side].high && b->sides[side].low <= a->sides[side].high;
    }
    return meet;
}

/* Puts a use's call in the chain of each earlier call below the node that conflicts with it, and in a later stage. */
static void look_up(ft_overlaps *self, Node *node, uint32_t index)
{
    const Use *use = &self->uses[index];
    int kind = !use->written;
    Summary found = node->of[kind];
    if (!found.stages || !boxes_meet(&node->box, &self->nodes[use->leaf].box) ||
        (found.stages <= self->stages[use->call] && in_one_chain(self, found.call, use->call))) {
        return;
    }
    if (node->right != NONE) {
        Node *left = node + 1, *right = &self->nodes[node->right];
        bool left_first = left->of[kind].stages > right->of[kind].stages;
        look_up(self, left_first ? left : right, index);
        look_up(self, left_first ? right : left, index);
        sum_up(self, node, kind);
        return;
    }
    ft_span ours = span_of(self, index), theirs = span_of(self, node->use);
    if (node == &self->nodes[use->leaf] || ft_spans_meet(&ours, &theirs, &self->work)) {
        uint32_t a = chain_of(self, found.call), b = chain_of(self, use->call);
        self->chain[a > b ? a : b] = a > b ? b : a;
        if (found.stages > self->stages[use->call]) {
            self->stages[use->call] = found.stages;
            self->awaited[use->call] = (int32_t)found.call;
        }
    }
}

static void enter(ft_overlaps *self, const Use *use)
{
    for (int kind = 0; kind <= use->written; kind++) {
        self->nodes[use->leaf].of[kind] = (Summary){self->stages[use->call] + 1, use->call};
        for (uint32_t node = use->leaf; (node = self->nodes[node].parent) != NONE;) {
            sum_up(self, &self->nodes[node], kind);
        }
    }
}

static void take_calls(ft_overlaps *self)
{
    for (uint32_t start = 0, end; start < self->use_count; start = end) {
        for (end = start; end < self->use_count && self->uses[end].call == self->uses[start].call; end++) {
            uint32_t root = self->uses[end].leaf;
            while (root != NONE && self->nodes[root].parent != NONE) {
                root = self->nodes[root].parent;
            }
            if (root != NONE) {
                look_up(self, &self->nodes[root], end);
            }
        }
        for (uint32_t i = start; i < end; i++) {
            if (self->uses[i].leaf != NONE) {
                enter(self, &self->uses[i]);
            }
        }
    }
}

/* Gives each chain of more than one stage its own stretch of numbers. Returns whether there is one. */
static bool number_stages(ft_overlaps *self)
{
    uint32_t *lengths = self->lengths, next = 2;
    for (uint32_t call = 0; call < self->calls; call++) {
        uint32_t *length = &lengths[chain_of(self, call)];
        *length = self->stages[call] >= *length ? self->stages[call] + 1 : *length;
    }
    for (uint32_t call = 0; call < self->calls; call++) {
        uint32_t first = chain_of(self, call);
        if (first == call) {
            self->stages[call] = lengths[call] > 1 ? next : 0;
            next += lengths[call] > 1 ? lengths[call] + 1 : 0;
        } else {
            self->stages[call] += self->stages[first];
        }
    }
    return next > 2;
}

int ft_overlaps_order(ft_overlaps *self, const uint32_t **stages, const int32_t **awaited)
{
    if (!self->any_written) {
        return 0;
    }
    ft_keyed *keyed = malloc(self->use_count * 2 * sizeof(ft_keyed)); /* less than the uses take */
    for (uint32_t i = 0; keyed && i < self->use_count; i++) {
        keyed[i].value = i;
    }
    self->spare = keyed ? keyed + self->use_count : NULL;
    bool planted = keyed && untangle(self, keyed, self->use_count, NULL, 0);
    free(keyed);
    if (!planted || !self->node_count) {
        return planted ? 0 : -1;
    }
    if (!(self->chain = calloc(self->calls, 4 * sizeof(uint32_t)))) {
        return -1;
    }
    *stages = self->stages = self->chain + self->calls;
    self->lengths = self->stages + self->calls;
    *awaited = self->awaited = (int32_t *)(self->lengths + self->calls);
    for (uint32_t call = 0; call < self->calls; call++) {
        self->chain[call] = call;
        self->awaited[call] = -1;
    }
    self->work = WORK_AT_LEAST + WORK_PER_SPAN * (int64_t)self->use_count;
    take_calls(self);
    return number_stages(self);
}
