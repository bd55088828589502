"""Uses PyAV in the same way in all its versions, and so that it leaves no threads behind.

A forked child hangs when it frees a codec or a filter graph that has threads, and PyAV keeps both in reference cycles.
"""

from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer


def open_input(file: str | BinaryIO, options: dict[str, str]) -> "InputContainer":
    """Open a file for reading. Bytes in its tags that are not UTF-8 become lone surrogates.

    Raises:
        av.FFmpegError: It cannot be read.
    """
    import av

    keywords: dict = {}
    if int(av.__version__.split(".")[0]) < 19:  # later ones always do so
        keywords["metadata_errors"] = "surrogateescape"
    container: InputContainer = av.open(file, "r", options=options, **keywords)
    for stream in container.streams:
        if stream.codec_context is not None:
            stream.codec_context.thread_count = 1
    return container


class Resampler:
    """Converts frames that are like `first`, as `av.AudioResampler` does, but on the calling thread alone.

    Args:
        first: A frame with the sample format, layout and rate of those to come.
        options: Of FFmpeg's `aresample` filter, such as `out_sample_fmt`, `out_chlayout` and `out_sample_rate`.
    """

    def __init__(self, first: "AudioFrame", **options: str) -> None:
        from av.filter import Graph

        self._graph = Graph()
        self._graph.threads = 1
        source = self._graph.add(
            "abuffer",
            sample_rate=str(first.sample_rate),
            sample_fmt=first.format.name,
            channel_layout=first.layout.name,
            time_base=str(first.time_base or f"1/{first.sample_rate}"),
        )
        converter = self._graph.add("aresample", None, **options)
        self._graph.link_nodes(source, converter, self._graph.add("abuffersink")).configure()

    def resample(self, frame: "AudioFrame | None") -> "list[AudioFrame]":
        """Return the frames that are ready. None ends the sound, and gives those that were held back."""
        import av

        self._graph.push(frame)
        ready: list = []
        while True:
            try:
                ready.append(self._graph.pull())
            except (av.BlockingIOError, av.EOFError):
                return ready
