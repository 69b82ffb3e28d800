"""The scheduler that `hammer`, `check_parallel` and `check_node` share. It lets one thread run at a time.

crew      the threads, and the caller's watch over them
members   one thread, and whether it is asleep
rounds    whose turn it is, and the record of hand-overs
tactics   when to hand over, and to whom
tracing   stopping a thread between instructions, beside a debugger or coverage
opcodes   the events for that, which Python 3.12 gives in another way
places    what each instruction of a function may do
stalls    whether threads that are asleep can ever wake
"""
