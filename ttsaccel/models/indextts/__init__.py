"""IndexTTS 1.5, 2 and 2.5: finding their files, and putting their networks together."""
