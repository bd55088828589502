"""`ttsaccel bench`: every contestant measured by turns, in one run."""
