## Runs a depthwise convolution together with the convolution before it, the one after it, or both,
## a band of lines at a time. It only calls those layers' own bodies. The images between them are
## never whole: their bands lie in a scratch on the core's stack, and so stay in its cache.
##
## Template parameters
##   before, depthwise, after   the Body of each role, or None
##   input_size, output_size    the bytes in an element of the depthwise convolution's images
##   scratch_bytes              the room for the bands
## Buffers and scalars
##   <role>_<name>   each part's own, without the images between the parts
## Scalars
##   image_tasks     the tasks that share the lines of one image
##   band_lines      the depthwise convolution's output lines in a band
##   span            the input lines that one of its windows covers
##   ring_lines      the input lines that the scratch holds, or all of them without `before`
##   band_offset     where the scratch holds its output, in bytes
##
## The depthwise convolution's input lies in a ring. So the lines that two bands share are computed
## only once, unless the bands belong to two tasks:
##
##     lines of `before`      0 1 2 3 | 4 5 | 6 7        band_lines = 2, span = 3
##     their places           0 1 2 3 | 0 1 | 2 3        ring_lines = 4
##     lines of the others        0 1 | 2 3 | 4 5
##
## A part addresses whole images. So it gets the address at which the image would start, if the
## lines in the scratch were a piece of it.
<%namespace name="program" file="program.cl.mako"/>

<%def name="helpers()">
% for part in filter(None, (before, depthwise, after)):
${program.shared_task_function(part)}
% endfor
</%def>

## Calls a part as a single task. `changed` replaces some of its arguments.
<%def name="call(role, **changed)">\
<% part = context[role] %>\
${part.name}(0${"".join(
    f", ({kind})({changed.get(name, f'{role}_{name}')})" for kind, name in part.arguments)});\
</%def>

## Computes all the filters of a convolution for `rows` pixels, from `start_row` on.
<%def name="convolve(role, start_row, rows, **buffers)">\
${call(role, start_row=start_row, batch_rows=rows, row_groups=1, chunks=1, spans=1, **buffers)}\
</%def>

<%def name="body()">
    char scratch[${scratch_bytes}] __attribute__((aligned(64)));
    const int height = depthwise_height, output_height = depthwise_output_height;
    const int width = depthwise_width, output_width = depthwise_output_width;
    const int stride = depthwise_pixels_down, image = task / image_tasks;
    const index_t share = task % image_tasks;
    const int end_line = (share + 1) * output_height / image_tasks;
    const size_t line_bytes = (size_t)width * depthwise_filters * ${input_size};
    int ready = 0;
    for (int line = share * output_height / image_tasks; line < end_line; line += band_lines) {
        const int lines = min(band_lines, end_line - line), top = line * stride - depthwise_pad_top;
        const int start_row = (image * output_height + line) * output_width;
% if before:
        const size_t input = (size_t)scratch;
        const int needed = min(top + (lines - 1) * stride + span, height);
        for (ready = max(ready, top); ready < needed;) {
            const int place = ready % ring_lines, count = min(needed - ready, ring_lines - place);
            const int first = image * height + ready;
            ${convolve("before", "first * width", "count * width",
                       output="input + (place - first) * line_bytes")}
            ready += count;
        }
% else:
        const size_t input = (size_t)depthwise_input + image * height * line_bytes;
% endif
% if after:
        const size_t output =
            (size_t)scratch + band_offset - (size_t)start_row * depthwise_filters * ${output_size};
% else:
        const size_t output = (size_t)depthwise_output;
% endif
        ${call("depthwise", input="input", output="output", start_row="start_row", images=1,
               tasks=1, output_height="lines", pad_top="-top", ring_lines="ring_lines")}
% if after:
        ${convolve("after", "start_row", "lines * output_width", input="output")}
% endif
    }
</%def>
