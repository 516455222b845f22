## Runs a whole plan in one launch, with a work-item for each core. `bodies` are its distinct Bodies.
##
## `table` holds the steps one after another, in 64-bit slots: the body's number, the number of
## tasks, how many of them are claimed at once, the number of arguments, and the arguments.
## `counters` has a cache line per step and worker for claims, one per step for finished tasks, and
## one for the workers that have left.
##
## Each worker claims from its own share of a step's tasks, so that it meets the data that it wrote
## in the step before, and then from the others' shares. It waits only for tasks that are claimed,
## and so running: a work-item that starts late, or after the others end, cannot cause a deadlock.
<%namespace name="program" file="program.cl.mako"/>
<%include file="prelude.cl.mako"/>
% for number, code in enumerate(bodies):
${program.task_function(f"run_task{number}", code)}
% endfor

#define LINE ${line_counters}

static void run_tasks(__global const ulong *step, int task, const int end) {
    __global const ulong *slots = step + 4;
    switch (step[0]) {
% for number, code in enumerate(bodies):
    case ${number}:
        for (; task < end; task++)
            run_task${number}(task${"".join(
                f", ({kind})slots[{i}]" if kind.endswith("*") else f", *(__global {kind} *)(slots + {i})"
                for i, (kind, _) in enumerate(code.arguments))});
        break;
% endfor
    }
}

static void wait_for(volatile __global int *finished, const int tasks) {
${target.wait_for_counter("finished", "tasks")}
}

__kernel void run_steps(__global const ulong *table, volatile __global int *counters, const int steps) {
    const int worker = get_global_id(0), workers = get_global_size(0);
    volatile __global int *claims = counters;
    for (int left = steps; left; left--, table += 4 + table[3], claims += (workers + 1) * LINE) {
        volatile __global int *finished = claims + workers * LINE;
        const int tasks = table[1], grain = table[2];
        int done = 0;
        for (int turn = 0; turn < workers; turn++) {
            const int owner = (worker + turn) % workers;
            const int first = ((long)tasks * owner + workers - 1) / workers;
            const int share = ((long)tasks * (owner + 1) + workers - 1) / workers - first;
            volatile __global int *claimed = claims + owner * LINE;
            for (int at; *claimed < share && (at = atomic_add(claimed, grain)) < share; ) {
                const int count = min(grain, share - at);
                run_tasks(table, first + at, first + at + count);
                done += count;
            }
        }
        if (done) atomic_add(finished, done);
        wait_for(finished, tasks);
    }
    if (atomic_inc(claims) == workers - 1)
        for (; claims >= counters; claims -= LINE) *claims = 0;
}
