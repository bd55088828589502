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
from ttsaccel.wrap import keywords, rows


class Call:
    """One call of `generate`, with its keywords checked.

    Args:
        engine: The engine that will decode.
        decoder: The model's weights.
        settings: The keywords, as `keywords.resolve` gives them.
        prefix: A speech GPT's stored voice and text vectors, [batch, length, width].

    Raises:
        InputError: A keyword or the prompt cannot be honoured.
    """

    def __init__(
        self, engine: rows.RowEngine, decoder: Decoder, settings: Mapping[str, Any], prefix: Tensor | None
    ) -> None:
        keywords.refuse_unsupported(settings)
        if decoder.position_offset and not settings.get("use_cache", True):
            raise InputError("use_cache=False would move this model's positions. Set its kv_cache to False instead.")
        self.engine = engine
        self.decoder = decoder
        self.settings = settings

        ids = rows.input_ids(settings, decoder)
        prompt_length = settings.get("inputs_embeds", ids).shape[1]
        self.sampling = keywords.sampling(settings, prompt_length, len(decoder.tokens))
        self.pad_id = keywords.pad_id(settings)
        if decoder.position_offset is None:
            self.rows = rows.text_rows(settings, ids)
        else:
            self.rows = rows.speech_rows(settings, ids, prefix, decoder)

        copies = settings.get("num_return_sequences", 1)
        self.ids = ids.long().repeat_interleave(copies, 0)
        if self.sampling.num_beams == 1:  # independent draws; beams give their best few from one request
            self.rows = [row for row in self.rows for _ in range(copies)]
        self.seeds = keywords.seeds(self.sampling, len(self.rows))

    def output(self, home: ModuleType | None) -> Any:
        """Decode to the end.

        Args:
            home: The module that defines the model's own `generate`. IndexTTS keeps its own copy of
                transformers' output classes there.

        Returns:
            The ids, [batch x num_return_sequences, prompt + the longest output], bare or in an output class.
        """
        streamer = self.settings.get("streamer")
        new_tokens = self._decode() if streamer is None else self._decode_into(streamer)
        sequences = torch.cat([self.ids, new_tokens], 1)
        if not self.settings.get("return_dict_in_generate"):
            return sequences
        class_name = "GenerateBeamDecoderOnlyOutput" if self.sampling.num_beams > 1 else "GenerateDecoderOnlyOutput"
        standard_class = getattr(importlib.import_module("transformers.generation"), class_name)
        output_class = getattr(home, class_name, standard_class)
        return output_class(sequences)

    def stream(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Decode step by step, as XTTS's `generate_stream` does.

        Returns:
            An iterator of each step's tokens [batch], and the hidden states [batch, width] that predicted them.

        Raises:
            InputError: The call asks for beams or has a streamer.
        """
        self._need_one_beam("generate_stream")
        if "streamer" in self.settings:
            raise InputError("generate_stream takes no streamer.")
        return self._steps(with_states=True)

    def _decode(self) -> Tensor:
        """Return the new tokens of every sequence, padded to the longest."""
        outputs = []
        with self._running(with_states=False) as requests:
            for request in requests:
                for sequence in request.result().sequences:
                    self._check_not_cut_short(sequence)
                    outputs.append(sequence.tokens)
        longest = max(len(tokens) for tokens in outputs)
        padded = [tokens + [self.pad_id] * (longest - len(tokens)) for tokens in outputs]
        return self.ids.new_tensor(padded)

    def _decode_into(self, streamer: Any) -> Tensor:
        """As `_decode`, but also hand the prompt and each step's tokens to a transformers streamer."""
        self._need_one_beam("streamer")
        streamer.put(self.ids.cpu())
        columns = []
        with closing(self._steps(with_states=False)) as steps:
            for tokens, _ in steps:
                streamer.put(tokens.cpu())
                columns.append(tokens)
        streamer.end()
        return torch.stack(columns, 1)

    def _steps(self, with_states: bool) -> Any:
        """Yield each step's tokens and hidden states. A row that has ended gives the pad id and zeros."""
        zeros = self.decoder.tokens.new_zeros(self.decoder.tokens.shape[1])
        with self._running(with_states) as requests:
            for step in count():
                tokens = [self.pad_id] * len(requests)
                states = [zeros] * len(requests)
                all_ended = True
                for row, request in enumerate(requests):
                    result = request.so_far(step + 1)
                    self._check_not_cut_short(result, step)
                    if step >= len(result.tokens):
                        continue
                    all_ended = False
                    tokens[row] = result.tokens[step]
                    if result.hidden_states is not None:
                        states[row] = result.hidden_states[step].to(zeros)
                if all_ended:
                    return
                stacked_states = torch.stack(states) if with_states else None
                yield self.ids.new_tensor(tokens), stacked_states

    @contextmanager
    def _running(self, with_states: bool) -> Iterator[list[Request]]:
        """Submit every row, and cancel what is left of them on leaving."""
        samplings = []
        for row, seed in zip(self.rows, self.seeds, strict=True):
            # Callers often name a limit past the model's context, which matters only if they reach it.
            max_new_tokens = min(self.sampling.max_new_tokens, row.room(self.decoder))
            if max_new_tokens < 1:
                raise InputError(f"A prompt of {len(row.prompt)} positions is too long for this model.")
            sampling = replace(
                self.sampling,
                max_new_tokens=max_new_tokens,
                min_new_tokens=min(self.sampling.min_new_tokens, max_new_tokens),
                seed=seed,
                output_hidden_states=with_states,
            )
            samplings.append(sampling)
        requests = self.engine.submit_rows(self.rows, samplings)
        try:
            if self.engine.device.type in device_lock.LOCKED_DEVICES:  # the caller's own code there takes no lock
                for request in requests:
                    request.result()
            yield requests
        finally:  # after an error, Ctrl-C or a closed stream, nobody wants the rest
            for request in requests:
                request.cancel()

    def _check_not_cut_short(self, result: Result, step: int | None = None) -> None:
        """Raise if the model's positions ran out before the caller's limit. A stream raises on reaching that step."""
        generated = len(result.tokens)
        limit = self.sampling.max_new_tokens
        cut_short = result.finish_reason == "length" and generated < limit
        if cut_short and (step is None or step == generated):
            raise InputError(
                f"The model ran out of positions after {generated} new tokens of {limit}. "
                "Lower max_new_tokens or max_length."
            )

    def _need_one_beam(self, what: str) -> None:
        if self.sampling.num_beams > 1:
            raise InputError(f"{what} needs num_beams=1.")
