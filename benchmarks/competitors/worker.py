"""The process behind `start_worker`.

It reads a pickled runner and then resample counts from stdin, until the end of the file. It
answers each request on stdout with None, or with the exception that the request raised.
"""

import os
import pickle
import sys
import traceback
import warnings


def main():
    warnings.simplefilter("ignore")
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as responses:
        # What a competitor prints must not corrupt the responses.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        runner = None
        while sys.stdin.buffer.peek():
            request, error = pickle.load(sys.stdin.buffer), None
            try:
                if runner is None:
                    runner = pickle.loads(request)
                else:
                    runner(request)
            except ImportError as import_error:
                error = ImportError(str(import_error))
            except Exception:  # The parent may be unable to import the exception's class.
                error = RuntimeError(traceback.format_exc())
            pickle.dump(error, responses)
            responses.flush()


if __name__ == "__main__":
    main()
