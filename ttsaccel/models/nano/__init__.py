"""The built-in model: a small English speech GPT with a source-filter vocoder."""
