## Makes a program of one launch's body.
##   helpers, body  the text of the launch's template
##   arguments      (type, name) of each buffer and scalar
<% declared = "".join(f", {kind} {name}" for kind, name in arguments) %>\
<%include file="prelude.cl.mako"/>
${helpers}
${target.function(inlined=False)} void run_task(const int task${declared}) {
${body}
}

__kernel void run_tasks(const int task_count${declared}) {
    if (get_global_id(0) < (size_t)task_count)
        run_task((int)get_global_id(0)${"".join(f", {name}" for _, name in arguments)});
}
