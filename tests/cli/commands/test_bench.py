import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "docs/examples"
DIGITS = EXAMPLES / "digits.onnx"


def test_bench_goes_on_after_a_backend_that_fails(command):
    flags = ("-b", "Nothing", "-b", "CpuRef", "--shape", "image=4,1,8,8", "--runs", 3, "--json")
    result = command("bench", DIGITS, *flags)
    report = json.loads(result.out)
    assert (result.code, list(report["errors"])) == (1, ["Nothing"])
    own = report["results"]["CpuRef"]
    assert (own["runs"], list(own["devices"])) == (3, ["CpuRef"])
    assert own["p50_seconds"] <= own["p90_seconds"] <= own["p99_seconds"]
    assert own["planned_bytes"] >= 4 * 64 * 4


def test_bench_shows_a_table_for_an_input_file(command):
    result = command("bench", DIGITS, "-b", "CpuRef", "-i", EXAMPLES / "digit.png", "--runs", 2)
    assert result.code == 0
    assert " 2  runs timed" in result.out
