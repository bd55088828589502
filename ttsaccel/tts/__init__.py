"""`IndexTTS`, and the pipeline behind it: plan the text, decode its segments, and render them to sound."""
