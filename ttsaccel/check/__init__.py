"""`ttsaccel check`: whether a model is right on this machine, and how fast it is."""
