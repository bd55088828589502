"""The cache's free list."""


class Pages:
    """Page 0 is never handed out: rows that are not running may write to it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = list(range(count, 0, -1))
        self._used: set[int] = set()

    @property
    def free(self) -> int:
        return len(self._free)

    def take(self) -> int:
        page = self._free.pop()  # the latest freed, so untouched memory stays untouched
        self._used.add(page)
        return page

    def give_back(self, pages: list[int]) -> None:
        for page in reversed(pages):
            self._used.remove(page)  # raises on a second free
            self._free.append(page)
