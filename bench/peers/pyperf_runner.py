"""THREADS FUNCTION, then pyperf's own options: time it with pyperf."""

import pyperf


def forward(command, options):
    command.extend([str(options.threads), options.function])


runner = pyperf.Runner(add_cmdline_args=forward)
runner.argparser.add_argument("threads", type=int)
runner.argparser.add_argument("function")
options = runner.parse_args()
if options.worker:
    import torch
    import work

    inputs = work.prepared(options.threads)
    with torch.inference_mode():
        runner.bench_func("work", getattr(work, options.function), *inputs)
else:
    # The manager only starts workers, so it need not import torch.
    runner.bench_func("work", print)
