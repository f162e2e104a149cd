"""Running a call, which must either succeed or raise one of fastboot's own errors."""

import dis
import warnings

from .invocation import invoke_function
from .tables import make_table


def is_own_error(error):
    """Tell whether `error` comes from a raise statement in fastboot that rejects an argument."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    frame = last.tb_frame
    return (
        isinstance(error, ValueError | TypeError)
        and frame.f_globals["__name__"].startswith("fastboot.")
        and dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )


class Runner:
    """Runs calls, and counts how many of them succeed."""

    def __init__(self):
        self.call_count = 0
        self.success_count = 0

    def run(self, call, table=None):
        """Return the result, or None if fastboot rejects the call. Other exceptions propagate."""
        self.call_count += 1
        try:
            # The data are degenerate on purpose, so any call may warn of undefined replicates.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                result = invoke_function(call, make_table(call) if table is None else table)
        except Exception as error:
            if is_own_error(error):
                self.last_error = error
                return None
            raise
        self.success_count += 1
        return result
