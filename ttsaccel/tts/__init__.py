"""Text and a voice in, speech out: front ends, model families and `IndexTTS`."""
