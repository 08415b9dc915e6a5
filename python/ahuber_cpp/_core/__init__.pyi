# The compiled module, at any SIMD level. Each file here describes the binding of the same name.
from .enums import *
from .fingerprint import *
from .fit import *
from .inference import *
from .moments import *
from .penalized import *
from .predict import *
from .responses import *

def available_threads() -> int: ...
