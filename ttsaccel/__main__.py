"""Lets `python -m ttsaccel` run the command line."""

from ttsaccel.cli import main

main()
