"""The Gradio page behind `ttsaccel demo`."""
