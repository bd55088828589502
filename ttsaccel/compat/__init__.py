"""Upstream's classes over `IndexTTS`, so that a program written for them runs after changing its import.

`infer`, `infer_v2` and `infer_v2_5` stand for the modules of the same names in `indextts`. See docs/upstream.md.
"""
