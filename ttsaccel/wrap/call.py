"""One call of `generate`: checked when made, then run, with results in transformers' shapes."""

import importlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ttsaccel.accel import Decoder, Request, Result, device_lock
from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.wrap import keywords, rows


class Call:
    def __init__(
        self, engine: rows.RowEngine, decoder: Decoder, settings: Mapping[str, Any], prefix: Tensor | None
    ) -> None:
        keywords.refuse_the_rest(settings)
        if decoder.position_offset and not settings.get("use_cache", True):
            raise InputError("use_cache=False would move this model's positions. Set its kv_cache to False instead.")
        self.engine, self.decoder, self.settings = engine, decoder, settings
        ids = rows.input_ids(settings, decoder)
        length = settings.get("inputs_embeds", ids).shape[1]
        self.sampling = keywords.sampling(settings, length, len(decoder.tokens))
        pad = settings.get("pad_token_id", [*keywords.stop_ids(settings), 0][0])
        self.pad = pad.item() if isinstance(pad, Tensor) else pad
        checks.number("pad_token_id", self.pad, -(2**63), whole=True)
        speech = decoder.position_offset is not None
        self.rows = rows.speech_rows(settings, ids, prefix, decoder) if speech else rows.text_rows(settings, ids)
        copies = settings.get("num_return_sequences", 1)
        self.ids = ids.long().repeat_interleave(copies, 0)
        if self.sampling.num_beams == 1:  # independent draws; beams give their best few from one request
            self.rows = [row for row in self.rows for _ in range(copies)]
        self.seeds = keywords.seeds(self.sampling, len(self.rows))

    def output(self, home: ModuleType | None) -> Any:
        """[batch x num_return_sequences, prompt + the longest output], bare or in transformers' class.

        home: where the model's own `generate` is defined. IndexTTS keeps its own copy of those classes there.
        """
        if (streamer := self.settings.get("streamer")) is None:
            with self._running(False) as requests:
                found = [self._checked(each).tokens for request in requests for each in request.result().sequences]
            longest = max(map(len, found))
            new = self.ids.new_tensor([tokens + [self.pad] * (longest - len(tokens)) for tokens in found])
        else:
            self._need_one_beam("streamer")
            streamer.put(self.ids.cpu())
            columns = []
            with closing(self._steps(False)) as steps:
                for tokens, _ in steps:
                    streamer.put(tokens.cpu())
                    columns.append(tokens)
            streamer.end()
            new = torch.stack(columns, 1)
        sequences = torch.cat([self.ids, new], 1)
        if not self.settings.get("return_dict_in_generate"):
            return sequences
        name = "GenerateBeamDecoderOnlyOutput" if self.sampling.num_beams > 1 else "GenerateDecoderOnlyOutput"
        fallback = getattr(importlib.import_module("transformers.generation"), name)
        return getattr(home, name, fallback)(sequences)

    def stream(self) -> Iterator[tuple[Tensor, Tensor]]:
        """As XTTS's: each step's tokens [batch], and the states [batch, width] that predicted them."""
        self._need_one_beam("generate_stream")
        if "streamer" in self.settings:
            raise InputError("generate_stream takes no streamer.")
        return self._steps(True)

    def _steps(self, hidden: bool) -> Any:
        """A row that has ended gives the pad id, and zeros for its state."""
        blank = self.decoder.tokens.new_zeros(self.decoder.tokens.shape[1])
        with self._running(hidden) as requests:
            for step in count():
                results = [self._checked(request.so_far(step + 1), step) for request in requests]
                live = [result if step < len(result.tokens) else None for result in results]
                if not any(live):
                    return
                tokens = self.ids.new_tensor([result.tokens[step] if result else self.pad for result in live])
                tables = [result.hidden_states if result else None for result in live]
                states = [blank if table is None else table[step].to(blank) for table in tables]
                yield tokens, torch.stack(states) if hidden else None

    @contextmanager
    def _running(self, hidden: bool) -> Iterator[list[Request]]:
        """Callers often name a limit past the model's context, which matters only if they reach it."""
        each = []
        for row, seed in zip(self.rows, self.seeds, strict=True):
            most = min(self.sampling.max_new_tokens, row.room(self.decoder))
            if most < 1:
                raise InputError(f"A prompt of {len(row.prompt)} positions is too long for this model.")
            within = replace(self.sampling, max_new_tokens=most, min_new_tokens=min(self.sampling.min_new_tokens, most))
            each.append(replace(within, seed=seed, output_hidden_states=hidden))
        requests = self.engine.submit_rows(self.rows, each)
        try:
            if self.engine.device.type in device_lock.LOCKED_DEVICES:  # the caller's own code there takes no lock
                for request in requests:
                    request.result()
            yield requests
        finally:  # after an error, Ctrl-C or a closed stream, nobody wants the rest
            for request in requests:
                request.cancel()

    def _checked(self, result: Result, step: int | None = None) -> Result:
        made, most = len(result.tokens), self.sampling.max_new_tokens
        if result.finish_reason == "length" and made < most and step in (None, made):
            raise InputError(
                f"The model ran out of positions after {made} new tokens of {most}. Lower max_new_tokens or max_length."
            )
        return result

    def _need_one_beam(self, what: str) -> None:
        if self.sampling.num_beams > 1:
            raise InputError(f"{what} needs num_beams=1.")
