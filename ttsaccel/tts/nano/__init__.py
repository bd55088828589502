"""Keeps a released import working. The model is in `ttsaccel.models.nano`."""
