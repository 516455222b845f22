import shutil
from pathlib import Path

from support.clusters import local_cluster

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def test_the_command_gives_what_it_gives_alone(command):
    Path("in").mkdir()
    for name in ("a.png", "c.png"):
        shutil.copy(EXAMPLES / "digit.png", f"in/{name}")
    Path("in/b.png").write_text("no picture")
    arguments = ("run", EXAMPLES / "digits.onnx", "-b", "CpuRef", "-i", "in", "--json")
    alone = command(*arguments)
    with local_cluster(1) as client:
        shared = command(*arguments, "--scheduler", client.scheduler.address)
    assert (shared.code, shared.out) == (1, alone.out)
    assert len(shared.out.splitlines()) == 3 and "b.png" in shared.err
