import pytest

from tests import gpu_report
from tests.gpu_report import Part


def script(statement):
    return ["timeit", "-n1", "-r1", statement]


def test_a_report_holds_every_verdict(tmp_path):
    target = tmp_path / "report.md"
    assert not gpu_report.report([Part({"Good": ["platform"], "Bad": ["no_such_module"]})], target, 1)
    text = target.read_text("utf-8")
    assert all(line in text for line in ("## Good: passed", "## Bad: failed", "No module named no_such_module"))


def test_a_part_ends_at_its_limit_and_starts_no_more_processes_than_allowed(tmp_path):
    target = tmp_path / "report.md"
    commands = dict.fromkeys("ABC", script("import time; time.sleep(60)"))
    assert not gpu_report.report([Part(commands, side_by_side=True)], target, 2, seconds=0.2)
    text = target.read_text("utf-8")
    assert all(line in text for line in ("## A: unfinished", "## B: unfinished", "## C: not started"))
    assert gpu_report.PART_SECONDS < 600


def test_a_result_is_saved_before_the_next_command_starts(tmp_path):
    target = tmp_path / "report.md"
    reader = script(f"assert '## First: passed' in open({str(target)!r}).read()")
    assert gpu_report.report([Part({"First": ["platform"], "Second": reader})], target, 1)


@pytest.mark.parametrize(("free_gib", "cores", "processes"), [(1, 16, 1), (5.5, 16, 1), (23, 16, 5), (78, 16, 16)])
def test_processes_are_limited_by_free_memory(free_gib, cores, processes):
    assert gpu_report.process_limit(int(free_gib * 2**30), cores) == processes


def test_the_tests_that_use_a_gpu_are_found():
    found = {title for part in gpu_report.parts().values() for title in part.commands}
    assert {"tests/kernels/test_controls.py", "tests/accel/test_gpu_path.py", *gpu_report.IN_PART} < found
    assert "tests/kernels/test_compile.py" not in found


@pytest.mark.slow
def test_its_parts_need_only_the_listed_packages(tmp_path):
    """Every test file is imported, and a few tests run. `--rehearse` runs them all."""
    parts = gpu_report.parts(rehearsal=True)
    tests = [word for part in parts.values() for words in part.commands.values() for word in words if ".py" in word]
    sample = "(every_stage and 1.5) or (several_segments and 2.5) or (half_precision_renders and 2.5) or chunks_of_1_5"
    commands = {
        "Hidden": script("import importlib.util; assert not importlib.util.find_spec('soundfile')"),
        "Replaced": script("import soxr; assert 'stand_in' in soxr.__file__"),
        **parts["check"].commands,
        **parts["bench-speech"].commands,
        "Tests": [*gpu_report.PYTEST, *tests, "-k", sample],
    }
    target = tmp_path / "report.md"
    assert gpu_report.report([Part(commands)], target, 1, rehearsal=True), target.read_text("utf-8")
    assert "4 passed" in target.read_text("utf-8")
