"""A stand-in for the few modules of ComfyUI that the nodes use, and its way of importing a custom node."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import torch

ROOT = Path(__file__).parents[2]


class ModelPatcher:
    def __init__(self, model, load_device, offload_device):
        self.model = model
        self.load_device = load_device
        self.offload_device = offload_device


class ExecutionBlocker:
    def __init__(self, message):
        self.message = message


class StandIn:
    """ComfyUI's state. Its methods call a model's in the order that ComfyUI's functions of the same names do."""

    def __init__(self, folder):
        self.folder = folder
        self.loaded = []
        self.progress = []
        self.paths = {}
        self.interruption = None  # an exception, which the next check raises
        self.on_progress = lambda done: None
        self.nodes = {}

    def load_models_gpu(self, models, force_full_load=False):
        for model in models:
            if model in self.loaded:
                self.loaded.remove(model)
                model.detach(unpatch_all=False)
            model.partially_load(model.load_device, 1e32, force_patch_weights=False)
            self.loaded.append(model)

    def free_memory(self, wanted):
        for model in list(self.loaded):
            if wanted >= model.loaded_size() or model.partially_unload(model.offload_device, wanted) < wanted:
                model.detach(True)
                self.loaded.remove(model)

    def throw_exception_if_processing_interrupted(self):
        interruption = self.interruption
        self.interruption = None
        if interruption:
            raise interruption

    def update_absolute(self, value, total):
        self.progress.append((value, total))
        self.on_progress(value)

    def modules(self):
        management = {
            "load_models_gpu": self.load_models_gpu,
            "get_torch_device": lambda: torch.device("cpu"),
            "throw_exception_if_processing_interrupted": self.throw_exception_if_processing_interrupted,
        }
        folder_paths = {
            "models_dir": str(self.folder / "models"),
            "add_model_folder_path": lambda name, path: self.paths.setdefault(name, []).append(path),
            "get_folder_paths": self.paths.__getitem__,
            "get_temp_directory": lambda: str(self.folder / "temp"),
        }
        return {
            "comfy": {},
            "comfy.model_management": management,
            "comfy.model_patcher": {"ModelPatcher": ModelPatcher},
            "comfy.utils": {"ProgressBar": lambda total: SimpleNamespace(update_absolute=self.update_absolute)},
            "comfy_execution": {},
            "comfy_execution.graph": {"ExecutionBlocker": ExecutionBlocker},
            "folder_paths": folder_paths,
        }

    def run(self, name, /, **inputs):
        """Run a node, with its widgets' defaults for the inputs that are not given."""
        node = self.nodes[f"TTSAccel{name}"]
        for key, (kind, widget) in node.INPUT_TYPES()["required"].items():
            if key not in inputs:
                inputs[key] = widget["default"] if "default" in widget else kind[0]
        with torch.inference_mode():
            outputs = getattr(node(), node.FUNCTION)(**inputs)
        assert len(outputs) == len(node.RETURN_TYPES)
        return outputs


@pytest.fixture
def comfy(tmp_path, monkeypatch):
    stand_in = StandIn(tmp_path)
    for name, members in stand_in.modules().items():
        module = ModuleType(name)
        vars(module).update(members)
        monkeypatch.setitem(sys.modules, name, module)
    spec = importlib.util.spec_from_file_location(str(ROOT).replace(".", "_x_"), ROOT / "__init__.py")
    custom_node = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(custom_node)
    stand_in.nodes = custom_node.NODE_CLASS_MAPPINGS
    yield stand_in
    stand_in.free_memory(1e30)
    for name in ("nodes", "memory", "speaking"):  # they hold this stand-in
        sys.modules.pop(f"ttsaccel.comfy.{name}", None)
