"""The setting that avoids a stage's fault."""

from ttsaccel.models.gpt import Runtime


def for_kernels(runtime: Runtime) -> str:
    """For a kernel that differs from its reference implementation, or cannot start."""
    if runtime.backend == "torch":
        return "use --no-accel"
    if runtime.device.type == "cpu" and runtime.precision == "int8":
        return "use --precision float32"  # torch is slower in int8 than in float32
    return "use --backend torch"


def for_accuracy(runtime: Runtime) -> str:
    """For a stage that strays from float32, or fails as it runs."""
    if runtime.precision != "float32":
        return "use --precision float32"
    return "use --no-accel" if runtime.device.type == "cpu" else "use --no-accel, or else --device cpu"


def for_mode(mode: str, runtime: Runtime) -> str:
    """For a way of speaking that fails."""
    particular = {
        "fast": "use --quality exact",
        "streamed": "use infer in place of stream",
        "accel=False": "leave accel on",
    }
    return particular.get(mode) or for_accuracy(runtime)
