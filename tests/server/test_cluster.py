import os

import pytest

from ttsaccel import InputError, UnavailableError, cluster

CPUS = {"CPU": 6}
GPUS = {"CPU": 32, "GPU": 4}


def share(engines, device, *nodes, **claimed):
    free = {kind: sum(node.get(kind, 0) for node in nodes) - claimed.get(kind, 0) for kind in ("CPU", "GPU")}
    options, device = cluster.share(engines, device, list(nodes), free)
    return options["num_gpus"], options["num_cpus"], device


def test_an_engine_gets_a_gpu_or_its_part_of_the_cores():
    assert share(4, None, CPUS, GPUS) == (1, 4, "cuda")
    assert share(2, "cuda", {"CPU": 1, "GPU": 2}) == (1, 0, "cuda")
    assert share(2, "cpu", GPUS) == (0, 16, "cpu")
    assert share(3, None, CPUS, CPUS) == (0, 3, "cpu")  # four cores each would fit only two
    assert share(2, None, CPUS, CPU=4) == (0, 1, "cpu")


@pytest.mark.parametrize(
    ("engines", "device", "node", "message"),
    [(5, None, GPUS, "GPU: 5 asked for, 4 free"), (1, "cuda", CPUS, "0 free"), (7, None, CPUS, "core: 7 asked for, 6")],
)
def test_engines_that_cannot_fit_are_refused(engines, device, node, message):
    with pytest.raises(UnavailableError, match=message):
        share(engines, device, node)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((0,), InputError),
        ((1, None, "cuda:1"), InputError),
        ((1, "ray://127.0.0.1:1"), InputError),
        ((1, "no port"), InputError),
        ((10**6,), UnavailableError),
    ],
)
def test_refusals_come_before_ray_starts(arguments, error, monkeypatch):
    monkeypatch.setattr("ray._private.node.Node.__init__", lambda *_, **__: pytest.fail("Ray was started"))
    with pytest.raises(error), cluster.connect(*arguments):
        pass
    assert "RAY_ENABLE_UV_RUN_RUNTIME_ENV" not in os.environ


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from importing Ray Serve
@pytest.mark.parametrize("name", cluster.CORE_NAMES + cluster.SERVE_NAMES, ids=lambda name: name.attribute)
def test_a_ray_that_has_lost_a_private_name_is_not_started(name, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr(f"{name.module}.{name.attribute}")
    with pytest.raises(UnavailableError, match=name.attribute), cluster.connect(1, serving=True):
        pass


def test_a_patch_is_undone_after_an_error():
    original = cluster.look_up(cluster.START_DASHBOARD)
    with pytest.raises(KeyError), cluster.patched(cluster.START_DASHBOARD, None):
        assert cluster.look_up(cluster.START_DASHBOARD) is None
        raise KeyError
    assert cluster.look_up(cluster.START_DASHBOARD) is original
