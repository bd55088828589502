"""Starts a private Ray or joins a cluster, and says what each engine asks of it."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from ttsaccel.errors import InputError, UnavailableError
from ttsaccel.util import checks
from ttsaccel.util.extras import need

CONFINED = {
    # Despite its name, on every system: use 127.0.0.1, and do not look for the route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_SERVE_ENABLE_HA_PROXY": "0",  # these three open further ports
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "0",
    "RAY_worker_niceness": "0",  # Ray's 15 lets any other busy program starve the engines
}
CORES_BESIDE_A_GPU = 4


class Share(NamedTuple):
    """What one engine gets."""

    options: dict[str, Any]  # for `Actor.options` or `ray_actor_options`; Ray sets OMP_NUM_THREADS from num_cpus
    device: str  # for `IndexTTS` in the actor, which sees only its own GPU


@contextmanager
def connect(engines: int, address: str | None = None, device: str | None = None) -> Iterator[Share]:
    """Ray, with room for `engines`. Enter it before importing ray, which reads its settings on import.

    Without `address`, a local Ray lasts as long as the block. A cluster is left running, and so is a Ray that
    this process had connected to before.
    """
    checks.number("The number of engines", engines, 1, whole=True)
    if device not in (None, "auto", "cpu", "cuda"):
        raise InputError(f"On Ray, device is cpu or cuda, not {device!r}. Choose GPUs with CUDA_VISIBLE_DEVICES.")
    if address is not None and not re.fullmatch(r"auto|[^\s/]+:\d+", address):
        raise InputError(f"The Ray address must be HOST:PORT or auto, not {address!r}. Run this on one of its nodes.")
    need("ray", "Running on Ray")
    with ExitStack() as stack:
        # Under `uv run`, Ray would upload the working folder and install its packages afresh for the workers.
        settings = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"} | ({} if address else CONFINED)
        stack.enter_context(patch.dict(os.environ, settings))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address:
                join(address)
            else:
                start(engines, device, stack)
        yield share(engines, device, [n["Resources"] for n in ray.nodes() if n["Alive"]], ray.available_resources())


def start(engines: int, device: str | None, stack: ExitStack) -> None:
    import ray
    import torch
    from ray._private import node, ray_constants, utils

    # torch's count and not the driver's: a card that torch cannot use is no GPU to us.
    machine = {"CPU": utils.get_num_cpus(), "GPU": torch.cuda.device_count()}
    share(engines, device, [machine], machine)  # refuses before the seconds that starting takes
    stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # if ray was imported earlier
    # Even with the dashboard and usage reporting off, the dashboard's process starts and asks the metadata
    # addresses of three clouds where it is. No setting stops that, and nothing that we use needs the process.
    with patch.object(node.Node, "start_api_server"):
        ray.init(
            "local",  # never RAY_ADDRESS, or another Ray on this machine
            num_cpus=int(machine["CPU"]),
            num_gpus=int(machine["GPU"]),
            resources={"TPU": 0},  # finding one would also ask a metadata address
            object_store_memory=2**29,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


def join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UnavailableError(f"Cannot join Ray at {address}: {error}") from error


def share(engines: int, device: str | None, nodes: list[dict[str, float]], free: dict[str, float]) -> Share:
    """`nodes` holds each machine's resources, and `free` what is unclaimed on all of them together."""
    cores, gpus = int(free.get("CPU", 0)), int(free.get("GPU", 0))
    with_gpus = [node for node in nodes if node.get("GPU")]
    if device == "cuda" or (with_gpus and device != "cpu"):
        if engines > gpus:
            raise UnavailableError(f"Each engine needs a GPU: {engines} asked for, {gpus} free. Ask for fewer.")
        beside = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
        return Share({"num_gpus": 1, "num_cpus": min(beside, cores // engines, CORES_BESIDE_A_GPU)}, "cuda")
    for threads in range(cores // engines, 0, -1):  # an engine cannot straddle machines
        if sum(node.get("CPU", 0) // threads for node in nodes) >= engines:
            return Share({"num_gpus": 0, "num_cpus": threads}, "cpu")
    raise UnavailableError(f"Each engine needs a CPU core: {engines} asked for, {cores} free. Ask for fewer.")
