"""Nodes for ComfyUI. Its modules import ComfyUI's, so they load only inside it. See docs/comfyui.md."""
