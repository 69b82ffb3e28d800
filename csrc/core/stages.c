#include "core/stages.h"

#include <stdlib.h>
#include <string.h>

struct ft_stages {
    uint32_t count, unheld;
    uint32_t front, back; /* queue[front..back) may start, and have not been handed out */
    uint32_t *queue;      /* the unheld indices, and then the others as they are let go */
    uint32_t *next;       /* by index: the next of its stage, or `count` */
    uint32_t *first;      /* by stage: likewise */
    uint32_t *unfinished; /* by stage */
    uint32_t numbers[];
};

ft_stages *ft_stages_new(const uint32_t *numbers, uint32_t count)
{
    uint64_t limit = 2; /* the stage after the last is looked at too */
    for (uint32_t i = 0; i < count; i++) {
        limit = (uint64_t)numbers[i] + 2 > limit ? (uint64_t)numbers[i] + 2 : limit;
    }
    uint64_t bytes = sizeof(ft_stages) + (3 * (uint64_t)count + 2 * limit) * sizeof(uint32_t);
    ft_stages *stages = bytes == (size_t)bytes ? calloc(1, (size_t)bytes) : NULL;
    if (!stages) {
        return NULL;
    }
    memcpy(stages->numbers, numbers, count * sizeof *numbers);
    stages->count = count;
    stages->queue = stages->numbers + count;
    stages->next = stages->queue + count;
    stages->first = stages->next + count;
    stages->unfinished = stages->first + limit;
    for (uint64_t stage = 0; stage < limit; stage++) {
        stages->first[stage] = count;
    }
    for (uint32_t i = count; i--;) {
        stages->next[i] = stages->first[numbers[i]];
        stages->first[numbers[i]] = i;
        stages->unfinished[numbers[i]] += numbers[i] != 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!numbers[i] || !stages->unfinished[numbers[i] - 1]) {
            stages->queue[stages->unheld++] = i;
        }
    }
    stages->front = stages->back = stages->unheld;
    return stages;
}

void ft_stages_free(ft_stages *stages)
{
    free(stages);
}

const uint32_t *ft_stages_unheld(const ft_stages *stages, uint32_t *count)
{
    *count = stages->unheld;
    return stages->queue;
}

bool ft_stages_chained(const ft_stages *stages, uint32_t index)
{
    return stages->numbers[index] != 0;
}

void ft_stages_finish(ft_stages *stages, uint32_t index)
{
    size_t stage = stages->numbers[index];
    if (stage && !--stages->unfinished[stage]) {
        for (uint32_t i = stages->first[stage + 1]; i < stages->count; i = stages->next[i]) {
            stages->queue[stages->back++] = i;
        }
    }
}

bool ft_stages_peek(const ft_stages *stages, uint32_t *index)
{
    if (stages->front == stages->back) {
        return false;
    }
    *index = stages->queue[stages->front];
    return true;
}

void ft_stages_pop(ft_stages *stages)
{
    stages->front++;
}

bool ft_stages_empty(const ft_stages *stages)
{
    return stages->front == stages->count;
}
