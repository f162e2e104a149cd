"""Errors that name the row of an invalid cell."""


class CellError(Exception):
    """An invalid cell of a table.

    The arguments are the start of the message, the row index or None, and advice for the user. They
    are stored separately so that a caller can translate the row index.
    """

    def __str__(self) -> str:
        context, row, advice = self.args
        location = "" if row is None else f" in row {row}"
        return f"{context}{location}. {advice}".strip()


class MissingLabelError(CellError, ValueError):
    """A null or blank label where every row needs one."""
