"""The signatures of authors' functions."""

import functools
import inspect
import sys

if sys.version_info >= (3, 14):
    import annotationlib

    # An annotation may name what is defined later, or imported only for type checkers. `inspect` would raise.
    signature_of = functools.partial(inspect.signature, annotation_format=annotationlib.Format.FORWARDREF)
else:
    signature_of = inspect.signature
