## Makes a program of `launched`, one launch's Body.
<%def name="task_function(name, code)">
${code.helpers}
${target.function(inlined=False)} void ${name}(const int task${declared(code)}) {
${code.statements}
}
</%def>
<%def name="declared(code)">${"".join(f", {kind} {name}" for kind, name in code.arguments)}</%def>
<%include file="prelude.cl.mako"/>
${task_function("run_task", launched)}

__kernel void run_tasks(const int task_count${declared(launched)}) {
    if (get_global_id(0) < (size_t)task_count)
        run_task((int)get_global_id(0)${"".join(f", {name}" for _, name in launched.arguments)});
}
