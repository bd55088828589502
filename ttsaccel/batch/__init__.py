"""Renders manifests, books and subtitles, unattended and resumably. See docs/batch.md."""

from ttsaccel.batch.job import render
from ttsaccel.batch.report import Report, Result
from ttsaccel.batch.settings import SUFFIXES

__all__ = ["SUFFIXES", "Report", "Result", "render"]
